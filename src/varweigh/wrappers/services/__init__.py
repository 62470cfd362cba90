"""Wrappers of public web services."""
