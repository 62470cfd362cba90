"""Inheritance models in three-valued logic, on a matrix of alleles by family members.

A fit is `NO`, `POSSIBLE` or `YES`. In that order, minimum is conjunction and maximum disjunction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from varweigh.schema.entities import Assembly

type Fits = NDArray[np.int8]
type Indexes = NDArray[np.integer]

NO, POSSIBLE, YES = np.int8(0), np.int8(1), np.int8(2)

# 1-based and closed, as defined by the Genome Reference Consortium.
_PSEUDOAUTOSOMAL_REGIONS = {
    "GRCh37": (
        *(("X", 60_001, 2_699_520), ("X", 154_931_044, 155_260_560)),
        *(("Y", 10_001, 2_649_520), ("Y", 59_034_050, 59_363_566)),
    ),
    "GRCh38": (
        *(("X", 10_001, 2_781_479), ("X", 155_701_383, 156_030_895)),
        *(("Y", 10_001, 2_781_479), ("Y", 56_887_903, 57_217_415)),
    ),
}
AUTOSOME, X, Y, MT = range(4)


@dataclass(frozen=True)
class Person:
    sample: str
    father: str | None = None
    mother: str | None = None
    sex: Literal["male", "female"] | None = None
    affected: bool | None = None


def classify_region(chrom: pl.Expr, pos: pl.Expr, assembly: Assembly) -> pl.Expr:
    """Return `AUTOSOME`, `X`, `Y` or `MT`. The pseudoautosomal regions are `AUTOSOME`."""
    is_pseudoautosomal = pl.any_horizontal(
        (chrom == name) & pos.is_between(start, end)
        for name, start, end in _PSEUDOAUTOSOMAL_REGIONS[assembly]
    )
    region = chrom.replace_strict({"X": X, "Y": Y, "MT": MT}, default=AUTOSOME)
    return pl.when(is_pseudoautosomal).then(AUTOSOME).otherwise(region).cast(pl.Int8)


def _convert_to_fits(condition: NDArray[np.bool_]) -> Fits:
    return np.where(condition, YES, NO)


def _negate(fits: Fits) -> Fits:
    return YES - fits


def _require_all(*fits: Fits) -> Fits:
    return np.stack(fits).min(axis=0)


@dataclass(frozen=True)
class CallMatrix:
    """One row per allele and one column per person. The proband is column 0."""

    people: Sequence[Person]
    regions: NDArray[np.int8]
    min_copies: NDArray[np.int8]
    max_copies: NDArray[np.int8]
    """The bounds of the ALT count that a call allows. A haploid ALT counts as 2."""
    phase_sets: NDArray[np.int64]
    """A code that is equal for the calls phased together, or -1."""
    haplotypes: NDArray[np.int8]

    @cached_property
    def carries(self) -> Fits:
        return self._has_copies(1)

    @cached_property
    def is_homozygous(self) -> Fits:
        """Whether no copy is REF, which includes a hemizygous or homoplasmic call."""
        return self._has_copies(2)

    def _has_copies(self, count: int) -> Fits:
        return (self.min_copies >= count).astype(np.int8) + (self.max_copies >= count)

    def find_people(self, affected: bool, sex: str | None = None) -> list[int]:
        return [
            index
            for index, person in enumerate(self.people)
            if person.affected is affected and sex in (None, person.sex)
        ]

    def find_parents(self, index: int) -> list[int | None]:
        """Return the columns of the father and the mother; None for one with no calls."""
        columns = {person.sample: column for column, person in enumerate(self.people)}
        person = self.people[index]
        return [columns.get(parent or "") for parent in (person.father, person.mother)]

    def select_parent_fits(self, fits: Fits, index: int) -> list[Fits]:
        """Return the father's and the mother's column of `fits`; `POSSIBLE` if not sequenced."""
        return [
            np.full(len(fits), POSSIBLE) if parent is None else fits[:, parent]
            for parent in self.find_parents(index)
        ]


def _require_for_all(fits: Fits, people: list[int]) -> Fits:
    return fits[:, people].min(axis=1, initial=YES)


def _require_for_none(fits: Fits, people: list[int]) -> Fits:
    return _require_for_all(_negate(fits), people)


def fit_single_allele_models(calls: CallMatrix) -> dict[str, Fits]:
    """Return the fit of each allele to every model but `compound_het`, under full penetrance."""
    affected, unaffected = calls.find_people(True), calls.find_people(False)
    is_autosomal, is_x, is_y, is_mt = (
        _convert_to_fits(calls.regions == r) for r in (AUTOSOME, X, Y, MT)
    )
    has_affected_female = bool(calls.find_people(True, "female"))
    segregates = _require_all(
        _require_for_all(calls.carries, affected),
        _convert_to_fits(~((calls.regions == Y) & has_affected_female)),
    )
    all_homozygous = _require_for_all(calls.is_homozygous, affected)
    no_healthy_homozygote = _require_for_none(calls.is_homozygous, unaffected)
    no_healthy_male = _require_for_none(calls.carries, calls.find_people(False, "male"))
    recessive = _require_all(all_homozygous, no_healthy_homozygote)
    dominant = _require_all(
        _require_for_none(calls.carries, unaffected), _convert_to_fits(all_homozygous != YES)
    )
    conditions = {
        "de_novo": [_fit_de_novo(calls)],
        "autosomal_dominant": [is_autosomal, dominant],
        "autosomal_recessive": [is_autosomal, recessive],
        "x_recessive": [is_x, recessive, no_healthy_male],
        # X inactivation can spare a heterozygous female, and low heteroplasmy anyone.
        "x_dominant": [is_x, no_healthy_male, no_healthy_homozygote],
        "y_linked": [is_y, no_healthy_male],
        "mitochondrial": [is_mt, no_healthy_homozygote],
    }
    return {model: _require_all(segregates, *fits) for model, fits in conditions.items()}


def _fit_de_novo(calls: CallMatrix) -> Fits:
    """Return whether the allele arose in the proband, or in an affected relative with parents."""
    fits = []
    for index in calls.find_people(True):
        parents, is_male = calls.find_parents(index), calls.people[index].sex == "male"
        if index and None in parents:
            continue
        father, mother = calls.select_parent_fits(calls.carries, index)
        is_maternal_only = (calls.regions == MT) | ((calls.regions == X) & is_male)
        is_diploid = (calls.regions == AUTOSOME) | (
            (calls.regions == X) & (calls.people[index].sex == "female")
        )
        others = [person for person in calls.find_people(False) if person not in parents]
        fits.append(
            _require_all(
                np.where(is_maternal_only, YES, _negate(father)),
                np.where(calls.regions == Y, YES, _negate(mother)),
                _require_for_none(calls.carries, others),
                # Two identical new mutations are far less likely than a calling error.
                np.where(is_diploid & (calls.is_homozygous[:, index] == YES), POSSIBLE, YES),
            )
        )
    return np.stack(fits).max(axis=0)


def fit_compound_candidates(calls: CallMatrix) -> Fits:
    """Return whether each allele, considered alone, can be half of a compound heterozygote."""
    affected = calls.find_people(True)
    is_x_diploid = not calls.find_people(True, "male")
    return _require_all(
        _convert_to_fits((calls.regions == AUTOSOME) | ((calls.regions == X) & is_x_diploid)),
        _require_for_all(calls.carries, affected),
        _require_for_none(calls.is_homozygous, affected + calls.find_people(False)),
    )


def fit_compound_pairs(calls: CallMatrix, first: Indexes, second: Indexes) -> Fits:
    """Return the `compound_het` fit of each pair of rows `first[i]`, `second[i]`."""
    candidates = fit_compound_candidates(calls)
    fits = [candidates[first], candidates[second]]
    for index in calls.find_people(True):
        by_phase = _fit_trans_by_phase(calls, index, first, second)
        by_parents = _fit_trans_by_parents(calls, index, first, second)
        fits.append(np.where(by_phase == POSSIBLE, by_parents, by_phase))
        # Two alleles inherited from one parent are in cis, whatever the phase says.
        is_inherited = np.maximum(*calls.select_parent_fits(calls.carries, index)) == YES
        origins = np.where(is_inherited, _fit_paternal_origin(calls, index), POSSIBLE)
        fits.append(
            _convert_to_fits((origins[first] != origins[second]) | (origins[first] == POSSIBLE))
        )
    for index in calls.find_people(False):
        has_both = np.minimum(calls.carries[first, index], calls.carries[second, index])
        is_cis = _fit_trans_by_phase(calls, index, first, second) == NO
        fits.append(np.where(is_cis, YES, _negate(has_both)))
    return _require_all(*fits)


def _fit_trans_by_phase(calls: CallMatrix, index: int, first: Indexes, second: Indexes) -> Fits:
    phase_sets, haplotypes = calls.phase_sets[:, index], calls.haplotypes[:, index]
    is_phased = (phase_sets[first] >= 0) & (phase_sets[first] == phase_sets[second])
    return np.where(is_phased, _convert_to_fits(haplotypes[first] != haplotypes[second]), POSSIBLE)


def _fit_paternal_origin(calls: CallMatrix, index: int) -> Fits:
    """Return `YES` for a paternal allele, `NO` for a maternal one, and otherwise `POSSIBLE`."""
    father, mother = calls.select_parent_fits(calls.carries, index)
    father_both, mother_both = calls.select_parent_fits(calls.is_homozygous, index)
    is_paternal = (father_both == YES) | ((mother == NO) & (father != NO))
    is_maternal = (mother_both == YES) | ((father == NO) & (mother != NO))
    return POSSIBLE + is_paternal.astype(np.int8) - is_maternal


def _fit_trans_by_parents(calls: CallMatrix, index: int, first: Indexes, second: Indexes) -> Fits:
    is_paternal = _fit_paternal_origin(calls, index)
    is_inherited = np.maximum(*calls.select_parent_fits(calls.carries, index))
    has_both_origins = np.abs(is_paternal[first] - is_paternal[second]) == YES
    # A new mutation has no known phase, but beside an inherited allele it is a likely second hit.
    is_second_hit = np.abs(is_inherited[first] - is_inherited[second]) == YES
    are_both_new = (is_inherited[first] == NO) & (is_inherited[second] == NO)
    return np.where(has_both_origins | is_second_hit, YES, np.where(are_both_new, NO, POSSIBLE))
