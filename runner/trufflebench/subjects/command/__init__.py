"""Any other tool: a command, or an MCP server, as a config or a recipe defines it."""
