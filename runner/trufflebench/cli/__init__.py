"""Arguments in, printing out: one module per command."""
