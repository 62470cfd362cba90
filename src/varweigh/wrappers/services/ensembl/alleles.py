"""Conversion of Ensembl's alleles ('-/A', on either strand) to left-aligned VCF alleles."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from varweigh.errors import SourceError
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH, left_align_edit, trim_allele
from varweigh.schema.identifiers import CHROMOSOMES
from varweigh.wrappers.runtime.web import Batch, Down

SEQUENCE_BATCH_SIZE = 50

_BASES = re.compile("[ACGT]+|-")
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_FLANK = MAX_REPEAT_LENGTH
"""Bases fetched before an indel, which is also the maximum left shift."""

Span = tuple[str, int, int]


class Edit(NamedTuple):
    """The replacement of `ref` by `alt` at the 1-based `start`. Either may be empty."""

    chrom: str
    start: int
    ref: str
    alt: str

    def trim(self) -> Edit:
        if len(self.ref) == len(self.alt) == 1:
            return self
        return Edit(self.chrom, *trim_allele(self.start, self.ref, self.alt))

    def is_equivalent(self, other: Edit) -> bool:
        """Compare two trimmed edits of one site. An indel may lie at any offset in its repeat."""
        if self.ref and self.alt:
            return self == other
        return len(self.ref) == len(other.ref) and sorted(self.alt) == sorted(other.alt)

    @property
    def id(self) -> str:
        return ":".join(map(str, self))

    @property
    def fields(self) -> dict[str, Any]:
        return {"chrom": self.chrom, "pos": self.start, "ref": self.ref, "alt": self.alt}


def parse_edits(
    mapping: Mapping[str, Any], alleles: Iterable[str] | None = None
) -> dict[str, Edit]:
    """Return a trimmed forward-strand edit for each ALT of `mapping`, keyed by Ensembl's allele.

    Patch contigs and non-sequence alleles such as HGMD_MUTATION are omitted.
    """
    ref, *alts = alleles or mapping["allele_string"].split("/")
    chrom = str(mapping["seq_region_name"])
    if chrom not in CHROMOSOMES or not _BASES.fullmatch(ref):
        return {}

    def to_forward_strand(bases: str) -> str:
        bases = bases.strip("-")
        return bases.translate(_COMPLEMENT)[::-1] if mapping.get("strand") == -1 else bases

    return {
        alt: Edit(
            chrom, int(mapping["start"]), to_forward_strand(ref), to_forward_strand(alt)
        ).trim()
        for alt in alts
        if _BASES.fullmatch(alt) and alt != ref
    }


def require_assembly(name: str | None, batch: Batch) -> None:
    """Raise if `name` is not the batch's assembly. Only the URL selects it, and may be wrong."""
    if name not in (None, batch.assembly):
        raise Down(f"serves {name}, but the query is on {batch.assembly}")


async def fetch_bases(batch: Batch, spans: Iterable[Span]) -> dict[Span, str]:
    """Return the uppercase reference bases of `spans`, which are 1-based and closed."""
    regions, bases_by_span = [f"{chrom}:{start}..{end}:1" for chrom, start, end in spans], {}
    for offset in range(0, len(regions), SEQUENCE_BATCH_SIZE):
        body = {"regions": regions[offset : offset + SEQUENCE_BATCH_SIZE]}
        for record in (await batch.post("/sequence/region/human", json=body)).data:
            _, assembly, chrom, start, end, _ = record["id"].split(":")
            require_assembly(assembly, batch)
            bases_by_span[chrom, int(start), int(end)] = record["seq"].upper()
    return bases_by_span


class ReferenceCache:
    """The reference bases that responses have contained so far, by 1-based position."""

    def __init__(self) -> None:
        self._bases: dict[tuple[str, int], str] = {}

    def add_bases(self, chrom: str, start: int, bases: str) -> None:
        self._bases.update(((chrom, start + i), base) for i, base in enumerate(bases))

    def add_vep_bases(self, element: Mapping[str, Any]) -> None:
        vcf_strings = element.get("vcf_string", [])
        for record in [vcf_strings] if isinstance(vcf_strings, str) else vcf_strings:
            if match := re.match(r"(\w+)-(\d+)-([ACGT]+)-", record):
                self.add_bases(match[1], int(match[2]), match[3])

    async def normalize_edits(self, batch: Batch, edits: Iterable[Edit]) -> dict[Edit, Edit]:
        """Map `edits` to normalized VCF alleles, omitting those whose flank cannot be fetched."""
        aligned = {edit: self._left_align(edit) for edit in edits}
        if unaligned := [edit for edit, allele in aligned.items() if allele is None]:
            with suppress(SourceError):
                for (chrom, start, _), bases in (
                    await fetch_bases(batch, _get_flank_spans(unaligned))
                ).items():
                    self.add_bases(chrom, start, bases)
            aligned |= {edit: self._left_align(edit, _FLANK - 1) for edit in unaligned}
        return {edit: allele for edit, allele in aligned.items() if allele}

    def _left_align(self, edit: Edit, max_shift: int = _FLANK) -> Edit | None:
        allele = left_align_edit(
            edit.start,
            edit.ref,
            edit.alt,
            lambda pos: self._bases.get((edit.chrom, pos)),
            max_shift,
        )
        return allele and Edit(edit.chrom, *allele)


def _get_flank_spans(edits: Iterable[Edit]) -> list[Span]:
    """Return the spans that precede `edits`, with nearby spans merged."""
    spans: list[Span] = []
    for chrom, start, _, _ in sorted(edits):
        flank_start = max(1, start - _FLANK)
        if spans and spans[-1][0] == chrom and flank_start - spans[-1][2] <= 4 * _FLANK:
            flank_start = spans.pop()[1]
        spans.append((chrom, flank_start, max(1, start - 1)))
    return spans
