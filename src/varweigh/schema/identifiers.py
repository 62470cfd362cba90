"""Canonical identifiers of contigs, alleles, genes and assemblies."""

import polars as pl

from varweigh.errors import ConfigError
from varweigh.schema.entities import Assembly

CHROMOSOMES = (*map(str, range(1, 23)), "X", "Y", "MT")

# The version of each chromosome's RefSeq accession in GRCh37. GRCh38's is one higher.
_GRCH37_VERSIONS = (
    *(10, 11, 11, 11, 9, 11, 13, 10, 11, 10, 9, 11),
    *(10, 8, 9, 9, 10, 9, 9, 10, 8, 10, 10, 9),
)
MITOCHONDRIAL_ACCESSION = "NC_012920.1"
UNIPROT_PATTERN = r"[OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z\d]{2}\d){1,2}"
RSID_PATTERN = r"rs[0-9]+"
"""Unanchored and lower-case, without groups, for both polars and `re`."""

ACCESSIONS: dict[Assembly, dict[str, str]] = {
    assembly: {
        chrom: f"NC_{number:06}.{version + version_offset}"
        for number, (chrom, version) in enumerate(
            zip(CHROMOSOMES, _GRCH37_VERSIONS, strict=False), start=1
        )
    }
    | {"MT": MITOCHONDRIAL_ACCESSION}
    for version_offset, assembly in enumerate[Assembly](("GRCh37", "GRCh38"))
}

# PLINK's numeric codes: 25 is the pseudo-autosomal part of X.
_PLINK_CODES = {"23": "X", "24": "Y", "25": "X", "XY": "X", "PAR1": "X", "PAR2": "X", "26": "MT"}
_SHORT_ALIASES = (
    {chrom: chrom for chrom in CHROMOSOMES}
    | _PLINK_CODES
    | {"M": "MT"}
    | {f"0{n}": str(n) for n in range(1, 10)}
)
_CONTIG_ALIASES = (
    _SHORT_ALIASES
    | {f"CHR{name}": chrom for name, chrom in _SHORT_ALIASES.items()}
    | {
        accession: chrom
        for accessions in ACCESSIONS.values()
        for chrom, accession in accessions.items()
    }
)


def is_rsid(identifier: pl.Expr) -> pl.Expr:
    """Test whether the whole of `identifier` is a lower-case rsID. Null stays null."""
    return identifier.str.contains(f"^{RSID_PATTERN}$")


def normalize_contig_name(name: str) -> str:
    """Map 'chr22' and 'NC_000022.10' to '22', and 'chrM' to 'MT'. Scaffold names are unchanged."""
    return _CONTIG_ALIASES.get(name.upper(), name)


def normalize_contig_column(name: pl.Expr) -> pl.Expr:
    """Apply `normalize_contig_name` to a column."""
    return name.str.to_uppercase().replace_strict(
        _CONTIG_ALIASES, default=name, return_dtype=pl.String
    )


def format_allele_id(
    chrom: str = "chrom", pos: str = "pos", ref: str = "ref", alt: str = "alt"
) -> pl.Expr:
    """Build ids such as 22:20779822:G:C from the named columns, which must be normalised."""
    return pl.concat_str(chrom, pos, ref, alt, separator=":")


def parse_allele_id(allele: pl.Expr) -> list[pl.Expr]:
    """Split allele ids into `chrom pos ref alt`; `pos` is 1-based. `chrom` may contain colons."""
    # Splitting is several times faster than capturing, so only the other ids use the groups.
    is_plain = allele.str.contains(r"^[^:\n]+:[0-9]+:[^:]+:[^:]+$")
    pattern = r"^(?<chrom>.+):(?<pos>\d+):(?<ref>[^:]+):(?<alt>[^:]+)$"
    fields = (
        pl.when(is_plain)
        .then(allele.str.split_exact(":", 3).struct.rename_fields(["chrom", "pos", "ref", "alt"]))
        .otherwise(pl.when(~is_plain).then(allele).str.extract_groups(pattern))
    )
    return [
        fields.struct.field("chrom"),
        fields.struct.field("pos").cast(pl.Int64),
        fields.struct.field("ref"),
        fields.struct.field("alt"),
    ]


def get_chromosome_order(chrom: pl.Expr) -> pl.Expr:
    """Return a sort key for `chrom`: 1 to 22, X, Y, MT, then scaffolds."""
    order = {name: index for index, name in enumerate(CHROMOSOMES)}
    return chrom.replace_strict(order, default=len(order), return_dtype=pl.UInt8)


def strip_ensembl_version(identifier: pl.Expr) -> pl.Expr:
    """Map ENSG00000244486.3 to ENSG00000244486. Symbols such as AC007731.1 are unchanged."""
    return identifier.str.replace(r"^(ENS[GT]\d+)\.\d+(_\w+)?$", "$1")


_ASSEMBLY_ALIASES: dict[str, Assembly] = {
    **dict.fromkeys(("grch37", "hg19", "b37", "37"), "GRCh37"),
    **dict.fromkeys(("grch38", "hg38", "b38", "38"), "GRCh38"),
}


def parse_assembly(name: str) -> Assembly:
    """Return the assembly that `name` denotes (GRCh37 for hg19), or raise `ConfigError`."""
    if (assembly := _ASSEMBLY_ALIASES.get(name.strip().lower())) is None:
        raise ConfigError(f"'{name}' is not a supported assembly. Use GRCh37 or GRCh38.")
    return assembly


def get_other_assembly(assembly: Assembly) -> Assembly:
    return "GRCh38" if assembly == "GRCh37" else "GRCh37"


def reverse_complement(bases: pl.Expr) -> pl.Expr:
    return bases.str.reverse().str.replace_many(list("ACGT"), list("TGCA"))
