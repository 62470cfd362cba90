"""Identification of assemblies from contig lengths, names and RefSeq accessions."""

import re
from collections.abc import Iterable, Mapping

from varweigh.errors import InputError
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import ACCESSIONS, CHROMOSOMES, normalize_contig_name

_LENGTHS: dict[Assembly, tuple[int, ...]] = {
    "GRCh37": (
        *(249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022),
        *(141213431, 135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753),
        *(81195210, 78077248, 59128983, 63025520, 48129895, 51304566, 155270560, 59373566),
    ),
    "GRCh38": (
        *(248956422, 242193529, 198295559, 190214555, 181538259, 170805979, 159345973, 145138636),
        *(138394717, 133797422, 135086622, 133275309, 114364328, 107043718, 101991189, 90338345),
        *(83257441, 80373285, 58617616, 64444167, 46709983, 50818468, 156040895, 57227415),
    ),
}
HG19_MITOCHONDRION_LENGTH = 16571
"""The length of UCSC hg19's chrM, which differs from the rCRS that MT denotes elsewhere."""

_NAMES = {
    "GRCh37": r"grch_?37|hg19|b37|build[ _]?37|ncbi_?37|hs37d5|g1k_v37|assembly19|GCF_000001405\.(?:13|25)",  # noqa: E501
    "GRCh38": r"grch_?38|hg38|b38|build[ _]?38|hs38(?:d1)?|assembly38|GCF_000001405\.(?:2[6-9]|[34]\d)",  # noqa: E501
    "NCBI36": r"(?:ncbi|grch)_?36|hg18|b36|build[ _]?36|assembly18",
    "NCBI35": r"ncbi_?35|hg17|b35|build[ _]?35",
    "T2T-CHM13": r"chm13|t2t|hs1",
    "a mouse assembly": r"grcm3[89]|mm(?:9|10|39)",
}
_STATEMENT = re.compile(
    r"\W*(?:genome|reference)?[ _]?(?:assembly|build|genome|reference)\s*[=:\t,;]\s*(.+)", re.I
)
_VERSIONS = {
    versioned.split(".")[0]: (chrom, int(versioned.split(".")[1]))
    for chrom, versioned in ACCESSIONS["GRCh37"].items()
}


def get_contig_lengths(assembly: Assembly) -> dict[str, int]:
    return dict(zip(CHROMOSOMES, (*_LENGTHS[assembly], 16569), strict=True))


def infer_assembly(lengths: Mapping[str, int]) -> Assembly | None:
    """Return the only assembly that matches any of `lengths` (by contig name), or None."""
    observed = {(normalize_contig_name(name), length) for name, length in lengths.items()}
    matches = [
        a
        for a, expected in _LENGTHS.items()
        if observed & {*zip(CHROMOSOMES, expected, strict=False)}
    ]
    return matches[0] if len(matches) == 1 else None


def match_assembly_name(text: str) -> str | None:
    """Return the assembly that `text` names, such as 'hg19' or a path; None if none or several."""
    if version := re.fullmatch(r"(3[5-8])(?:\.\d+)?", text.strip()):
        text = f"b{version[1]}"
    # The file name takes precedence over its directories.
    for candidate in (text.rpartition("/")[2], text):
        matches = [
            n
            for n, p in _NAMES.items()
            if re.search(rf"(?<![a-z\d])(?:{p})(?!\d)", candidate, re.I)
        ]
        if matches:
            return matches[0] if len(matches) == 1 else None
    return None


def parse_accession(name: str) -> tuple[str, str | None] | None:
    """Return the chromosome and assembly of the RefSeq accession `name`; None if it is not one."""
    stem, _, version = name.upper().partition(".")
    if stem not in _VERSIONS:
        return None
    chrom, grch37_version = _VERSIONS[stem]
    if chrom == "MT" or not version:
        return chrom, None
    builds = {str(grch37_version + n): b for n, b in ((-1, "NCBI36"), (0, "GRCh37"), (1, "GRCh38"))}
    return chrom, builds.get(version, "a version that is in neither assembly")


def find_declared_assembly(lines: Iterable[str]) -> str | None:
    """Return the only assembly that `lines` declare, as in '#genome_build=GRCh37', or None."""
    statements = (_STATEMENT.match(line[:500]) for line in lines)
    builds = {match_assembly_name(match[1].strip("\"' \t,;")) for match in statements if match} - {
        None
    }
    return builds.pop() if len(builds) == 1 else None


def require_supported_assembly(
    assembly_name: str | None, file_name: str, evidence: str
) -> Assembly | None:
    """Return `assembly_name` if it is GRCh37, GRCh38 or None; otherwise raise `InputError`."""
    for assembly in ACCESSIONS:
        if assembly_name == assembly:
            return assembly
    if assembly_name:
        raise InputError(
            f"{file_name} is on {assembly_name}, according to {evidence}; varweigh supports "
            "GRCh37 and GRCh38. Lift it over, or provide only its rsIDs."
        )
    return None
