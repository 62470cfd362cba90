"""Sequence Ontology terms and HGVS protein changes for an edit of a coding sequence."""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

_CODONS = map("".join, product("TCAG", repeat=3))
_STANDARD = dict(
    zip(_CODONS, "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG", strict=True)
)
_MITOCHONDRIAL = _STANDARD | {"AGA": "*", "AGG": "*", "ATA": "M", "TGA": "W"}
_NAMES = "AlaCysAspGluPheGlyHisIleLysLeuMetAsnProGlnArgSerThrSecValTrpXaaTyrTer"
THREE_LETTER_CODES = {
    one: _NAMES[3 * i : 3 * i + 3] for i, one in enumerate("ACDEFGHIKLMNPQRSTUVWXY*")
}
_MAX_IN_FRAME_SHIFT = 300  # bases that an in-frame change is shifted along a repeat


class CodingEdit(NamedTuple):
    """Replacement of `bases[first:last]` by `alt`, in an mRNA window that starts at a codon."""

    bases: str
    first: int
    last: int
    alt: str
    start_offset: int | None
    """The 0-based offset of the start codon; None if it is unknown or before the window."""
    end_offset: int
    """The offset after the stop codon, which may be beyond the window."""
    mitochondrial: bool

    @property
    def length_change(self) -> int:
        return len(self.alt) - (self.last - self.first)

    @property
    def start_codon(self) -> int | None:
        return None if self.start_offset is None else self.start_offset // 3

    @property
    def edited(self) -> str:
        return self.bases[: self.first] + self.alt + self.bases[self.last :]


class ProteinChange(NamedTuple):
    """The components of an HGVS change (Ala 2 _Gly 3 del), with 0-based codons of the window."""

    residue: str | None = None
    position: int | None = None
    end_residue: str | None = None
    end_position: int | None = None
    suffix: str | None = None


