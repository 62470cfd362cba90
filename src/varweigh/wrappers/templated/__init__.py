"""Web sources driven by a request template and a field mapping, with no service-specific code."""
