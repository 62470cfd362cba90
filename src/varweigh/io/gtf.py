"""Parser of GTF and GFF3 gene annotations in the Ensembl, GENCODE, RefSeq and UCSC dialects."""

import polars as pl

from varweigh.errors import SourceError
from varweigh.genomics.consequences.transcripts import CONTIG_STRAND
from varweigh.io.resource import Resource
from varweigh.io.vcf import unescape_value
from varweigh.schema.identifiers import normalize_contig_column

_COLUMNS = ("chrom", "source", "type", "start", "end", "score", "strand", "phase", "attributes")
_SEGMENT_KINDS = {"exon": "exon", "CDS": "cds", "stop_codon": "cds"}
_IGNORED = r"(?i)utr$|codon|^selenocysteine$|^intron$|^match$|_match$|region$|^chromosome$"
_PROGRAMS = "(?i)^(ensembl|havana|insdc|mirbase|bestrefseq|refseq|gnomon|curated)"
_MAX_EXON_LENGTH = 10_000_000
_TYPE, _KIND, _TEXT = pl.col("type"), pl.col("kind"), pl.col("attributes")
SPANS_INTRONS = (_KIND == "transcript") & ~pl.col("is_inferred")


def is_gff3(lines: pl.Series) -> bool:
    return bool(lines.str.contains(r"[\t;] ?(ID|Parent)=").any())


def parse_features(lines: pl.Series, resource: Resource, *, gff3: bool) -> pl.DataFrame:
    """Parse `lines` into 1-based, closed rows whose `kind` is gene, transcript, exon or cds.

    `parent` refers to a `feature_id`. Every GTF row repeats the attributes of its transcript,
    so a transcript's first segment also yields a transcript row, with `is_inferred` set.
    """
    rows = (
        pl.LazyFrame({"line": lines})
        # Unnesting the frame splits each line once; unnesting the expression, once per field.
        .with_columns(cells=pl.col("line").str.splitn("\t", 9).struct.rename_fields(_COLUMNS))
        .unnest("cells")
        .filter(_TYPE.is_in(list(_SEGMENT_KINDS)) | ~_TYPE.str.contains(_IGNORED))
        .with_columns(
            pl.col("start", "end", "phase").cast(pl.Int64, strict=False),
            chrom=normalize_contig_column(pl.col("chrom")),
            strand=pl.col("strand").replace_strict({"+": 1, "-": -1}, default=None),
            kind=_TYPE.replace_strict(_SEGMENT_KINDS, default=None),
            parent=_extract_gff3_attribute("Parent")
            if gff3
            else _extract_gtf_attribute("transcript_id"),
        )
        .collect(engine="in-memory")
    )
    is_valid = (pl.col("end") - pl.col("start")).is_between(0, _MAX_EXON_LENGTH).fill_null(False)
    if (invalid_line := rows.filter(_KIND.is_not_null(), ~is_valid)["line"].first()) is not None:
        raise SourceError(
            f"{resource} has a row with an invalid start or end: {invalid_line!r:.80}"
        )
    rows = rows.drop_nulls(["start", "end", "strand"])
    segments = rows.lazy().filter(_KIND.is_not_null(), pl.col("parent").is_not_null())
    if gff3:
        segments = segments.with_columns(pl.col("parent").str.split(",")).explode("parent")
    features = (_describe_gff3 if gff3 else _describe_gtf)(rows.lazy())
    return pl.concat(
        [segments.select("kind", "parent", *CONTIG_STRAND, "start", "end", "phase"), features],
        how="diagonal",
    ).collect(engine="in-memory")


def _extract_gtf_attribute(names: str) -> pl.Expr:
    return _TEXT.str.extract(rf'(?:^|[; ])(?:{names}) +"?([^";]+)')


def _extract_gff3_attribute(names: str) -> pl.Expr:
    return _TEXT.str.extract(rf"(?:^|[; ])(?:{names})=([^;]+)")


