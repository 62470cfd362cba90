"""Parser of CSQ, ANN, EFF, BCSQ and ANNOVAR annotations into one row per allele and feature.

The columns have VEP's names. Most of this module matches an annotation entry to its ALT.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from varweigh.genomics.normalization import trim_alleles
from varweigh.io import vcf
from varweigh.schema.terms import TERMS

_ANN = (
    *("Allele", "Consequence", "IMPACT", "SYMBOL", "Gene", "Feature_type", "Feature", "BIOTYPE"),
    *("EXON", "HGVSc", "HGVSp", "cDNA_position", "CDS_position", "Protein_position", "DISTANCE"),
)
_EFF = (
    *("Consequence", "IMPACT", "Class", "Codons", "HGVSp", "Length", "SYMBOL", "BIOTYPE"),
    *("Coding", "Feature", "EXON", "Allele"),
)
_BCSQ = ("Consequence", "SYMBOL", "Feature", "BIOTYPE", "Strand", "HGVSp", "Allele")
_ANNOVAR = ("SYMBOL", "Feature", "EXON", "Coding_change", "HGVSp", "Consequence", "BIOTYPE")
_VEP_FIELDS = (
    *_ANN,
    *("INTRON", "Amino_acids", "Existing_variation", "ALLELE_NUM", "CANONICAL", "NMD", "PUBMED"),
    *("MANE", "MANE_SELECT", "MANE_PLUS_CLINICAL", "LoF", "LoF_filter", "am_class", "MOTIF_NAME"),
    *("HIGH_INF_POS", "MOTIF_SCORE_CHANGE", "TRANSCRIPTION_FACTORS"),
)
# dbNSFP has fields named as the allele's own columns, which they must not replace.
_FIELD_NAMES = {name.lower(): name for name in _VEP_FIELDS} | {
    name: f"entry_{name}" for name in ("key", "chrom", "pos", "ref", "alt", "id")
}
_SYNONYMS = {
    "splice_acceptor_variant": "splice_site_acceptor",
    "splice_donor_variant": "splice_site_donor",
    "splice_region_variant": "splice_site_region",
    "frameshift_variant": "frame_shift",
    "feature_truncation": "exon_loss_variant exon_loss exon_deleted",
    "transcript_ablation": "transcript_deleted gene_deleted",
    "start_lost": "initiator_codon_variant non_synonymous_start",
    "start_retained_variant": "start_retained synonymous_start",
    "stop_retained_variant": "synonymous_stop non_synonymous_stop",
    "missense_variant": "non_synonymous_coding rare_amino_acid_variant rare_amino_acid",
    "synonymous_variant": "synonymous_coding",
    "inframe_insertion": "conservative_inframe_insertion disruptive_inframe_insertion "
    "codon_insertion codon_change_plus_codon_insertion",
    "inframe_deletion": "conservative_inframe_deletion disruptive_inframe_deletion "
    "codon_deletion codon_change_plus_codon_deletion",
    "coding_sequence_variant": "cds codon_change",
    "5_prime_UTR_variant": "utr_5_prime utr_5_deleted 5_prime_utr_truncation start_gained "
    "5_prime_utr_premature_start_codon_gain_variant",
    "3_prime_UTR_variant": "utr_3_prime utr_3_deleted 3_prime_utr_truncation",
    "non_coding_transcript_exon_variant": "non_coding_exon_variant exon",
    "non_coding_transcript_variant": "nc_transcript_variant",
    "intron_variant": "intron intron_conserved conserved_intron_variant",
    "upstream_gene_variant": "upstream",
    "downstream_gene_variant": "downstream",
    "intergenic_variant": "intergenic intergenic_region conserved_intergenic_variant",
    "TF_binding_site_variant": "motif",
    "regulatory_region_variant": "regulation",
}
_BCFTOOLS_AND_ANNOVAR_SYNONYMS = {
    "missense_variant": "nonsynonymous_snv",
    "synonymous_variant": "synonymous_snv",
    "stop_gained": "stopgain",
    "stop_lost": "stoploss",
    "start_lost": "startloss",
    "frameshift_variant": "frameshift_deletion frameshift_insertion frameshift_substitution",
    "inframe_deletion": "nonframeshift_deletion",
    "inframe_insertion": "nonframeshift_insertion",
    "protein_altering_variant": "inframe_altering nonframeshift_substitution",
    "coding_sequence_variant": "exonic",
    "5_prime_UTR_variant": "utr5",
    "3_prime_UTR_variant": "utr3",
    "non_coding_transcript_exon_variant": "ncrna_exonic",
    "non_coding_transcript_variant": "non_coding ncrna_splicing",
    "intron_variant": "intronic ncrna_intronic",
}
_TERMS = (
    {term.lower().removesuffix("_variant"): term for term in TERMS}
    | {term.lower(): term for term in TERMS}
    | {
        word: term
        for synonyms in (_SYNONYMS, _BCFTOOLS_AND_ANNOVAR_SYNONYMS)
        for term, words in synonyms.items()
        for word in words.split()
    }
)
INFO_PREFIX = "INFO/"
"""The prefix of a column that holds an INFO value, as opposed to a field of an entry."""
_ALT, _REF, _ENTRY = pl.col("alt"), pl.col("ref"), pl.col("entry")


class AnnotationLayout(NamedTuple):
    """An INFO key that holds annotations, and the fields of each entry."""

    key: str
    fields: Sequence[str]
    is_vep: bool


class SpliceAiEntry(NamedTuple):
    allele: pl.Expr
    gene: pl.Expr
    largest_delta: pl.Expr


def parse_spliceai_entry(entry: pl.Expr) -> SpliceAiEntry:
    """Parse [ALLELE|]SYMBOL|DS_AG|DS_AL|DS_DG|DS_DL|..., where VEP's plug-in omits ALLELE."""
    pattern = r"^(?:([^|]*)\|)??([^|]*)" + r"\|([\d.]+(?:[eE]-\d+)?)" * 4 + r"(?:\||$)"
    groups = entry.str.extract_groups(pattern).struct
    deltas = (groups[index].cast(pl.Float64, strict=False) for index in range(2, 6))
    return SpliceAiEntry(
        groups[0].str.to_uppercase(), groups[1].replace(["", "."], None), pl.max_horizontal(deltas)
    )


