"""Algorithms on frames and arrays of genomic data. No module here performs I/O."""
