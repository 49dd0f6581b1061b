"""Commands that are built on runs: doctor, bisect, selftest, clean and the demo."""
