"""The controller: preflight, and the order of passes."""
