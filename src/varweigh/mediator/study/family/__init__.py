"""A family's calls, and the inheritance models that they fit."""
