"""Parser of PED files: family, individual, father, mother, sex and affection status."""

import re
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from varweigh.errors import InputError
from varweigh.genomics.inheritance import Person

type Pedigree = dict[str, list[Person]]
"""The members of each family, by family ID."""

_COLUMNS = "family, individual, father, mother, sex and affection status"
_UNKNOWN = {
    "",
    "0",
    "-9",
    "-1",
    ".",
    "-",
    "?",
    "na",
    "nan",
    "n/a",
    "u",
    "unknown",
    "other",
    "missing",
}
_SEXES: dict[str, Literal["male", "female"]] = {
    **dict.fromkeys(("1", "m", "male"), "male"),
    **dict.fromkeys(("2", "f", "female"), "female"),
}
_STATUSES = {"1": False, "unaffected": False, "2": True, "affected": True}
_HEADER_CELL = re.compile(r"(?i)sex|gender")


def parse_pedigree(text: str) -> tuple[Pedigree, list[str]]:
    """Parse and validate `text`, and return it with a notice for each repair."""
    rows = [
        (number, cells)
        for number, line in enumerate(text.splitlines(), start=1)
        if any(cells := _split_cells(line)) and not cells[0].startswith(("#", "```"))
    ]
    header_line = next((n for n, cells in rows if _HEADER_CELL.match("".join(cells[4:5]))), 0)
    families: dict[str, dict[str, Person]] = {}
    for number, cells in rows:
        if number > header_line:
            person, members = _parse_person(number, cells), families.setdefault(cells[0], {})
            if members.setdefault(person.sample, person) != person:
                raise InputError(
                    f"Line {number} of the PED file lists '{person.sample}' again, with other "
                    "values. Keep one line for each person."
                )
    if not families:
        raise InputError(f"The PED file lists nobody. Each line needs {_COLUMNS}.")
    notices = []
    for members in families.values():
        _reject_cycles(members)
        notices += _swap_parents(members) + _assign_parent_sexes(members)
    return {name: list(members.values()) for name, members in families.items()}, notices


def _swap_parents(members: dict[str, Person]) -> list[str]:
    """Exchange each female father and male mother in place, and return the notices."""
    sexes: dict[str | None, str | None] = {name: person.sex for name, person in members.items()}
    children = [
        person
        for person in members.values()
        if (sexes.get(person.father), sexes.get(person.mother)) == ("female", "male")
    ]
    for child in children:
        members[child.sample] = replace(child, father=child.mother, mother=child.father)
    return [
        f"In the PED file, the father of {child.sample} is female and the mother male, "
        "so the two are exchanged."
        for child in children
    ]


def _split_cells(line: str) -> list[str]:
    """Split at tabs, commas or semicolons if that gives six cells, and otherwise at whitespace."""
    candidates = (line.split(separator) for separator in "\t,;")
    cells = next((cells for cells in candidates if len(cells) >= 6), line.split())
    return [cell.strip(' "\ufeff') for cell in cells]


def _parse_person(number: int, cells: list[str]) -> Person:
    if len(cells) < 6 or not cells[1]:
        raise InputError(f"Line {number} of the PED file needs six columns: {_COLUMNS}.")
    # A data frame with missing values writes whole numbers as 1.0.
    sex, status = (cell.lower().removesuffix(".0") for cell in cells[4:6])
    if sex not in _SEXES.keys() | _UNKNOWN:
        raise InputError(
            f"Line {number} of the PED file has the sex '{cells[4][:40]}'. "
            "Use 1 (male), 2 (female) or 0 (unknown)."
        )
    if status not in _STATUSES.keys() | _UNKNOWN:
        raise InputError(
            f"Line {number} of the PED file has the affection status '{cells[5][:40]}'. "
            "Use 1 (unaffected), 2 (affected) or 0 (unknown)."
        )
    father, mother = (
        None if cell.lower() in _UNKNOWN - {"u", "nan"} else cell for cell in cells[2:4]
    )
    return Person(cells[1], father, mother, _SEXES.get(sex), _STATUSES.get(status))


def _reject_cycles(members: dict[str, Person]) -> None:
    parents = {name: filter(None, (p.father, p.mother)) for name, p in members.items()}
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        raise InputError(
            f"The PED file has a cycle, in which someone is their own ancestor: "
            f"{' -> '.join(error.args[1])}. Check the father and mother columns."
        ) from None


def _assign_parent_sexes(members: dict[str, Person]) -> list[str]:
    """Set each parent's sex by their role, adding unlisted parents in place. Return notices."""
    fathers = dict.fromkeys(person.father for person in members.values() if person.father)
    mothers = dict.fromkeys(person.mother for person in members.values() if person.mother)
    if conflicts := sorted(fathers.keys() & mothers.keys()):
        raise InputError(
            f"In the PED file, '{conflicts[0]}' is both a father and a mother. "
            f"The columns are {_COLUMNS}."
        )
    notices = []
    for names, role, sex in ((fathers, "father", _SEXES["1"]), (mothers, "mother", _SEXES["2"])):
        for name in names:
            parent = members.get(name, Person(name))
            if parent.sex not in (None, sex):
                notices.append(f"In the PED file, {name} is a {role}, so is taken as {sex}.")
            members[name] = replace(parent, sex=sex)
    return notices
