"""Tasks from history: a commit's message is the query, and the lines it changed the answer."""
