"""Tasks other than ranking: path queries, priors, evaluation, request plans and source checks."""
