"""What is asked of an arm: policies over a subject."""
