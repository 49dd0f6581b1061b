"""Trying an arm on a small generated corpus, so that a wrong assumption shows in a minute."""
