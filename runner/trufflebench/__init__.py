"""A benchmark runner for trufflepig. Its commands and files are public; these modules are not."""
