"""A clerk's functions, workflows and agents as MCP tools, over stdio or streamable HTTP."""
