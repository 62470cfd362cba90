"""Reader of UCSC chain files."""

from functools import partial

import polars as pl

from varweigh.errors import ConfigError
from varweigh.genomics.liftover import Liftover
from varweigh.io.resource import Resource
from varweigh.io.tabix import IndexedFile
from varweigh.schema.identifiers import normalize_contig_column


def open_chain(resource: Resource) -> Liftover:
    """Return a `Liftover` that reads the chain file `resource` on first use."""
    return Liftover(partial(read_chain_blocks, resource))


def read_chain_blocks(resource: Resource) -> pl.DataFrame:
    """Read the ungapped alignment blocks, with the columns that `Liftover` documents."""
    lines = IndexedFile(resource, lambda lines: lines.to_frame()).read_all()
    fields = pl.col("words")
    rows = lines.select(words=pl.col("line").str.extract_all(r"\S+"))
    is_header = fields.list.first() == "chain"

    def get_header_field(index: int) -> pl.Expr:
        return pl.when(is_header).then(fields.list.get(index, null_on_oob=True)).forward_fill()

    def get_integer_field(index: int) -> pl.Expr:
        return fields.list.get(index, null_on_oob=True).cast(pl.Int64, strict=False)

    def get_block_offset(gap: str) -> pl.Expr:
        step = pl.col("size") + pl.col(gap)
        return (step.cum_sum() - step).over("chain")

    blocks = rows.select(
        chain=is_header.cum_sum(),
        chrom=normalize_contig_column(get_header_field(2)),
        to=normalize_contig_column(get_header_field(7)),
        sign=pl.when(get_header_field(9) == "-").then(-1).otherwise(1),
        source_start=get_header_field(5).cast(pl.Int64, strict=False),
        length=get_header_field(8).cast(pl.Int64, strict=False),
        target_start=get_header_field(10).cast(pl.Int64, strict=False),
        size=get_integer_field(0),
        source_gap=get_integer_field(1).fill_null(0),
        target_gap=get_integer_field(2).fill_null(0),
    ).filter(rows.select(~is_header).to_series())
    if blocks.is_empty() or blocks.height != blocks.drop_nulls().height:
        raise ConfigError(f"{resource} is not a UCSC chain file, such as hg19ToHg38.over.chain.gz.")
    start, target_start = (
        pl.col("source_start") + get_block_offset("source_gap"),
        pl.col("target_start") + get_block_offset("target_gap"),
    )
    return blocks.select(
        *("chain", "chrom", "to", "sign"),
        start=start + 1,
        end=start + pl.col("size"),
        origin=pl.when(pl.col("sign") > 0)
        .then(target_start + 1)
        .otherwise(pl.col("length") - target_start),
    )
