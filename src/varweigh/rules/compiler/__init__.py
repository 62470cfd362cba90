"""Validation and stratification of parsed rules into an executable program."""
