"""A matcher that delegates matching and chaining to durable-rules.

The library runs in a subprocess because its C core has global state and can crash. It computes only
the firings: proofs and completeness are shared with the polars engine.
"""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import polars as pl

from varweigh.errors import VarweighError
from varweigh.rules.compiler.program import Premise, Rule, Stratum
from varweigh.rules.durable.extension import load_extension
from varweigh.rules.durable.interpreter import Row
from varweigh.rules.engine.conditions import DTYPES
from varweigh.rules.engine.matching import Firings, Matcher
from varweigh.rules.engine.proofs import NODE_LIST, build_sort_key
from varweigh.rules.language.expressions import iter_refs
from varweigh.schema.text_columns import decode_text

Pipes = tuple[IO[bytes], IO[bytes]]


class StratumTask(NamedTuple):
    stratum: Stratum
    tables: dict[str, list[Row]]
    incomplete_subjects: dict[str, dict[str, str]]
    first_node: int
    max_rows: int


@contextmanager
def start_worker() -> Iterator[Pipes]:
    """Start the worker process and yield its stdin and stdout pipes."""
    load_extension()  # reports a missing extra before the worker starts
    command = [sys.executable, "-P", "-m", "varweigh.rules.durable.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        try:
            yield process.stdin, process.stdout
        finally:
            process.kill()


class DurableMatcher(Matcher):
    def __init__(self, pipes: Pipes, *matcher_arguments: Any) -> None:
        super().__init__(*matcher_arguments)
        self.requests, self.replies = pipes

    def match_stratum(self, stratum: Stratum) -> Firings:
        premises = [(rule, premise) for rule in stratum.rules for premise in rule.premises]
        tables = {
            name: self._serialize_table(name, premises) for name in {p.table for _, p in premises}
        }
        incomplete_subjects = {
            premise.table: dict(
                self.get_incomplete_subjects(premise.table).sort("entity", descending=True).rows()
            )
            for _, premise in premises
            if not premise.is_positive
        }
        try:
            task = StratumTask(
                stratum, tables, incomplete_subjects, self.proofs.size, self.work_limit.max_rows
            )
            pickle.dump(task, self.requests)
            self.requests.flush()
            reply = pickle.load(self.replies)
        except EOFError, BrokenPipeError:
            raise VarweighError(
                "durable-rules stopped unexpectedly. Use --engine polars."
            ) from None
        if isinstance(reply, VarweighError):
            raise reply
        return [
            (rule, pl.DataFrame(reply[rule.name], _build_firing_schema(rule)))
            for rule in stratum.rules
            if rule.name in reply
        ]

    def _serialize_table(self, table: str, premises: list[tuple[Rule, Premise]]) -> list[Row]:
        fields = {"node"}
        for rule, premise in premises:
            if premise.table == table:
                refs = (*rule.iter_input_refs(), *iter_refs(*premise.local_conditions))
                fields |= {premise.key, *(ref.name for ref in refs if ref.step == premise.step)}
        frame, node = self.tables[table].frame, pl.col("node")
        order = build_sort_key(
            self.proofs.get_reliability(node), self.proofs.get_content_hash(table, node)
        )
        return decode_text(frame.select(*sorted(fields), _order=order)).fill_nan(None).to_dicts()


def _build_firing_schema(rule: Rule) -> pl.Schema:
    schema = pl.Schema({"subject": pl.String, "node": pl.Int64, "incomplete_entity": pl.String})
    for premise in rule.premises:
        schema[f"{premise.step}.node"] = NODE_LIST if premise.aggregate else pl.Int64()
    for name, value in rule.arguments.items():
        schema[f".{name}"] = DTYPES[value.kind]
    schema["value"] = pl.Float64()
    return schema
