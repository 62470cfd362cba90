"""Conditions as polars expressions. Missing values follow three-valued logic, as in SQL."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import polars as pl

from varweigh.errors import RuleError
from varweigh.rules.language.expressions import (
    BINARY_OPERATORS,
    Const,
    Expression,
    Op,
    Ref,
    Scope,
    get_constants,
    get_kind,
)
from varweigh.rules.language.grammar import RuleSyntaxError, normalize_typography, parse
from varweigh.schema.added_fields import ADDED_TEXT_COLUMNS
from varweigh.schema.gene_ids import strip_qualifiers

DTYPES: dict[str, pl.DataType] = {
    "number": pl.Float64(),
    "text": pl.String(),
    "flag": pl.Boolean(),
    "list": pl.List(pl.String),
}


def parse_condition(
    text: str,
    schema: Mapping[str, pl.DataType],
    *,
    choices: Mapping[str, Sequence[str]] | None = None,
    added_fields: Collection[str] = ADDED_TEXT_COLUMNS,
) -> pl.Expr:
    """Compile the condition `text` to a Boolean expression on frames with `schema`.

    `choices` maps a column to its allowed values. A name in `added_fields` is text where it is a
    value. The result's `meta.root_names()` lists the referenced columns. An invalid condition
    raises `RuleError`.
    """
    fields = {
        name: Ref(
            name,
            get_kind(dtype),
            choices=tuple((choices or {}).get(name, ())),
            is_added=name in added_fields,
        )
        for name, dtype in schema.items()
    }
    try:
        condition = Scope(fields).resolve_condition(parse(normalize_typography(text)))
    except RuleSyntaxError as error:
        raise RuleError(f"In the condition '{text[:200]}': {error}") from None
    return ExpressionCompiler().compile(condition)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "and": pl.all_horizontal,
    "or": pl.any_horizontal,
    "not": operator.invert,
    "missing": pl.Expr.is_null,
    **BINARY_OPERATORS,
    # Each operand appears once; otherwise the expression would double at each nesting level.
    "/": lambda a, b: a / b.replace(0.0, None),
    "abs": pl.Expr.abs,
    "log10": lambda a: a.clip(lower_bound=0.0).replace(0.0, None).log10(),
    "min": lambda a, b: pl.concat_arr(a, b).arr.agg(_mask_incomplete(pl.element().min())),
    "max": lambda a, b: pl.concat_arr(a, b).arr.agg(_mask_incomplete(pl.element().max())),
}


def _mask_incomplete(extreme: pl.Expr) -> pl.Expr:
    return pl.when(pl.element().null_count() == 0).then(extreme)


class ExpressionCompiler:
    """Compiles typed expressions to polars. Subclasses may optimize column access."""

    def compile_ref(self, ref: Ref) -> pl.Expr:
        return pl.col(ref.column)

    def compile_among(self, text: Expression, lowercase_values: list[Any]) -> pl.Expr:
        return strip_qualifiers(self.compile(text)).str.to_lowercase().is_in(lowercase_values)

    def compile(self, expression: Expression) -> pl.Expr:
        if isinstance(expression, Const):
            return pl.lit(expression.value, DTYPES[expression.kind])
        if isinstance(expression, Ref):
            column = self.compile_ref(expression).cast(DTYPES[expression.kind])
            # Polars orders NaN above every number, so treat it as missing.
            return column.fill_nan(None) if expression.kind == "number" else column
        if expression.name == "among":
            return self.compile_among(expression.operands[0], get_constants(expression))
        if expression.name == "in":
            return self.compile(expression.operands[0]).is_in(get_constants(expression))
        if expression.name == "contains":
            return self.compile_contains(expression)
        compiled: pl.Expr = _OPERATORS[expression.name](*map(self.compile, expression.operands))
        return compiled

    def compile_contains(self, op: Op) -> pl.Expr:
        container, item = map(self.compile, op.operands)
        item = item.str.to_lowercase()
        if op.operands[0].kind == "list":
            is_member = container.list.eval(pl.element().str.to_lowercase()).list.contains(item)
            return pl.when(item.is_not_null()).then(is_member)
        return container.str.to_lowercase().str.contains(item, literal=True)
