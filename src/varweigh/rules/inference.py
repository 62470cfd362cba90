"""Selects a rule engine and runs a rule set on a result graph."""

from collections.abc import Iterator
from contextlib import contextmanager

from varweigh.errors import ConfigError, format_suggestion
from varweigh.rules.compiler.program import RuleSet
from varweigh.rules.engine.fixpoint import ForwardChainer
from varweigh.rules.engine.matching import Matcher
from varweigh.rules.engine.tables import MAX_ROWS, WorkLimit
from varweigh.schema.derivation import Derivation
from varweigh.schema.graph import Graph

ENGINES = ("polars", "durable")


def derive(
    rule_set: RuleSet, graph: Graph, engine: str = "polars", *, max_rows: int = MAX_ROWS
) -> Derivation:
    """Return the facts, findings and undecided firings that `rule_set` derives from `graph`.

    `engine` is one of `ENGINES`. Matching and joining more than `max_rows` rows raises
    `LimitError`.
    """
    chainer = ForwardChainer(rule_set, graph, WorkLimit(max_rows))
    with _open_matcher(engine, chainer) as matcher:
        for stratum in rule_set.strata:
            chainer.add_firings(stratum, matcher.match_stratum(stratum))
    return chainer.build_derivation()


@contextmanager
def _open_matcher(engine: str, chainer: ForwardChainer) -> Iterator[Matcher]:
    arguments = chainer.rule_set, chainer.tables, chainer.proofs, chainer.work_limit
    if engine == "polars":
        yield Matcher(*arguments)
    elif engine == "durable":
        from varweigh.rules.durable.matcher import DurableMatcher, start_worker

        with start_worker() as pipes:
            yield DurableMatcher(pipes, *arguments)
    else:
        raise ConfigError(f"Unknown rule engine '{engine}'. {format_suggestion(engine, ENGINES)}")
