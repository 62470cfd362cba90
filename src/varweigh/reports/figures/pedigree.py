"""Layout of a pedigree, with each member's calls for one or more alleles."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import groupby
from statistics import mean
from typing import Any, NamedTuple

import polars as pl

from varweigh.formats.inputs.pedigree import parse_pedigree
from varweigh.genomics.inheritance import Person
from varweigh.mediator.results.result import Result
from varweigh.mediator.study.family.calls import Family

_COLUMN_WIDTH, _MIN_WIDTH, _TOP, _GENERATION_HEIGHT, _LINE_HEIGHT = 112, 310, 28, 104, 15
_MAX_ALLELES = 2


class Member(NamedTuple):
    person: Person
    x: float
    y: float
    calls: list[dict[str, Any]]
    """The `Genotype` fields for each allele. Empty if the VCF lacks this person."""


class Sibship(NamedTuple):
    parents: list[Member]
    children: list[Member]
    descent_x: float
    bar_y: float


@dataclass(frozen=True)
class PedigreeLayout:
    variants: Sequence[str]
    proband: str
    members: list[Member]
    sibships: list[Sibship]
    width: float
    height: float


def build_pedigree_layout(result: Result, variants: Sequence[str]) -> PedigreeLayout | None:
    """Lay out the calls of the first `variants`, or return None if `result` has no family."""
    if result.family is None:
        return None
    variants = variants[:_MAX_ALLELES]
    genotypes = [result.family.select(pl.Series([variant])).genotypes for variant in variants]
    generations = _build_generations(_list_people(result.family, result.options.ped_text))
    width = max(max(map(len, generations)) * _COLUMN_WIDTH, _MIN_WIDTH)
    row_height = _GENERATION_HEIGHT + _LINE_HEIGHT * len(variants)
    members = {
        person.sample: Member(
            person,
            width / 2 + (column - (len(generation) - 1) / 2) * _COLUMN_WIDTH,
            _TOP + row * row_height,
            [call for calls in genotypes for call in calls.filter(sample=person.sample).to_dicts()],
        )
        for row, generation in enumerate(generations)
        for column, person in enumerate(generation)
    }
    return PedigreeLayout(
        variants=variants,
        proband=result.family.people[0].sample,
        members=list(members.values()),
        sibships=list(_iter_sibships(members)),
        width=width,
        height=len(generations) * row_height - _TOP,
    )


def _list_people(family: Family, ped_text: str | None) -> Sequence[Person]:
    """Return the proband's family in `ped_text`, which includes the members without calls."""
    proband = family.people[0].sample
    families = parse_pedigree(ped_text)[0].values() if ped_text else ()
    matches = (people for people in families if any(p.sample == proband for p in people))
    return next(matches, family.people)


def _build_generations(people: Sequence[Person]) -> list[list[Person]]:
    """Return the rows of the drawing, with children under their parents and partners adjacent."""
    by_sample = {person.sample: person for person in people}
    parents = {p.sample: [s for s in (p.father, p.mother) if s in by_sample and s] for p in people}
    depths = _compute_depths(parents)
    columns: dict[str, float] = {}
    generations = []
    for depth in sorted(set(depths.values())):
        row = [sample for sample in by_sample if depths[sample] == depth]
        descendants = [sample for sample in row if parents[sample]]
        descendants.sort(key=lambda sample: mean(columns[parent] for parent in parents[sample]))
        row = _insert_founders(descendants, row, list(parents.values()))
        columns |= {sample: index - (len(row) - 1) / 2 for index, sample in enumerate(row)}
        generations.append([by_sample[sample] for sample in row])
    return generations


def _compute_depths(parents: Mapping[str, list[str]]) -> dict[str, int]:
    """Return each sample's generation. A founder is in the one above their first child's."""
    depths: dict[str, int] = {}
    for sample in TopologicalSorter(parents).static_order():
        depths[sample] = 1 + max((depths[parent] for parent in parents[sample]), default=-1)
    for founder in (sample for sample in parents if not parents[sample]):
        child_depths = (depths[child] for child in parents if founder in parents[child])
        depths[founder] = min(child_depths, default=1) - 1
    return depths


def _insert_founders(descendants: list[str], row: list[str], couples: list[list[str]]) -> list[str]:
    """Return `descendants` with the other samples of `row`, each beside a partner if it has one."""
    ordered = list(descendants)
    for sample in (sample for sample in row if sample not in descendants):
        partners = [s for couple in couples if sample in couple for s in couple if s in ordered]
        index = ordered.index(partners[0]) + 1 if partners else len(ordered)
        # The partner of the first sibling goes on the left, outside the sibship.
        ordered.insert(0 if partners and index == 1 and len(descendants) > 1 else index, sample)
    return ordered


def _iter_sibships(members: Mapping[str, Member]) -> Iterator[Sibship]:
    def get_parents(member: Member) -> tuple[str, str]:
        return member.person.father or "", member.person.mother or ""

    groups = groupby(sorted(members.values(), key=get_parents), get_parents)
    for index, (samples, group) in enumerate(groups):
        children = list(group)
        if parents := [members[sample] for sample in samples if sample in members]:
            descent_x = min(parent.x for parent in parents) + _COLUMN_WIDTH / 2
            # Bars are at different heights, so that overlapping sibships remain distinct.
            yield Sibship(parents, children, descent_x, children[0].y - 28 - 6 * (index % 3))
