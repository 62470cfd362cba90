"""Parser of GA4GH phenopackets and families, versions 1 and 2, as JSON or YAML.

The models name only the subject, phenotypes and pedigree, so a diagnosis is never read or stored.
"""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
lazy import yaml

from varweigh.errors import InputError

_SEXES = ("UNKNOWN_SEX", "FEMALE", "MALE", "OTHER_SEX")
"""In the order of the enumeration's numbers. A PED file numbers the sexes the other way round."""
_STATUSES = ("MISSING", "UNAFFECTED", "AFFECTED")
_ALIASES = {"F": "FEMALE", "M": "MALE", "OTHER": "OTHER_SEX"}


def _build_enumeration_validator(names: tuple[str, ...]) -> AfterValidator:
    """Accept one of `names` in any letter case, or its index. The first name means unknown."""
    aliases = {str(index): name for index, name in enumerate(names)}
    aliases |= _ALIASES | {"UNKNOWN": names[0], "": names[0]}

    def parse_name(text: str) -> str:
        if (name := aliases.get(text.upper(), text.upper())) not in names:
            raise ValueError(f"must be one of {', '.join(names)}, got '{text[:40]}'")
        return name

    return AfterValidator(parse_name)


_Sex = Annotated[str, _build_enumeration_validator(_SEXES)]
_Status = Annotated[str, _build_enumeration_validator(_STATUSES)]


class _Message(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        """In protobuf's JSON, null stands for a field's default."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


class _Identified(_Message):
    id: str


class _Feature(_Message):
    type: _Identified
    excluded: bool = Field(False, validation_alias=AliasChoices("excluded", "negated"))


class _Person(_Message):
    individual_id: str
    paternal_id: str = "0"
    maternal_id: str = "0"
    sex: _Sex = _SEXES[0]
    affected_status: _Status = _STATUSES[0]

    def format_ped_line(self) -> str:
        sex = self.sex.removesuffix("_SEX")
        parents = (self.paternal_id or "0", self.maternal_id or "0")
        return "\t".join(("family", self.individual_id, *parents, sex, self.affected_status))


class _Pedigree(_Message):
    persons: list[_Person] = []


class _Subject(_Identified):
    sex: _Sex = _SEXES[0]


class _Phenopacket(_Message):
    subject: _Subject | None = None
    phenotypic_features: list[_Feature] = []


class _Document(_Phenopacket):
    proband: _Phenopacket | None = None
    pedigree: _Pedigree | None = None


@dataclass(frozen=True)
class PatientDescription:
    terms: list[str]
    """The ids of the observed phenotypes. Excluded ones are omitted."""
    subject: str | None
    sex: str | None
    ped_text: str | None


def parse_phenopacket(text: str, name: str = "The phenopacket") -> PatientDescription:
    """Return the proband's phenotypes and pedigree. `name` identifies `text` in messages."""
    content = _load_document(text, name)
    if not isinstance(content, dict):
        raise InputError(f"{name} is not a phenopacket or a family: it must be one object.")
    try:
        document = _Document.model_validate(content)
    except ValidationError as error:
        detail = error.errors()[0]
        problem = str(detail.get("ctx", {}).get("error") or detail["msg"].lower())
        problem = "must be an object" if detail["type"] == "model_type" else problem
        location = ".".join(map(str, detail["loc"]))
        raise InputError(f"{name} is not a valid phenopacket: {location}: {problem}.") from None
    patient = document.proband or document
    terms = [feature.type.id for feature in patient.phenotypic_features if not feature.excluded]
    if not terms:
        raise InputError(
            f"{name} has no observed phenotype. Give one phenopacket or family whose "
            "patient has phenotypicFeatures that are not excluded."
        )
    persons = document.pedigree.persons if document.pedigree else []
    ped_text = "\n".join(person.format_ped_line() for person in persons)
    subject = patient.subject or _Subject(id="")
    sex = subject.sex.lower() if subject.sex in ("FEMALE", "MALE") else None
    return PatientDescription(terms, subject.id or None, sex, ped_text or None)


def _load_document(text: str, name: str) -> Any:
    class Loader(yaml.SafeLoader):
        """Leaves numbers and dates as text: YAML reads the sample ID 010 as 8."""

    for tag in ("int", "float", "timestamp"):
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: node.value)
    try:
        return json.loads(text) if text.lstrip().startswith("{") else yaml.load(text, Loader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:200]
        raise InputError(f"{name} is not valid JSON or YAML: {problem}") from None