def list_info_keys(header: vcf.Header, info: pl.Series) -> list[str]:
    """List the INFO keys that `header` declares or that the INFO cells in `info` use."""
    sampled_keys = info.str.extract_all("(?:^|;)[^;=]+").explode()
    names = sampled_keys.drop_nulls().unique(maintain_order=True).str.strip_prefix(";")
    return list(dict.fromkeys([*header.info, *names]))


def get_declared_fields(header: vcf.Header, key: str) -> list[str]:
    """Return the names in 'Format: A|B|C' of the description of the INFO field `key`."""
    description = header.info.get(key, {}).get("Description", "")
    match = re.search(r"(?i)(?:Format|annotations): ?'?(.*\|.*[^'\s])", description)
    return [name.strip() for name in match[1].split("|")] if match else []


def detect_layouts(header: vcf.Header, keys: Sequence[str]) -> list[AnnotationLayout]:
    """Return the layouts of a file, most detailed first. VEP's INFO key can have any name."""
    vep_layouts = []
    for key in header.info:
        fields = [_FIELD_NAMES.get(name.lower(), name) for name in get_declared_fields(header, key)]
        if {"Allele", "Consequence"} <= set(fields):
            vep_layouts.append(AnnotationLayout(key, fields, True))
    vep_keys = {layout.key for layout in vep_layouts}
    patterns = {"ANN": _ANN, "EFF": _EFF, "BCSQ": _BCSQ, r"Func[._]\w*Gene\w*": _ANNOVAR}
    return vep_layouts[:1] + [
        AnnotationLayout(key, fields, False)
        for pattern, fields in patterns.items()
        for key in keys
        if key not in vep_keys and re.fullmatch(pattern, key, re.IGNORECASE)
    ]


def extract_allele_value(key: str, header: vcf.Header, *, is_annovar: bool) -> pl.Expr:
    """Extract the row's part of the INFO value `key`; null if it cannot be assigned to one ALT.

    With one ALT that is the whole value, which may list several transcripts' scores.
    """
    value = _extract_raw_value(pl.col("info"), key)
    if header.info.get(key, {}).get("Number") == "R":
        value = vcf.select_allele_value(value, "R")
    else:
        value = pl.when(pl.col("alts") == 1).then(value).otherwise(vcf.select_allele_value(value))
    if is_annovar:
        value = pl.coalesce(_extract_raw_value(_extract_annovar_block(), key), value)
    return value.replace(["", "."], None)


def _extract_raw_value(info: pl.Expr, key: str) -> pl.Expr:
    return info.str.extract(f"(?:^|;){pl.escape_regex(key)}=([^;]*)")


