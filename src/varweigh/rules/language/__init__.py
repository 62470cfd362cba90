"""The grammar, statements and typed expressions of rule files."""
