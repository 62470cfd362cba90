"""The record and fact tables that rules read, and the limit on the engine's work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from varweigh.errors import LimitError
from varweigh.rules.compiler.program import Rule
from varweigh.rules.engine.conditions import ExpressionCompiler
from varweigh.rules.language.expressions import Const, Expression, Op, Ref, get_constants
from varweigh.schema.encoding import EncodedText, encode_text
from varweigh.schema.gene_ids import strip_qualifier
from varweigh.schema.graph import Graph, drop_superseded
from varweigh.schema.text_columns import build_text

MAX_ROWS = 20_000_000
MAX_ROUNDS = 200

# The fixed overhead of one polars query, in row equivalents.
_QUERY_COST = 500
_SCAN_DISCOUNT = 50
_MAX_EQUALITY_TESTS = 12


class WorkLimit:
    """Counts work in rows, and raises `LimitError` when it exceeds `max_rows`."""

    def __init__(self, max_rows: int) -> None:
        self.max_rows = self.remaining_rows = max_rows

    def consume(self, rows: int, rule: Rule, queries: int = 1) -> None:
        self.remaining_rows -= rows * (1 + rule.ref_count // _SCAN_DISCOUNT) + queries * _QUERY_COST
        if self.remaining_rows < 0:
            raise LimitError(
                f"{rule.location}: with rule '{rule.name}', the rules match more than "
                f"{self.max_rows:,} rows. Narrow its premises, or conclude a fact from each one "
                "and join the facts."
            )

    def consume_scan(self, rows: int, rule: Rule) -> None:
        self.consume(rows // _SCAN_DISCOUNT, rule)

    @staticmethod
    def build_recursion_error(rule: Rule) -> LimitError:
        return LimitError(
            f"{rule.location}: rule '{rule.name}' has no fixpoint after {MAX_ROUNDS} rounds. "
            "If it increments a counter, add a bound, as in: and r.steps < 3"
        )


class RelationTable(ExpressionCompiler):
    """The records of one entity or the facts of one relation.

    Many rules test the same text columns, so each is dictionary-encoded once. Case-insensitive
    matching then operates on the distinct values instead of the rows.
    """

    def __init__(
        self, frame: pl.DataFrame, encode_column: Callable[[str], EncodedText] | None = None
    ) -> None:
        self.frame, self._schema = frame, frame.schema
        self._encode_column = encode_column or (lambda name: encode_text(frame[name]))
        self._lowercase_indexes: dict[str, dict[str, list[int]]] = {}
        self._codes: dict[str, pl.Series] = {}

    def compile_ref(self, ref: Ref) -> pl.Expr:
        return self.get_column(ref.name)

    def get_column(self, name: str, dtype: pl.DataType | None = None) -> pl.Expr:
        """Return the column `name`, as `dtype` if that is given. Text in parts is concatenated."""
        stored_type = self._schema[name]
        column = (
            build_text(name, stored_type) if isinstance(stored_type, pl.Struct) else pl.col(name)
        )
        return column if dtype is None or dtype == stored_type else column.cast(dtype)

    def compile_among(self, text: Expression, lowercase_values: list[Any]) -> pl.Expr:
        if not isinstance(text, Ref):
            return super().compile_among(text, lowercase_values)
        matching_codes = self._lookup_codes(text.name, lowercase_values)
        if not matching_codes:
            return pl.when(pl.col(text.name).is_not_null()).then(False)
        codes = pl.col(_get_code_column(text.name))
        if len(matching_codes) > _MAX_EQUALITY_TESTS:
            return codes.is_in(matching_codes)
        return pl.any_horizontal(codes == code for code in matching_codes)

    def compile_contains(self, op: Op) -> pl.Expr:
        match op.operands:
            case Ref(name, "text") as text, Const(str(substring)):
                return self.compile_among(
                    text, [v for v in self._get_lowercase_index(name) if substring.lower() in v]
                )
        return super().compile_contains(op)

    def _lookup_codes(self, name: str, lowercase_values: list[Any]) -> list[int]:
        index = self._get_lowercase_index(name)
        return [code for text in lowercase_values for code in index.get(text, ())]

    def _get_lowercase_index(self, name: str) -> dict[str, list[int]]:
        """Map each lowercase value of column `name` to the codes of its case variants."""
        if name not in self._lowercase_indexes:
            column = self._encode_column(name)
            null_code = column.values.len() - 1
            codes = pl.Series(column.codes.astype(np.min_scalar_type(null_code)))
            codes = codes.set(codes == null_code, None).alias(_get_code_column(name))
            self._codes[name] = codes
            index = self._lowercase_indexes[name] = {}
            for code, value in enumerate(column.values.head(null_code).to_list()):
                index.setdefault(strip_qualifier(value).lower(), []).append(code)
        return self._lowercase_indexes[name]

    def can_match(self, conditions: Iterable[Expression]) -> bool:
        """Return False if no row can satisfy `conditions`, which avoids a query for most rules."""
        return not self.frame.is_empty() and all(
            codes for _, codes in self._iter_equality_tests(conditions)
        )

    def scan(self, conditions: Sequence[Expression], names: Iterable[str]) -> pl.LazyFrame:
        """Return the rows that satisfy `conditions`, with at least the columns `names`."""
        tests = list(map(self.compile, conditions))
        names = {*names, *(name for test in tests for name in test.meta.root_names())}
        # Polars' planning time grows with the number of input columns.
        rows = self.frame[[name for name in names if name in self._schema]]
        rows = rows.hstack([codes for codes in self._codes.values() if codes.name in names])
        # One equality test usually excludes most rows, so the others need not read them.
        for name, codes in islice(self._iter_equality_tests(conditions), 1):
            if 0 < len(codes) <= _MAX_EQUALITY_TESTS:
                rows = rows.filter(reduce(or_, (self._codes[name] == code for code in codes)))
        return rows.lazy().filter(tests) if tests else rows.lazy()

    def _iter_equality_tests(
        self, conditions: Iterable[Expression]
    ) -> Iterator[tuple[str, list[int]]]:
        """Yield the column and the accepted codes of each condition that lists text values."""
        for test in conditions:
            if isinstance(test, Op) and test.name == "among" and isinstance(test.operands[0], Ref):
                name = test.operands[0].name
                yield name, self._lookup_codes(name, get_constants(test))


def _get_code_column(name: str) -> str:
    return f"codes of {name}"


class TableRegistry(dict[str, RelationTable]):
    """Tables by name. Entities are loaded lazily from the graph; the engine adds relations."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def __missing__(self, entity: str) -> RelationTable:
        frame = drop_superseded(records := self.graph.get_encoded(entity))
        is_unfiltered = 0 < frame.height == records.height
        encode_column = partial(self.graph.encoding.get_field, entity) if is_unfiltered else None
        self[entity] = RelationTable(frame, encode_column)
        return self[entity]


def collect(query: pl.LazyFrame) -> pl.DataFrame:
    return query.collect(engine="in-memory")
