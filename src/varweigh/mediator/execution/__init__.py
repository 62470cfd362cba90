"""Partitioning of alleles, and local or distributed execution of the partitions."""
