"""Selection of the proband and their sequenced relatives, from the pedigree and the inputs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from varweigh.errors import InputError, format_suggestion
from varweigh.genomics.inheritance import Person
from varweigh.schema.inputs import ParsedInput
from varweigh.schema.results import RankingOptions
lazy from varweigh.formats.inputs.pedigree import Pedigree, parse_pedigree


def list_required_samples(
    ped_text: str | None, proband: str | None, subject: str | None = None
) -> set[str] | None:
    """Return the samples whose calls the VCF reader must retain; None if none is named."""
    if ped_text is None:
        return {sample} if (sample := proband or subject) else None
    families = _filter_families(parse_pedigree(ped_text)[0], proband)
    return {person.sample for members in families.values() for person in members}


def select_people(
    parsed_inputs: Sequence[ParsedInput], options: RankingOptions
) -> tuple[list[Person], list[str]]:
    """Return the sequenced family members, proband first, and notices for the user."""
    samples = list(dict.fromkeys(name for parsed in parsed_inputs for name in parsed.samples))
    proband, subject = options.proband, options.subject
    notices = []
    if subject and not proband and len(samples) > 1:
        if subject in set(samples) & (list_required_samples(options.ped_text, None) or {subject}):
            proband = subject
        else:
            notices.append(f"The phenopacket's subject '{subject}' matches no sample.")
    people, family_notices = _select_members(samples, options.ped_text, proband)
    people[:1] = [replace(person, sex=person.sex or options.sex) for person in people[:1]]
    return people, [*notices, *family_notices]


def _select_members(
    samples: list[str], ped_text: str | None, proband: str | None
) -> tuple[list[Person], list[str]]:
    if not samples and (ped_text is not None or proband):
        raise InputError("--ped and --proband require a VCF with samples, and no input has any.")
    if proband and proband not in samples:
        raise InputError(
            f"--proband: the VCF has no sample '{proband}'. {format_suggestion(proband, samples)}"
        )
    if ped_text is None:
        if proband or len(samples) == 1:
            return [Person(proband or samples[0], affected=True)], []
        notice = f"It has {len(samples):,} samples: --ped or --proband adds inheritance models."
        return [], [notice] if samples else []
    pedigree, notices = parse_pedigree(ped_text)
    members = _select_family(_filter_families(pedigree, proband), samples, proband)
    people = [person for person in members if person.sample in samples]
    index_case = _select_proband(people, proband)
    relatives = [person for person in people if person is not index_case]
    notices.append(f"The proband is {index_case.sample}; sequenced relatives: {len(relatives)}.")
    if not index_case.affected:
        notices.append(f"{index_case.sample} is taken as affected, though not so in the PED file.")
    if absent := [person.sample for person in members if person.sample not in samples]:
        notices.append(
            f"The VCF has no sample for {_format_names(absent)}: their calls are unknown."
        )
    return [replace(index_case, affected=True), *relatives], notices


def _filter_families(pedigree: Pedigree, proband: str | None) -> Pedigree:
    if not proband:
        return pedigree
    samples = {name: [person.sample for person in members] for name, members in pedigree.items()}
    if families := {name: pedigree[name] for name in pedigree if proband in samples[name]}:
        return families
    suggestion = format_suggestion(proband, [name for names in samples.values() for name in names])
    raise InputError(f"--proband: the PED file does not list '{proband}'. {suggestion}")


def _select_family(pedigree: Pedigree, samples: list[str], proband: str | None) -> list[Person]:
    sequenced = {
        name: people
        for name, members in pedigree.items()
        if (people := [person for person in members if person.sample in samples])
    }
    if not sequenced:
        listed = [person.sample for members in pedigree.values() for person in members]
        raise InputError(
            f"The PED file lists {_format_names(listed)}, but the VCF's samples are "
            f"{_format_names(samples)}. Its second column must hold the VCF's sample names."
        )
    names = [n for n, people in sequenced.items() if proband or any(p.affected for p in people)]
    if not names:
        raise InputError(
            "In the PED file, nobody with a sample in the VCF is affected. "
            "Put 2 in the sixth column of each affected person, or give --proband."
        )
    if len(names) > 1:
        advice = "List each person in one family." if proband else "Choose one with --proband."
        raise InputError(f"The PED file has several families: {_format_names(names)}. {advice}")
    return pedigree[names[0]]


def _select_proband(people: list[Person], proband: str | None) -> Person:
    """Return `proband`, or else the last-generation affected person with most sequenced parents."""
    if proband:
        return next(person for person in people if person.sample == proband)
    samples = {person.sample for person in people}
    affected = [person for person in people if person.affected]
    parents = {parent for person in affected for parent in (person.father, person.mother)}
    return max(
        affected, key=lambda p: (p.sample not in parents, len({p.father, p.mother} & samples))
    )


def _format_names(names: Collection[str]) -> str:
    suffix = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(list(names)[:5]) + suffix
