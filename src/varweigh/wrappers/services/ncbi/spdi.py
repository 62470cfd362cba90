"""NCBI's SPDI notation: 0-based, with no anchor base, and an indel spans its whole repeat."""

from typing import NamedTuple

from varweigh.genomics.normalization import trim_allele
from varweigh.schema.identifiers import normalize_contig_name
from varweigh.wrappers.services.common import Row


class Spdi(NamedTuple):
    chrom: str
    start: int
    deleted: str
    inserted: str

    @classmethod
    def parse(cls, text: str, shift: int = 0) -> Spdi:
        accession, start, deleted, inserted = text.split(":")
        return cls(normalize_contig_name(accession), int(start) + shift, deleted, inserted)

    @property
    def is_snv(self) -> bool:
        return len(self.deleted) == len(self.inserted) == 1

    def matches_allele(self, allele: Row) -> bool:
        """Return whether the VCF `allele`, at any offset in the repeat, is equivalent."""
        pos, ref, alt = trim_allele(allele["pos"], allele["ref"], allele["alt"])
        start_offset = pos - 1 - self.start
        end_offset = start_offset + len(ref)
        return (
            allele["chrom"] == self.chrom
            and 0 <= start_offset <= end_offset <= len(self.deleted)
            and self.deleted[start_offset:end_offset] == ref
            and self.deleted[:start_offset] + alt + self.deleted[end_offset:] == self.inserted
        )
