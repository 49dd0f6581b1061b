"""Who solves a trial: a chat model, an operator's own command, or a fixed policy."""
