import pytest

from varweigh.formats.inputs.pedigree import parse_pedigree
from varweigh.genomics.inheritance import Person

TRIO = "F kid dad mum 1 2\nF dad 0 0 1 1\nF mum 0 0 2 1\n"
PEOPLE = [
    Person("kid", "dad", "mum", "male", True),
    Person("dad", None, None, "male", False),
    Person("mum", None, None, "female", False),
]


@pytest.mark.parametrize(
    "text",
    [
        TRIO.replace(" ", "\t").replace("\n", "\textra\r\n\r\n"),
        TRIO.replace(" 1", " 1.0"),
        "Title\nFID,IID,PAT,MAT,Sex,Status\n" + TRIO.replace(" ", ",").replace(",0", ","),
        "# comment\nF kid dad mum M Affected\nF dad -9 -9 -1 1\nF mum . . female unaffected",
    ],
)
def test_spellings_parse_identically(text):
    assert parse_pedigree(text) == ({"F": PEOPLE}, [])


@pytest.mark.parametrize(
    ("old", "new", "notice"), [("dad mum", "mum dad", "exchanged"), ("0 1 1", "0 2 1", "as male")]
)
def test_parent_of_the_wrong_sex_is_repaired_with_a_notice(old, new, notice):
    pedigree, notices = parse_pedigree(TRIO.replace(old, new))
    assert pedigree == {"F": PEOPLE}
    assert notice in notices[0]
