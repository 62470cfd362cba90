"""Validate a source's replies against the `Source` contract, for `sources check` and tests."""

import asyncio
import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import polars as pl
from pydantic import ValidationError

from varweigh.schema.entities import GENE_ACCESSIONS, VariantObservation
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.provenance import UNANSWERED_OUTCOMES, KeyKind, Outcome
from varweigh.wrappers.source import Offer, Remark, Reply, Request, Source

Record = dict[str, Any]

_OPTIONAL_KEY_COLUMNS = {"allele": ("rsid",), "gene": GENE_ACCESSIONS}


@dataclass(frozen=True)
class ValidatedReply:
    """A reply as plain dicts, with its contract violations. `reply[entity]` lists records."""

    records: Mapping[str, list[Record]]
    outcomes: Mapping[str, Outcome]
    """The outcome of every requested key."""
    reasons: Mapping[str, str]
    stale: frozenset[str]
    violations: list[str]

    def __getitem__(self, entity: str) -> list[Record]:
        return self.records.get(entity, [])

    def values(self, entity: str, *fields: str, **filters: Any) -> set[Any]:
        """Return the distinct values (or tuples) of `fields` in records matching `filters`."""
        matches = [r for r in self[entity] if all(r.get(k) == v for k, v in filters.items())]
        rows = {tuple(record.get(name) for name in fields) for record in matches}
        return {row[0] for row in rows} if len(fields) == 1 else rows


def build_key_frame(kind: KeyKind, keys: Iterable[str | Mapping[str, Any]]) -> pl.DataFrame:
    """Build `Request.keys` from key strings, or from dicts with `key` and optional columns."""
    rows = [{"key": key} if isinstance(key, str) else key for key in keys]
    frame = pl.DataFrame(
        rows, dict.fromkeys(("key", *_OPTIONAL_KEY_COLUMNS.get(kind, ())), pl.String)
    )
    if kind == "allele":
        return frame.with_columns(parse_allele_id(pl.col("key")))
    if kind == "region":
        span = pl.col("key").str.extract_groups(r"^(?<chrom>.+):(?<start>\d+)-(?<end>\d+)$")
        return frame.with_columns(span.struct.unnest()).cast({"start": pl.Int64, "end": pl.Int64})
    return frame


async def query_and_validate(source: Source[Any], offer: Offer, request: Request) -> ValidatedReply:
    """Run `request` on `offer`, and validate the reply's records and remarks."""
    reply: Any = await asyncio.to_thread(offer.ask, request)
    if inspect.isawaitable(reply):
        reply = await reply
    if not isinstance(reply, Reply):
        return ValidatedReply(
            {}, {}, {}, frozenset(), [f"the offer returned {type(reply).__name__}, not a Reply"]
        )
    records = {name: _to_records(entity_records) for name, entity_records in reply.records.items()}
    remarks = _list_remarks(reply)
    keys = request.keys["key"].to_list()
    answered_keys = {record.get("key") for rows in records.values() for record in rows}
    outcomes: dict[str, Outcome] = {
        key: "answered" if key in answered_keys else "nothing_there" for key in keys
    }
    violations = [
        *_find_record_violations(records, offer, set(keys), source.environment.catalogue),
        *_find_remark_violations(remarks, set(keys)),
    ]
    return ValidatedReply(
        records,
        outcomes | {remark.key: remark.outcome for remark in remarks},
        {remark.key: remark.reason for remark in remarks if remark.reason},
        frozenset(remark.key for remark in remarks if remark.stale),
        list(dict.fromkeys(violations)),
    )


def _to_records(records: pl.DataFrame | Iterable[Mapping[str, Any]]) -> list[Record]:
    rows = records.to_dicts() if isinstance(records, pl.DataFrame) else records
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def _list_remarks(reply: Reply) -> list[Remark]:
    if isinstance(reply.remarks, pl.DataFrame):
        return [Remark(**row) for row in reply.remarks.to_dicts()]
    return list(reply.remarks)


def _find_record_violations(
    records: Mapping[str, list[Record]], offer: Offer, keys: set[str], catalogue: EntityRegistry
) -> Iterator[str]:
    for entity, rows in records.items():
        if entity not in catalogue:
            yield f"unknown entity '{entity}'"
            continue
        if rows and catalogue.get_subject_field(entity) and entity not in offer.gives:
            yield f"{entity} is not listed in Offer.gives {offer.gives}"
        for record in rows:
            if record.get("key") not in keys:
                yield f"{entity}: a record's key is missing or was not requested"
            try:
                catalogue[entity].model_validate(
                    _add_placeholder_fields(entity, record, offer, catalogue)
                )
            except ValidationError as error:
                for detail in error.errors():
                    yield f"{entity}.{'.'.join(map(str, detail['loc']))}: {detail['msg']}"


def _add_placeholder_fields(
    entity: str, record: Record, offer: Offer, catalogue: EntityRegistry
) -> Record:
    """Return `record` with placeholders for the required fields that the mediator fills in."""
    fields = {name: value for name, value in record.items() if name != "key"}
    if entity == "Variant":
        return {"id": "", "assembly": "GRCh38"} | fields
    if issubclass(catalogue[entity], VariantObservation) and offer.takes in ("allele", "rsid"):
        fields.pop("alt", None)
        return {"variant": ""} | fields
    if catalogue.get_subject_field(entity) == "gene" and offer.takes == "gene":
        return {"gene": ""} | fields
    return fields


def _find_remark_violations(remarks: list[Remark], keys: set[str]) -> Iterator[str]:
    for remark in remarks:
        if remark.key not in keys:
            yield "a remark's key was not requested"
        if remark.outcome not in get_args(Outcome):
            yield f"unknown outcome '{remark.outcome}'"
        elif remark.outcome in UNANSWERED_OUTCOMES and not remark.reason:
            yield f"a remark with outcome '{remark.outcome}' has no reason"
