"""The runtime of web sources: batching, caching and error recovery. `web` is the entry point."""
