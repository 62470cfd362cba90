"""The `table` source kind: a delimited file with a column mapping."""
