"""Retrieval of allele and gene records from the sources, and their merging into a graph."""
