"""Source wrappers: they convert services and files to the mediated schema, without scoring."""
