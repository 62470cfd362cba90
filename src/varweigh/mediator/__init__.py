"""Plan a query, query the sources, merge their records and rank the alleles."""
