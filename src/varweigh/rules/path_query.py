"""Parses path queries: inputs, then a sequence of entities with optional conditions.

rs12628193 -> Linkage with r2 >= 0.8 -> Variant -> Qtl from gtex with tissue = liver -> Gene
"""

import re
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from varweigh.errors import LimitError, RuleError, format_suggestion
from varweigh.rules.engine.conditions import parse_condition
from varweigh.rules.language.grammar import (
    MAX_LENGTH,
    STRING,
    is_number,
    normalize_typography,
    parse,
    unquote,
)
from varweigh.schema.added_fields import ADDED_ENTITY_FIELDS
from varweigh.schema.entity_registry import EntityRegistry, get_reference_fields
from varweigh.schema.frames import get_allowed_values, get_frame_schema

MAX_STEPS = 16
MAX_DEPTH = 8

_STEP_PATTERN = re.compile(
    r"(?:\*\s*(?P<depth>\d{1,9})|(?P<entity>\w+))"
    r"(?:\s+from\s+(?P<sources>[\w.-]+(?:\s*,\s*[\w.-]+)*))?"
    r"(?:\s+with\b(?P<condition>.*))?",
    re.IGNORECASE | re.DOTALL,
)
# Commas separate inputs, except thousands separators in a position.
_INPUT_PATTERN = re.compile(rf"{STRING}|(?:[^\s,]|(?<=\d),(?=\d{{3}}))+")
_EXAMPLE = "as in: rs12628193 -> Qtl with tissue = liver -> Gene"


@dataclass(frozen=True)
class Step:
    text: str
    entity: str | None
    """None for `*N`, which includes every record within `depth` joins."""
    depth: int = 0
    sources: tuple[str, ...] = ()
    condition: pl.Expr | None = None
    min_r2: float | None = None
    """The lower bound on r2 in a Linkage condition, which is passed to the sources."""


@dataclass(frozen=True)
class PathQuery:
    inputs: tuple[str, ...]
    steps: tuple[Step, ...]


def parse_path(text: str, catalogue: EntityRegistry) -> PathQuery:
    """Parse the query `text`, validating every entity, field and join against `catalogue`."""
    if len(text) > MAX_LENGTH:
        raise LimitError(f"The query exceeds {MAX_LENGTH:,} characters. Put its inputs in a file.")
    inputs_text, *step_texts = _split_steps(normalize_typography(text))
    inputs = tuple(
        unquote(w) if re.fullmatch(STRING, w) else w for w in _INPUT_PATTERN.findall(inputs_text)
    )
    if not (inputs and step_texts):
        raise RuleError(f"A query is a variant, region or gene and then steps, {_EXAMPLE}")
    if len(step_texts) > MAX_STEPS:
        raise LimitError(f"A query may have {MAX_STEPS} steps; this one has {len(step_texts)}.")
    steps = tuple(_parse_step(step_text, catalogue) for step_text in step_texts)
    if sum(step.depth for step in steps) > MAX_DEPTH:
        raise LimitError(f"A query may expand to a depth of {MAX_DEPTH} in all.")
    for previous, step in pairwise(steps):
        if previous.entity and step.entity:
            _check_join(previous.entity, step.entity, catalogue)
    return PathQuery(inputs, steps)


def list_successors(entity: str, catalogue: EntityRegistry) -> list[str]:
    """Return the entities that an observation references, or the observations of a subject."""
    if catalogue.get_subject_field(entity):
        return list(dict.fromkeys(get_reference_fields(catalogue[entity]).values()))
    return [name for name in catalogue if catalogue.get_subject_field(name) == entity.lower()]


def _split_steps(text: str) -> list[str]:
    arrows = [match for match in re.finditer(rf"{STRING}|(->|→)", text) if match[1]]
    starts, ends = [0, *(a.end() for a in arrows)], [*(a.start() for a in arrows), len(text)]
    return [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]


def _parse_step(text: str, catalogue: EntityRegistry) -> Step:
    match = _STEP_PATTERN.fullmatch(text)
    if not match:
        raise RuleError(
            f"Cannot read the step '{text[:200]}'. Write ENTITY [from SOURCE] [with CONDITION], "
            f"or *DEPTH [from SOURCE], {_EXAMPLE}"
        )
    sources = tuple(re.findall(r"[\w.-]+", match["sources"] or ""))
    condition = match["condition"]
    if match["depth"]:
        if condition is not None:
            raise RuleError(f"'{text[:200]}' has no fields to test. Name an entity after it.")
        return Step(text, None, int(match["depth"]), sources)
    entity = {name.lower(): name for name in catalogue}.get(match["entity"].lower())
    if entity is None:
        word = match["entity"][:200]
        raise RuleError(f"Unknown entity '{word}'. {format_suggestion(word, catalogue)}")
    if condition is None:
        return Step(text, entity, 0, sources)
    model = catalogue[entity]
    allowed_values = {field: get_allowed_values(model, field) for field in model.model_fields}
    predicate = parse_condition(
        condition.strip(),
        get_frame_schema(model),
        choices=allowed_values,
        added_fields=ADDED_ENTITY_FIELDS.get(model.__name__, ()),
    )
    return Step(
        text,
        entity,
        0,
        sources,
        predicate,
        _extract_min_r2(condition) if entity == "Linkage" else None,
    )


def _extract_min_r2(condition: str) -> float | None:
    bounds = []
    for test in parse(condition).split_conjuncts():
        if test.kind in (">", ">=", "=", "<", "<="):
            low, high = test.children if "<" in test.kind else test.children[::-1]
            if high.text.lower() == "r2" and is_number(low.text):
                bounds.append(min(max(float(low.text), 0.0), 1.0))
    return max(bounds, default=None)


def _check_join(previous: str, entity: str, catalogue: EntityRegistry) -> None:
    successors = list_successors(previous, catalogue)
    if entity in successors:
        return
    if intermediates := [name for name in successors if entity in list_successors(name, catalogue)]:
        advice = f"Put one of these between them: {', '.join(intermediates)}."
    else:
        advice = (
            f"It leads to: {', '.join(successors)}." if successors else "Nothing can follow it."
        )
    raise RuleError(f"{previous} does not lead to {entity}. {advice}")
