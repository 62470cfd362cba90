"""The registry of built-in and user-defined entity models."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, cast

from pydantic import Field, create_model

from varweigh.errors import ConfigError, format_suggestion
from varweigh.schema.entities import (
    BUILTIN_REFERENCES,
    ENTITIES,
    FAMILY_ENTITIES,
    INPUT_ENTITIES,
    REFERENCES,
    GeneObservation,
    Observation,
    Record,
    VariantObservation,
)
from varweigh.schema.validation import StrictModel

_FIELD_TYPES = {"text": str, "integer": int, "number": float, "flag": bool}
_YIELDING_GROUPS = (
    frozenset({"StudyStatistic"}),
    frozenset({"Colocalization", "Proximity"}),
    FAMILY_ENTITIES,
    frozenset(
        {
            *("Disease", "Phenotype", "GeneDisease", "DiseasePhenotype"),
            *("DiseaseMatch", "PhenotypeMatch", "Candidate"),
        }
    ),
)
"""The built-in entities whose names release 0.1 let users declare, grouped by dependency.

A declared entity takes precedence, and disables every built-in entity of its group.
"""


class EntityDefinition(StrictModel):
    """The configuration of a user-defined observation entity."""

    about: Literal["variant", "gene"] = "variant"
    fields: dict[str, Literal["text", "integer", "number", "flag"]] = Field(min_length=1)


class EntityRegistry(Mapping[str, type[Record]]):
    """Entity models by name."""

    def __init__(self, declared: Mapping[str, EntityDefinition] | None = None) -> None:
        self.declared = dict(declared or {})
        self._conflicts = {
            name: min(group & self.declared.keys())
            for group in _YIELDING_GROUPS
            if group & self.declared.keys()
            for name in group
        }
        """The declared name that disables each built-in entity."""
        self.input_entities = INPUT_ENTITIES.difference(self._conflicts)
        self._models = {name: ENTITIES[name] for name in ENTITIES if self.has_builtin(name)} | {
            name: _create_entity_model(name, definition)
            for name, definition in self.declared.items()
        }

    def __getitem__(self, name: str) -> type[Record]:
        return self._models[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __reduce__(self) -> tuple[Any, ...]:
        # User-defined models are created at run time, so a worker process must rebuild them.
        return EntityRegistry, (self.declared,)

    def require(self, name: str) -> type[Record]:
        """Return the model of entity `name`, or raise `ConfigError`."""
        if name not in self:
            self.require_builtin(name, "A source or query")
            raise ConfigError(f"There is no entity '{name}'. {format_suggestion(name, self)}")
        return self[name]

    def has_builtin(self, name: str) -> bool:
        """Return whether `name` is a built-in entity that no declared entity disables."""
        return name in ENTITIES and name not in self._conflicts

    def format_conflict(self, name: str, feature: str) -> str | None:
        """Return why `feature` cannot use the built-in entity `name`, or None if it can."""
        if not (declared_name := self._conflicts.get(name)):
            return None
        return (
            f"{feature} needs the built-in entity {name}, which [entities.{declared_name}] "
            f"disables. Rename {declared_name} in the configuration and in your rules."
        )

    def require_builtin(self, name: str, feature: str) -> None:
        """Raise `ConfigError` if a declared entity disables the built-in entity `name`."""
        if conflict := self.format_conflict(name, feature):
            raise ConfigError(conflict)

    def get_subject_field(self, name: str) -> str | None:
        """Return 'variant' or 'gene' if entity `name` is an observation, otherwise None."""
        model = self[name]
        return model.subject if issubclass(model, Observation) else None


def _create_entity_model(name: str, definition: EntityDefinition) -> type[Record]:
    base = VariantObservation if definition.about == "variant" else GeneObservation
    is_taken = name in ENTITIES and not any(name in group for group in _YIELDING_GROUPS)
    if is_taken or not (name.isascii() and name.isalnum() and name[0].isupper()):
        raise ConfigError(f"Cannot declare '{name}': use a new CamelCase name, such as 'Screen'.")
    for field in definition.fields:
        is_reserved = field in base.model_fields or hasattr(base, field) or field == "key"
        if is_reserved or not (field.isascii() and field.isidentifier() and field[0].islower()):
            raise ConfigError(f"{name} cannot have a field '{field}': use another lower-case name.")
    fields: dict[str, Any] = {
        field: (_FIELD_TYPES[field_type] | None, None)
        for field, field_type in definition.fields.items()
    }
    model = cast(type[Record], create_model(name, __base__=base, **fields))
    model.identity = (base.subject, *definition.fields)
    return model


def get_reference_fields(model: type[Record]) -> dict[str, str]:
    """Map each foreign key field of `model` to the entity that it references."""
    is_builtin = ENTITIES.get(model.__name__) is model
    references = REFERENCES | (BUILTIN_REFERENCES if is_builtin else {})
    return {field: entity for field, entity in references.items() if field in model.model_fields}
