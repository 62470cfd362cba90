"""Resolution of input rows to normalized alleles, or to the reason that they have none."""
