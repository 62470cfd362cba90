"""Jobs, stored runs and their views, for the pages, the HTTP API and the MCP server."""
