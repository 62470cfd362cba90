"""Sources that read files, one module for each source kind."""
