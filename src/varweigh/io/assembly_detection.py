"""Detection of a file's assembly from its content. The file name is never used."""

import re
from collections.abc import Iterable, Sequence

from varweigh.genomics.assembly import (
    HG19_MITOCHONDRION_LENGTH,
    find_declared_assembly,
    infer_assembly,
    match_assembly_name,
    parse_accession,
    require_supported_assembly,
)
from varweigh.io.delimited import DelimitedFile
from varweigh.io.vcf import Header
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import normalize_contig_name

_CHROMOSOME_1 = {247249719: "NCBI36", 248387328: "T2T-CHM13"}


_BUILD_COMMENT = r"#[#!](genome-(build|version)|description)"


def detect_file_assembly(
    header: Sequence[str], rows: Iterable[str] = (), name: str = "A source's file"
) -> Assembly | None:
    """Detect the assembly of the file `name` from contig accessions in `rows`, else `header`."""
    for row in rows:
        if (accession := parse_accession(row.split("\t")[0])) and accession[1]:
            return require_supported_assembly(accession[1], name, "its contigs' accessions")
    if assembly := detect_vcf_assembly(Header(tuple(header)), name)[0]:
        return assembly
    # GENCODE's lifted files name both assemblies; the target follows "mapped to".
    lines = (line.split("mapped to")[-1] for line in header if re.match(_BUILD_COMMENT, line))
    assembly_names = set(map(match_assembly_name, lines)) - {None}
    if len(assembly_names) != 1:
        return None
    return require_supported_assembly(assembly_names.pop(), name, "its header")


def detect_vcf_assembly(header: Header, file_name: str) -> tuple[Assembly | None, str]:
    """Return the assembly of a VCF, or None, and a description of the evidence for it.

    Contig lengths take precedence, because a ##reference line survives a liftover unchanged.
    """
    contigs, lengths = header.get_declarations("contig"), _get_contig_lengths(header)
    if assembly := infer_assembly(lengths):
        return assembly, "its contig lengths"
    commands = " ".join(header.get_values("VEP") + header.get_values("SnpEffCmd"))
    candidates = {
        "its contig lengths": _CHROMOSOME_1.get(lengths.get("1", 0)),
        "its ##contig lines": find_declared_assembly(
            {f"build={c.get('assembly', '')}" for c in contigs.values()}
        ),
        "its header's reference": find_declared_assembly(header.lines),
        # Slashes are removed so that a file name cannot override the annotator's database name.
        "the annotator that its header names": match_assembly_name(
            commands[:5000].replace("/", " ")
        ),
    }
    evidence = next((evidence for evidence, name in candidates.items() if name), "")
    return require_supported_assembly(candidates.get(evidence), file_name, evidence), evidence


def detect_table_assembly(
    table: DelimitedFile, position_columns: Sequence[str], file_name: str
) -> Assembly | None:
    """Detect the assembly from `position_columns`: their names, or GTEx-style IDs (..._b38).

    Falls back to a declaration in the lines above the header.
    """
    indexes = [table.columns.index(column) for column in position_columns]
    cells = [row[index] for row in table.sample[:1] for index in indexes if index < len(row)]
    id_suffixes = " ".join(cell[-4:] for cell in cells if "_" in cell)
    builds = {
        "its columns' names": match_assembly_name(" ".join(position_columns)),
        "its variants' ids": match_assembly_name(id_suffixes),
        "the lines above its header": find_declared_assembly(table.preamble),
    }
    evidence = next((evidence for evidence, build in builds.items() if build), "")
    return require_supported_assembly(builds.get(evidence), file_name, evidence)


def has_hg19_mitochondrion(header: Header) -> bool:
    return _get_contig_lengths(header).get("MT") == HG19_MITOCHONDRION_LENGTH


def _get_contig_lengths(header: Header) -> dict[str, int]:
    lengths = {
        name: entry.get("length", "") for name, entry in header.get_declarations("contig").items()
    }
    return {
        normalize_contig_name(n): int(v)
        for n, v in lengths.items()
        if re.fullmatch(r"[0-9]{1,12}", v)
    }
