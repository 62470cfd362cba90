"""Parser of a VCF's sample columns into one call per ALT and sample."""

import re

import polars as pl

from varweigh.io.frame_batches import compact_empty_columns
from varweigh.schema.calls import BALANCE_DECIMALS, encode_calls

_ABSENT_INDEX = 2**20
_DECODED_SCHEMA = pl.Schema(
    {
        "GT": pl.String,
        "allele": pl.Int64,
        "call": pl.String,
        "haplotype": pl.Int64,
        "is_phased": pl.Boolean,
    }
)


def has_failed_filter(filters: pl.Expr) -> pl.Expr:
    """Test whether a FILTER or FT value names a failed filter. 0 means PASS before VCF 4.0."""
    return ~filters.str.strip_chars().str.to_uppercase().is_in(["PASS", "", ".", "0"])


def extract_sample_fields(rows: pl.DataFrame, sample_index: int, *keys: str) -> pl.DataFrame:
    """Return the text of each FORMAT field in `keys` for one sample; null if it is absent."""
    cell = pl.col("samples").str.split("\t").list.get(sample_index, null_on_oob=True)
    values = rows.select("format", values=cell.str.strip_chars().str.split(":"))
    layouts = {text: (text or "").split(":") for text in rows["format"].unique()}

    def extract_field(key: str) -> pl.Expr:
        indexes = {text: layout.index(key) for text, layout in layouts.items() if key in layout}
        if not indexes:
            return pl.lit(None, pl.String)
        index = pl.col("format").replace_strict(indexes, default=_ABSENT_INDEX)
        if len(layouts) == 1:
            index = pl.lit(max(indexes.values()))
        return pl.col("values").list.get(index, null_on_oob=True)

    return values.with_columns(extract_field(key).alias(key) for key in keys).select(keys)


def parse_calls(rows: pl.DataFrame, sample_index: int) -> pl.DataFrame:
    """Return one sample's call for each of the `vcf.split_alleles` `rows`, as `encode_calls` does.

    `call` is relative to the row's ALT: any other allele is 0. A record with no GT gives no call.
    """
    fields = extract_sample_fields(rows, sample_index, "GT", "DP", "GQ", "AD", "PS", "PID", "FT")
    fields = rows.select("pos", "allele", "alts").hstack(fields)
    distinct_calls = fields.select("GT", "allele").unique().drop_nulls().rows()
    decoded = pl.DataFrame(
        [(*key, *_decode_genotype(*key)) for key in distinct_calls], _DECODED_SCHEMA, orient="row"
    )
    fields = fields.with_columns(
        pl.col("AD").str.split(",").cast(pl.List(pl.Int64), strict=False)
    ).with_columns(
        read_count=pl.col("AD").list.sum(),
        alt_read_count=pl.when(pl.col("AD").list.len() == pl.col("alts") + 1).then(
            pl.col("AD").list.get("allele", null_on_oob=True)
        ),
    )
    read_count, alt_read_count = pl.col("read_count"), pl.col("alt_read_count")
    has_haplotype = pl.col("haplotype").is_not_null()
    # Phased calls with no PS are in one phase set. The two ALTs of 1/2 are in trans unphased.
    phase_set = (
        pl.when("is_phased")
        .then(pl.coalesce(pl.col("PS", "PID").replace(".", None), pl.lit("all")))
        .otherwise("record " + pl.when(has_haplotype).then("pos").cast(pl.String))
    )
    calls = fields.join(decoded, on=["GT", "allele"], how="left", maintain_order="left").select(
        call="call",
        depth=pl.coalesce(
            pl.col("DP").cast(pl.Int64, strict=False),
            pl.when(alt_read_count.is_not_null()).then(read_count),
        ),
        quality=pl.col("GQ").cast(pl.Float64, strict=False).fill_nan(None),
        allele_balance=pl.when(read_count > 0).then(
            (alt_read_count / read_count).round(BALANCE_DECIMALS)
        ),
        phase_set=pl.when(has_haplotype).then(phase_set),
        haplotype="haplotype",
        has_failed_filter=has_failed_filter(pl.col("FT")),
    )
    if calls["call"].has_nulls():
        calls = calls.select(pl.when(pl.col("call").is_not_null()).then(pl.all()).name.keep())
    return compact_empty_columns(encode_calls(calls))


def _decode_genotype(genotype: str, allele: int) -> tuple[str, int | None, bool]:
    """Return the call for `allele`, its haplotype index if known, and whether GT is phased."""
    indexes = re.split(r"[/|]", genotype.lstrip("/|"))  # VCF 4.4 allows a leading separator.
    codes = ["1" if i == str(allele) else "0" if i.isdecimal() else "." for i in indexes]
    is_phased = "|" in genotype and "/" not in genotype
    has_haplotype = sorted(codes) == ["0", "1"] and (is_phased or "0" not in indexes)
    return "/".join(sorted(codes)), codes.index("1") if has_haplotype else None, is_phased
