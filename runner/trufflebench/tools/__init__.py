"""Commands that are built on runs: init, doctor, bisect, reproduce, selftest and others."""
