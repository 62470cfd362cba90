"""Parsers of the inputs to rank: variant lists, VCF files and tables."""

from varweigh.formats.inputs.dispatch import read_inputs, read_text

__all__ = ["read_inputs", "read_text"]
