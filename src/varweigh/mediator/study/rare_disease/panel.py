"""Resolution of the symbols of a gene panel, and detection of those that match no gene."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import polars as pl

from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.gene_identity import build_gene_symbol_map
from varweigh.mediator.study.rare_disease.diseases import fetch_disease_links, fetch_local_genes

_MAX_LISTED_GENES = 10


@dataclass(frozen=True)
class Panel:
    genes: list[str]
    """The listed names, and the current symbols of those that are accessions or were renamed."""
    unknown_genes: list[str]
    """The listed names that no local source has."""

    def list_warnings(self, input_genes: pl.Series) -> list[str]:
        """Name the unknown genes that are not among `input_genes` either."""
        symbols = set(input_genes.str.to_uppercase())
        if not (names := [gene for gene in self.unknown_genes if gene.upper() not in symbols]):
            return []
        labels = [
            name + "".join(f" ({match}?)" for match in get_close_matches(name, symbols, 1, 0.75))
            for name in names[:_MAX_LISTED_GENES]
        ]
        omitted_count = len(names) - len(labels)
        suffix = f" and {omitted_count:,} more" if omitted_count else ""
        return [
            f"--panel: neither the input nor a local source has {', '.join(labels)}{suffix}. "
            'Check the spelling. A source of kind "hgnc" follows renamed symbols.'
        ]


async def resolve_panel(executor: RequestExecutor, genes: Sequence[str]) -> Panel:
    names = list(dict.fromkeys([*genes, *map(str.upper, genes)]))
    _, store = await fetch_local_genes(executor, names, "Gene")
    links, _ = await fetch_disease_links(executor, names)
    symbols = build_gene_symbol_map(store)
    known = {name.upper() for name in (*symbols, *store.get_matches()["key"], *links["gene"])}
    return Panel(
        list(dict.fromkeys([*genes, *(symbols[name] for name in names if name in symbols)])),
        [gene for gene in genes if gene.upper() not in known],
    )
