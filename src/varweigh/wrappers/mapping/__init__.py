"""Conversion of a source's columns and fields to the mediated schema."""
