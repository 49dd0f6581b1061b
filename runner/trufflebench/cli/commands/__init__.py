"""One module for each command. It defines a function, or a Typer group, of its own name.

Each imports its work only when it runs, so that help is quick.
"""
