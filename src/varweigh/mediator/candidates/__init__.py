"""Selection of the alleles to rank: inputs, clumped loci, LD proxies and a gene's QTLs."""
