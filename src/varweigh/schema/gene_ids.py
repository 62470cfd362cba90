"""Qualified gene ids, such as Y_RNA@ENSG00000199595, for distinct genes that share a symbol."""

import re

import polars as pl

QUALIFIER_PATTERN = r"@ENSG\d+"


def qualify_symbol(symbol: pl.Expr, ensembl_id: pl.Expr) -> pl.Expr:
    return pl.format("{}@{}", symbol, ensembl_id)


def strip_qualifier(gene_id: str) -> str:
    return re.sub(QUALIFIER_PATTERN, "", gene_id) if "@" in gene_id else gene_id


def strip_qualifiers(text: pl.Expr) -> pl.Expr:
    """Replace each qualified gene id in `text` by its symbol."""
    return text.str.replace_all(QUALIFIER_PATTERN, "")
