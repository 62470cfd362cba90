"""Enumerations, nulls and identifiers in synthetic phenopackets."""

import pytest

from varweigh.errors import InputError
from varweigh.formats.inputs.pedigree import parse_pedigree
from varweigh.formats.inputs.phenopacket import parse_phenopacket

FAMILY = """
proband:
  subject: {{id: 010, sex: {sex}}}
  phenotypicFeatures: [{{type: {{id: "HP:9000011 "}}, excluded: null}}]
pedigree:
  persons: [{{individualId: 010, paternalId: null, sex: {sex}, affectedStatus: {status}}}]
"""


@pytest.mark.parametrize(("sex", "status"), [("FEMALE", "AFFECTED"), (1, 2), ("f", "' Affected'")])
def test_spellings_give_the_same_patient(sex, status):
    patient = parse_phenopacket(FAMILY.format(sex=sex, status=status))
    assert (patient.terms, patient.subject, patient.sex) == (["HP:9000011"], "010", "female")
    (person,) = parse_pedigree(patient.ped_text)[0]["family"]
    assert (person.sample, person.father) == ("010", None)
    assert (person.sex, person.affected) == ("female", True)


@pytest.mark.parametrize(
    ("sex", "status", "message"),
    [
        ("girl", "AFFECTED", r"proband.subject.sex: must be one of .*got 'girl'"),
        ("FEMALE", "yes.", r"pedigree.persons.0.affectedStatus: must be one of MISSING"),
    ],
)
def test_unknown_enumeration_value_is_an_error(sex, status, message):
    with pytest.raises(InputError, match=message):
        parse_phenopacket(FAMILY.format(sex=sex, status=status))