def _extract_annovar_block() -> pl.Expr:
    """ANNOVAR repeats its INFO keys for each ALT, between ANNOVAR_DATE and ALLELE_END."""
    blocks = pl.col("info").str.split("ANNOVAR_DATE=")
    return blocks.list.get(pl.col("allele"), null_on_oob=True)


def normalize_term(effect: pl.Expr) -> pl.Expr:
    """Map an annotator's `effect` name to a Sequence Ontology term."""
    return effect.str.to_lowercase().replace_strict(_TERMS, default=pl.lit("sequence_variant"))


def add_vep_representations(rows: pl.DataFrame) -> pl.DataFrame:
    """Add each representation that VEP may use for an ALT to `vcf.split_alleles` rows."""
    record = (pl.col("allele") == 1).cum_sum()
    is_indel = (_REF.str.len_bytes() != _ALT.str.len_bytes()) & vcf.is_sequence(_ALT)
    anchored = (_REF.str.head(1) == _ALT.str.head(1)) | ~vcf.is_sequence(_ALT)
    strips_anchor = (is_indel.any() & anchored.all()).over(record)
    minimal_alt = trim_alleles(rows.select("pos", "ref", "alt"), min_length=0)["alt"]
    return rows.with_columns(
        vep_alt=pl.when(strips_anchor).then(_ALT.str.slice(1)).otherwise(_ALT).replace("", "-"),
        minimal=minimal_alt.replace("", "-"),
    ).with_columns(
        # Two deletions are both '-' under --minimal, so neither matches the entry.
        minimal=pl.when(pl.struct(record.alias("record"), "minimal").is_unique()).then("minimal"),
        record_vep_alts=pl.col("vep_alt").implode().over(record),
    )


def parse_entries(rows: pl.DataFrame, layouts: Sequence[AnnotationLayout]) -> pl.DataFrame:
    """Parse each `key`'s entries from the first of `layouts` that has any for it.

    `rows` must have the columns of `add_vep_representations`.
    """
    frames = []
    for layout in layouts:
        frames.append(_parse_layout_entries(rows, layout))
        rows = rows.filter(~pl.col("key").is_in(frames[-1]["key"].implode()))
    return pl.concat(frames, how="diagonal")


def _parse_layout_entries(rows: pl.DataFrame, layout: AnnotationLayout) -> pl.DataFrame:
    fields = list(dict.fromkeys(layout.fields))
    text = _ENTRY
    entry_list = vcf.extract_info(layout.key, number=".").str.split(",")
    if layout.fields is _EFF:
        text = text.str.replace(r"\(", "|").str.strip_suffix(")")
    elif layout.fields is _BCSQ:
        text = _convert_bcsq_entry(text)
    elif layout.fields is _ANNOVAR:
        entry_list = _build_annovar_entries(layout.key)
    cells = text.str.split_exact("|", len(layout.fields) - 1).struct
    values = (cells[layout.fields.index(name)].replace("", None).alias(name) for name in fields)
    representations = ("allele", "alts", "vcf_alt", "vep_alt", "minimal", "record_vep_alts")
    entries = (
        rows.lazy()
        .with_row_index("row")
        .select(
            *("row", "key", "chrom", "pos", "ref", "alt", "id", *representations),
            entry=entry_list,
        )
        .explode("entry")
        .drop_nulls("entry")
        .with_columns(values)
    )
    if layout.is_vep:
        is_match = _match_vep_allele(fields)
    elif layout.fields is _BCSQ:
        is_match = _match_bcsq_allele()
    else:
        is_match = pl.lit(True) if layout.fields is _ANNOVAR else _match_snpeff_allele()
    return (
        entries.filter(is_match).drop("row", "entry", *representations).collect(engine="in-memory")
    )


def _convert_bcsq_entry(entry: pl.Expr) -> pl.Expr:
    """Rewrite '53H>53R' as 'H53R' and '53H' as 'H53H', and drop the '*' that follows a stop."""
    return (
        entry.str.strip_prefix("*")
        .str.replace(r"\|(\d+)([A-Z*])\|", "|${2}${1}${2}|")
        .str.replace(r"\|(\d+)([A-Z*])>\d+([A-Z*])\|", "|${2}${1}${3}|")
        .str.replace(r"\|NMD(\||$)", "|nonsense_mediated_decay${1}")
    )


def _match_bcsq_allele() -> pl.Expr:
    """Only a coding entry names its change, as '100A>G+101C>T'. '@100' refers to another record."""
    has_change = (pl.col("Allele") + "+").str.contains(">" + pl.col("vcf_alt") + "+", literal=True)
    return has_change.fill_null(True) & ~_ENTRY.str.starts_with("@")


