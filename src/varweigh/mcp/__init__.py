"""The Model Context Protocol adapter over the service layer. `server` needs the `mcp` extra."""
