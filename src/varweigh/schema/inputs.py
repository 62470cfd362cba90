"""Parsed input rows, before resolution against any source."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path

import polars as pl

from varweigh.schema.entities import Assembly
from varweigh.schema.flags import (
    FLAGS_DTYPE,
)

INPUT_COLUMNS = pl.Schema(
    {
        "input": pl.String,  # the original text
        "file": pl.String,  # null for an argument
        "line": pl.Int64,  # 1-based; the alleles of one VCF record share it
        # allele    chrom pos ref alt on the forward strand, not necessarily normalised
        # pair      chrom pos, with effect_allele and optional other_allele; REF and strand unknown
        # position  chrom pos alone
        # rsid      optionally restricted by alt, or by effect_allele and other_allele
        # edit      genomic HGVS or SPDI: pos to end becomes alt, and ref may be null. Either may
        #           be empty; an insertion has end = pos - 1; alt '=' repeats the span (dup)
        # hgvs      transcript or protein HGVS, in `name`
        # region    chrom pos end, 1-based and closed
        # gene      a symbol or accession, in `name`
        # refused   with a reason
        "kind": pl.String,
        "chrom": pl.String,  # normalised by `identifiers.normalize_contig_name`
        "pos": pl.Int64,
        "end": pl.Int64,
        "ref": pl.String,
        "alt": pl.String,
        "rsid": pl.String,
        "name": pl.String,
        "assembly": pl.String,  # set if the row implies one, as NC_000022.10 does
        "effect_allele": pl.String,
        "other_allele": pl.String,
        "forward": pl.Boolean,  # true if the file declares both alleles forward-strand
        "effect_frequency": pl.Float64,
        "beta": pl.Float64,  # per effect allele; the log of an odds ratio
        "se": pl.Float64,
        "z": pl.Float64,  # per effect allele, and only where there is no beta
        "neg_log_p": pl.Float64,
        "posterior": pl.Float64,
        "filter": pl.String,  # the FILTER of a VCF record
        "credible_set": pl.String,  # prefixed with the row's trait and region, where it has them
        "sample_size": pl.Float64,
        "flags": FLAGS_DTYPE,
        "reason": pl.String,  # the refusal reason or notes, as clauses separated by '; '
    }
)


def join_reasons(*reasons: pl.Expr | str) -> pl.Expr:
    """Join the non-null `reasons` with '; '. The result is null if there are none."""
    text = pl.concat_str(*reasons, separator="; ", ignore_nulls=True)
    return pl.when(text != "").then(text)


class InputLayout(StrEnum):
    """The layout that a reader recognised, from which the need for consent follows."""

    IDENTIFIERS = auto()
    """Variants, regions or genes, with no other columns."""
    STATISTICS = auto()
    """Summary statistics, fine-mapping output or a GWAS Catalog export."""
    REGIONS = auto()
    OTHER = auto()


class Spool:
    """The `path` of a temporary file, in a private directory that is deleted with this object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="varweigh-"), "input.vcf")
        weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)


@dataclass(frozen=True)
class ParsedInput:
    """One input file, or all the arguments, as rows of `INPUT_COLUMNS`."""

    name: str
    rows: pl.DataFrame
    assembly: Assembly | None = None
    """The assembly that the file declares or implies, if any."""
    layout: InputLayout = InputLayout.OTHER
    understood: tuple[str, ...] = ()
    """Parse notes for the user: the detected format, columns, effect allele and assembly."""
    path: Path | None = None
    """None for arguments, pipes and pasted text, which cannot be read again."""
    spool: Spool | None = None
    """The copy of a piped VCF."""
    is_vcf: bool = False
    samples: tuple[str, ...] = ()
    """The names of all the samples of a VCF."""
    calls: Mapping[str, pl.DataFrame] = field(default_factory=dict, repr=False)
    """The `parse_calls` of `rows`, for each sample that `ReadOptions.samples` selects."""
    above_max_p_count: int = 0
    """The number of rows discarded because their p-value is above `max_p` or missing."""