@lru_cache(maxsize=4096)  # each partition has the same single-codon edits
def predict_effect(edit: CodingEdit) -> tuple[list[str], ProteinChange]:
    """Return the coding terms of `edit` and its protein change, which is empty if unknown."""
    start_terms = _get_start_codon_terms(edit)
    is_start_lost = "start_lost" in start_terms
    if start_terms and not is_start_lost and edit.length_change:
        return start_terms, ProteinChange()
    if edit.first < edit.end_offset < edit.last:
        return [*start_terms, _classify_cds_end_overlap(edit)], ProteinChange()
    if start_terms and (not edit.length_change or edit.first < (edit.start_offset or 0)):
        return start_terms, ProteinChange(
            "Met", edit.start_codon, suffix="?" if is_start_lost else "="
        )
    if edit.first >= edit.end_offset - edit.end_offset % 3:
        return ["incomplete_terminal_codon_variant", "coding_sequence_variant"], ProteinChange()
    span = slice(edit.first // 3 * 3, -(-edit.last // 3) * 3)
    ref = _translate(edit.bases[span], edit)
    alt = _translate(edit.edited[span.start : span.stop + edit.length_change], edit)
    if not edit.length_change and span.stop < edit.end_offset:
        # A TGA that the protein reads through is selenocysteine.
        codons = range(span.start, span.stop, 3)
        ref = "".join(
            "U" if edit.bases[i : i + 3] == "TGA" and r == "*" else r
            for i, r in zip(codons, ref, strict=False)
        )
    terms = (
        _get_indel_terms(edit, ref, alt)
        if edit.length_change
        else _get_substitution_terms(ref, alt)
    )
    if start_terms:
        return [*start_terms, *terms], ProteinChange("Met", edit.start_codon, suffix="?")
    return terms, ProteinChange() if "X" in ref + alt else _describe_protein_change(
        edit, ref, alt, terms
    )


def _translate(bases: str, edit: CodingEdit, *, to_stop: bool = False) -> str:
    code = _MITOCHONDRIAL if edit.mitochondrial else _STANDARD
    residues = []
    for i in range(0, len(bases) - 2, 3):
        residues.append(code.get(bases[i : i + 3], "X"))
        if to_stop and residues[-1] == "*":
            break
    return "".join(residues)


def _get_start_codon_terms(edit: CodingEdit) -> list[str]:
    offset = edit.start_offset
    if offset is None or not (edit.first < offset + 3 and edit.last > offset):
        return []
    old, new = edit.bases[offset : offset + 3], edit.edited
    # The start is retained if a start codon remains in frame with the rest of the gene.
    offsets = {offset + edit.length_change} | (
        {offset} if edit.length_change % 3 == 0 and edit.first >= offset else set()
    )
    start_codons = {"ATG", "ATA"} if edit.mitochondrial else {"ATG"}
    if "N" not in old:
        start_codons.add(old)
    retained_offsets = [
        candidate
        for candidate in offsets
        if candidate >= 0 and new[candidate : candidate + 3] in start_codons
    ]
    if not retained_offsets:
        return ["start_lost"]
    is_within_codon = edit.length_change == 0 and edit.last <= offset + 3
    is_shifted = edit.length_change and offset not in retained_offsets
    return ["start_retained_variant"] if is_within_codon or is_shifted else []


def _classify_cds_end_overlap(edit: CodingEdit) -> str:
    """Return the term for an edit that extends from the coding sequence into the 3' UTR."""
    stop_offset = edit.end_offset - 3
    if edit.end_offset % 3 or _translate(edit.bases[stop_offset : stop_offset + 3], edit) != "*":
        return "coding_sequence_variant"
    is_retained = _translate(edit.edited[stop_offset : stop_offset + 3], edit) == "*"
    return "stop_retained_variant" if is_retained else "stop_lost"


def _get_substitution_terms(ref: str, alt: str) -> list[str]:
    if "X" in ref + alt or not ref:
        return ["coding_sequence_variant"]
    if ref == alt:
        return ["stop_retained_variant" if "*" in ref else "synonymous_variant"]
    if "*" in ref and "*" not in alt:
        return ["stop_lost"]
    if "*" in alt and not 0 <= ref.find("*") <= alt.find("*"):
        return ["stop_gained"]
    return ["missense_variant"]


def _get_indel_terms(edit: CodingEdit, ref: str, alt: str) -> list[str]:
    stop_terms = []
    if "*" in ref:
        # The bases that follow a deletion may form a stop codon again.
        after = _translate(edit.edited[edit.first // 3 * 3 :][: 3 * len(ref)], edit, to_stop=True)
        if after == ref:
            return ["stop_retained_variant"]
        stop_terms = [] if "*" in alt else ["stop_lost"]
    elif "*" in alt:
        stop_terms = ["stop_gained"]
    if edit.length_change % 3:
        return [*stop_terms, "frameshift_variant"]
    if edit.length_change < 0:
        span = slice(edit.first // 3 * 3, -(-edit.last // 3) * 3)
        old, new = edit.bases[span], edit.edited[span.start : span.stop + edit.length_change]
        is_pure_deletion = not edit.alt or old.startswith(new) or old.endswith(new)
        return [*stop_terms, "inframe_deletion" if is_pure_deletion else "protein_altering_variant"]
    translated = alt[: alt.find("*") + 1 or None]
    if (
        translated.startswith(ref)
        or translated.endswith(ref)
        or ("X" in ref and edit.first == edit.last)
    ):
        return [*stop_terms, "inframe_insertion"]
    return (
        stop_terms
        if alt.startswith("*") or ref.startswith("*")
        else [*stop_terms, "protein_altering_variant"]
    )


def _describe_protein_change(
    edit: CodingEdit, ref: str, alt: str, terms: list[str]
) -> ProteinChange:
    """Describe `edit` in HGVS terms. A change in a repeat gets its most C-terminal position."""
    position = edit.first // 3
    if "stop_retained_variant" in terms or "synonymous_variant" in terms:
        return _build_change(ref, position, "=")
    if edit.length_change % 3 or "stop_lost" in terms:
        return _describe_frameshift_or_extension(edit, position)
    before = _translate(edit.bases[: 3 * position], edit)
    end_offset = 3 * (position + len(ref))
    after = _translate(
        edit.bases[end_offset : min(edit.end_offset, end_offset + _MAX_IN_FRAME_SHIFT)], edit
    )
    ref, alt = before + ref + after, before + alt + after
    position = _count_common_prefix(ref, alt)
    suffix_length = _count_common_prefix(ref[position:][::-1], alt[position:][::-1])
    deleted, inserted = (
        ref[position : len(ref) - suffix_length],
        alt[position : len(alt) - suffix_length],
    )
    inserted = inserted[: inserted.find("*") + 1 or None]
    if position >= len(ref):
        return ProteinChange()
    if inserted == "*":
        return _build_change(ref[position], position, "Ter")
    if not inserted:
        return _build_change(deleted, position, "del")
    if deleted:
        return _build_change(
            deleted,
            position,
            ("" if len(deleted + inserted) == 2 else "delins") + _format_residues(inserted),
        )
    if ref[:position].endswith(inserted):
        return _build_change(inserted, position - len(inserted), "dup")
    return (
        _build_change(
            ref[position - 1 : position + 1], position - 1, "ins" + _format_residues(inserted)
        )
        if position
        else ProteinChange()
    )


def _describe_frameshift_or_extension(edit: CodingEdit, position: int) -> ProteinChange:
    alt = _translate(edit.edited[3 * position :], edit, to_stop=True)
    ref = _translate(edit.bases[3 * position : 3 * (position + len(alt))], edit, to_stop=True)
    prefix_length = _count_common_prefix(ref, alt)
    if prefix_length == min(len(ref), len(alt)) or "X" in ref[prefix_length] + alt[prefix_length]:
        return ProteinChange()
    if alt[prefix_length] == "*":
        return _build_change(ref[prefix_length], position + prefix_length, "Ter")
    if edit.length_change % 3 == 0 and ref[prefix_length] != "*":
        return ProteinChange()  # HGVS has no standard form for a deletion that includes the stop
    length = len(alt) - prefix_length - (ref[prefix_length] == "*") if alt.endswith("*") else "?"
    kind = "ext" if ref[prefix_length] == "*" else "fs"
    return _build_change(
        ref[prefix_length],
        position + prefix_length,
        f"{_format_residues(alt[prefix_length])}{kind}Ter{length}",
    )


def _count_common_prefix(a: str, b: str) -> int:
    """Return the length of the common prefix of `a` and `b`."""
    differences = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _build_change(residues: str, position: int, suffix: str) -> ProteinChange:
    if len(residues) == 1:
        return ProteinChange(THREE_LETTER_CODES[residues], position, suffix=suffix)
    return ProteinChange(
        THREE_LETTER_CODES[residues[0]],
        position,
        "_" + THREE_LETTER_CODES[residues[-1]],
        position + len(residues) - 1,
        suffix,
    )


def _format_residues(residues: str) -> str:
    return "".join(THREE_LETTER_CODES[residue] for residue in residues)
