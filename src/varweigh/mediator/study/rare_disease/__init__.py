"""A patient's phenotypes, diseases and candidates."""
