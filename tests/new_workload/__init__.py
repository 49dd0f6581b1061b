"""A workload that the product does not have, written as its author would write it."""