def _describe_gtf(rows: pl.LazyFrame) -> pl.LazyFrame:
    is_gene = _TYPE == "gene"
    # Until release 76 Ensembl put the transcript's biotype in the second column.
    in_source = _extract_gtf_attribute("gene_biotype").is_not_null() & ~pl.col(
        "source"
    ).str.contains(_PROGRAMS)
    is_first_segment = pl.struct("parent", *CONTIG_STRAND).is_first_distinct()
    is_transcript = _TYPE.is_in(["transcript", "mRNA"])
    return rows.filter(is_gene | is_transcript | is_first_segment & _KIND.is_not_null()).select(
        *_get_common_columns(),
        kind=pl.when(is_gene).then(pl.lit("gene")).otherwise(pl.lit("transcript")),
        feature_id=pl.when(is_gene).then(_extract_gtf_attribute("gene_id")).otherwise("parent"),
        parent=_extract_gtf_attribute("gene_id"),
        accession="parent",
        biotype=pl.coalesce(
            _extract_gtf_attribute("transcript_biotype|transcript_type"),
            pl.when(in_source).then("source"),
        ),
        gene_accession=_extract_gtf_attribute("gene_id"),
        symbol=_extract_gtf_attribute("gene_name|gene"),
        gene_biotype=_extract_gtf_attribute("gene_biotype|gene_type"),
        name=_extract_gtf_attribute("description"),
        is_inferred=_KIND.is_not_null(),
    )


def _describe_gff3(rows: pl.LazyFrame) -> pl.LazyFrame:
    is_top_level = pl.col("parent").is_null()
    is_gene = is_top_level & (_TYPE.str.ends_with("gene") | _TEXT.str.contains("(^|;)ID=gene"))
    feature_id = _extract_gff3_attribute("ID")
    unprefixed_id = feature_id.str.replace("^(gene|transcript|rna)[:-]", "")
    is_transcript = ~is_top_level | _TYPE.str.contains("transcript|RNA")
    return rows.filter(_KIND.is_null(), feature_id.is_not_null(), is_gene | is_transcript).select(
        *_get_common_columns(),
        kind=pl.when(is_gene).then(pl.lit("gene")).otherwise(pl.lit("transcript")),
        feature_id=feature_id,
        parent=pl.coalesce("parent", feature_id),
        accession=pl.coalesce(_extract_gff3_attribute("transcript_id"), unprefixed_id),
        biotype=pl.coalesce(
            _extract_gff3_attribute("biotype|transcript_type|transcript_biotype"),
            pl.when(_TYPE.str.ends_with("RNA")).then(_TYPE),
        ),
        gene_accession=pl.coalesce(
            _extract_gff3_attribute("gene_id"), pl.when(is_gene).then(unprefixed_id)
        ),
        symbol=unescape_value(
            pl.coalesce(
                _extract_gff3_attribute("gene_name|gene"),
                pl.when(is_gene).then(_extract_gff3_attribute("Name")),
            )
        ),
        gene_biotype=pl.coalesce(
            _extract_gff3_attribute("gene_biotype|gene_type"),
            pl.when(is_gene).then(_extract_gff3_attribute("biotype")),
        ),
        name=unescape_value(
            _extract_gff3_attribute("description").str.replace(r" *\[Source:.*", "")
        ),
        is_inferred=False,
    )


def _get_common_columns() -> list[pl.Expr]:
    """Return the columns that are parsed identically from GTF and GFF3."""
    return [
        pl.col(*CONTIG_STRAND, "start", "end"),
        _TEXT.str.extract(r"GeneID:(\d+)").alias("entrez_id"),
        _TEXT.str.contains("Ensembl_canonical|(MANE|RefSeq)[_ ]Select").alias("canonical"),
        _TEXT.str.contains("MANE[_ ]Select").alias("mane"),
        _TEXT.str.contains("cds_start_NF", literal=True).alias("start_unknown"),
        _TEXT.str.contains("cds_end_NF", literal=True).alias("end_unknown"),
        _TEXT.str.contains("MANE[_ ]Plus[_ ]Clinical").alias("mane_plus_clinical"),
        _TEXT.str.contains(r"\bCCDS").alias("ccds"),
    ]
