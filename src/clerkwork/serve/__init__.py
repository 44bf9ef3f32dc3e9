"""The HTTP faces: the API, the console, the MCP server and the fleet hub."""