def _build_annovar_entries(region_key: str) -> pl.Expr:
    """Build entries with the fields `_ANNOVAR` from Func.DATABASE and its sibling INFO keys."""

    def extract_value(name: str) -> pl.Expr:
        info = pl.coalesce(_extract_annovar_block(), "info")
        value = _extract_raw_value(info, name + region_key[len("Func") :])
        return value.str.replace_all(r"\x3b", ",", literal=True).replace([".", "unknown"], None)

    region = extract_value("Func").str.extract("^([^,]+)")
    is_donor = extract_value("GeneDetail").str.contains(r"\d\+[12]\D")
    splice_site = (
        pl.when(is_donor).then(pl.lit("splice_donor")).otherwise(pl.lit("splice_acceptor"))
    )
    effect = pl.when(region == "splicing").then(splice_site).otherwise(region)
    is_coding = ~region.str.contains("^ncRNA|stream|intergenic")
    biotype = pl.when(is_coding).then(pl.lit("protein_coding")).otherwise(pl.lit(""))
    suffix = "|" + pl.coalesce(extract_value("ExonicFunc"), effect) + "|" + biotype + ","
    changes = extract_value("AAChange").replace("UNKNOWN", None)
    # A change is GENE:TRANSCRIPT:EXON:c.CHANGE:p.CHANGE, whose last parts may be absent.
    entries = (pl.coalesce(changes, extract_value("Gene")) + ",").str.replace_all(
        r"([^:,]+):?([^:,]*):?(?:exon(\d+)|[^:,]*):?([^:,]*):?(?:p\.)?([^:,]*)[^,]*,",
        "${1}|${2}|${3}|${4}|${5},",
    )
    entries = entries.str.replace_all(r"(\d)X,", "${1}*,").str.strip_suffix(",").str.split(",")
    # `suffix` varies by row, so it is appended to every entry by joining on it.
    return (entries.list.join(suffix) + suffix).str.strip_suffix(",").str.split(",")


def _match_snpeff_allele() -> pl.Expr:
    """Match by sequence or, in old files, by index. 'G-C' compares tumor with normal, not REF."""
    entry_allele = pl.col("Allele").str.to_uppercase()
    matches_index = entry_allele == pl.col("allele").cast(pl.String)
    return ((entry_allele == pl.col("vcf_alt")) | matches_index).fill_null(pl.col("alts") == 1)


def _match_vep_allele(fields: Sequence[str]) -> pl.Expr:
    entry_allele, alts = pl.col("Allele").str.to_uppercase(), pl.col("alts")
    exact = entry_allele == pl.col("vep_alt")
    is_unmatched = ~pl.col("record_vep_alts").list.contains(entry_allele)
    matches_alternative = is_unmatched & (
        (entry_allele == pl.col("minimal")) | (entry_allele == pl.col("vcf_alt"))
    )
    # If any entry is not in VEP's default representation, VEP ran with --minimal.
    is_minimal = (is_unmatched.any() & (alts > 1)).over("row")
    when_minimal = pl.when(is_minimal, (entry_allele == pl.col("minimal")).any().over("row"))
    matches_default = exact | matches_alternative & ~exact.any().over("row")
    # A long allele is called 'deletion' or 'insertion', and --shift_3prime rotates an insertion.
    inserted = pl.when(pl.col("vep_alt") != pl.col("vcf_alt")).then("vep_alt")
    rotated = (inserted + inserted).str.contains(entry_allele, literal=True).fill_null(False)
    rotated &= entry_allele.str.len_bytes() == inserted.str.len_bytes()
    matches_description = (alts == 1) & (entry_allele.str.contains("[^-ACGTN*]") | rotated)
    matches_sequence = when_minimal.then(entry_allele == pl.col("minimal")).otherwise(
        matches_default | matches_description
    )
    if "ALLELE_NUM" not in fields:
        return matches_sequence
    # Splitting a record leaves its entries with stale ALLELE_NUM values.
    number = pl.col("ALLELE_NUM").cast(pl.Int64, strict=False)
    is_index_valid = (number <= alts).all(ignore_nulls=False).over("row").fill_null(False)
    same_size = pl.col("ref").str.len_bytes() == pl.col("alt").str.len_bytes()
    matches_index = (number == pl.col("allele")) & ((alts > 1) | ~same_size | matches_sequence)
    return pl.when(is_index_valid).then(matches_index).otherwise(matches_sequence)
