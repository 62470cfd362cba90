"""Check the sources: probe each web service with a well-known variant, and read each file."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from varweigh.errors import ConfigError, SourceError, VarweighError, format_suggestion
from varweigh.mediator.core import Mediator
from varweigh.mediator.inputs.loading import Inputs
from varweigh.mediator.retrieval.outcomes import IS_UNANSWERED
from varweigh.mediator.retrieval.planner import DESCRIPTIVE_ENTITIES
from varweigh.schema.entities import Assembly
from varweigh.schema.frames import (
    gives_other_than,
)
from varweigh.schema.provenance import UNANSWERED_OUTCOMES
from varweigh.wrappers.check_report import CheckableSource, FileReport
from varweigh.wrappers.source import Offer, Request, Source
from varweigh.wrappers.validation import ValidatedReply, build_key_frame, query_and_validate

# The APOE e2 allele: a common missense variant with ClinVar, GWAS and literature records.
_RSID = "rs7412"
_POSITIONS: dict[Assembly, int] = {"GRCh38": 44_908_822, "GRCh37": 45_412_079}
_GENE = {"key": "APOE", "ensembl_id": "ENSG00000130203", "entrez_id": "348", "uniprot_id": "P02649"}


@dataclass
class SourceCheck:
    source: str
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


async def check_sources(
    mediator: Mediator, name: str | None, inputs: Inputs = ()
) -> list[SourceCheck]:
    """Check the source `name`, or every source if None. With `inputs`, also report match rates.

    `mediator` should have `refresh=True`, so that cached responses do not hide failures.
    """
    plugin_checks = [
        SourceCheck("plug-in", errors=[error]) for error in mediator.get_source_set().load_errors
    ]
    sources = mediator.sources
    if name is not None and name not in sources:
        if name in mediator.config.sources and plugin_checks:
            return plugin_checks
        raise ConfigError(f"There is no source '{name}' in use. {format_suggestion(name, sources)}")
    selected_sources = [source for source in sources.values() if name in (None, source.name)]
    checks = await asyncio.gather(
        *(_check_source(source, probe=not inputs) for source in selected_sources)
    )
    await mediator.get_source_set().close()
    if inputs:
        await _add_match_rates(mediator, inputs, selected_sources, checks)
    return [*checks, *(plugin_checks if name is None else ())]


def check_catalogue(mirror: str | None = None) -> list[SourceCheck]:
    """Check that each address in the catalogue of data sets responds, on `mirror` if it is set."""
    from varweigh.network.download import Downloader
    from varweigh.reference_data.addresses import check_addresses
    from varweigh.reference_data.catalogue import load_catalogue
    from varweigh.reference_data.store import get_data_directory

    with Downloader() as downloader:
        return [
            SourceCheck(f"catalogue {name}", *check_addresses(dataset, downloader, mirror))
            for name, dataset in load_catalogue(get_data_directory()).datasets.items()
            if dataset.files
        ]


async def _check_source(source: Source[Any], probe: bool) -> SourceCheck:
    check = SourceCheck(source.name)
    try:
        if isinstance(source, CheckableSource):
            _describe_file(await asyncio.to_thread(source.check), check)
        elif source.has_request_cost and probe:
            for offer in source.offers():
                await _probe_offer(source, offer, check)
        elif probe:
            check.notes.append("opened; pass inputs to measure the match rate")
    except VarweighError as error:
        check.errors.append(str(error))
    except Exception as error:  # a plug-in may raise anything, and the check must report it
        check.errors.append(f"raised {error!r}")
    return check


def _describe_file(report: FileReport, check: SourceCheck) -> None:
    if not report.is_complete:
        check.notes += report.notes
        return
    records = _format_counts(report.record_counts) or "no records"
    check.notes.append(f"{report.row_count:,} rows read: {records}")
    check.notes.append(f"{report.duplicate_count:,} duplicates")
    if report.ref_mismatch_count is not None:
        line = f"{report.ref_mismatch_count:,} REF mismatches"
        (check.errors if report.ref_mismatch_count else check.notes).append(line)
    check.notes += report.notes
    if report.sample_keys:
        check.notes.append(f"sample keys: {', '.join(report.sample_keys[:3])}")
    if not any(report.record_counts.values()):
        check.errors.append("the file yields no records")


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {entity}" for entity, count in sorted(counts.items()) if count)


def _get_probe_key(offer: Offer, assembly: Assembly) -> str | Mapping[str, str]:
    pos = _POSITIONS[assembly]
    keys: dict[str, str | Mapping[str, str]] = {
        "allele": {"key": f"19:{pos}:C:T", "rsid": _RSID},
        "rsid": _RSID,
        "hgvs": "NM_000041.4:c.526C>T",
        "region": f"19:{pos}-{pos}",
        "gene": _GENE,
    }
    return keys[offer.takes]


async def _probe_offer(source: Source[Any], offer: Offer, check: SourceCheck) -> None:
    preferred_assembly = source.settings.assembly or source.environment.assembly
    assembly = preferred_assembly if preferred_assembly in offer.assemblies else offer.assemblies[0]
    example = getattr(source, "examples", {}).get(offer.name)
    keys = build_key_frame(offer.takes, [example or _get_probe_key(offer, assembly)])
    reply = await query_and_validate(
        source, offer, Request(keys, assembly, frozenset(offer.gives), min_r2=0.3)
    )
    key = keys["key"][0]
    prefix = f"{offer.name}, asked about {key}:"
    if errors := list(_iter_probe_errors(reply, key, None if example else assembly)):
        check.errors += [f"{prefix} {error}" for error in errors]
    elif counts := _format_counts({entity: len(rows) for entity, rows in reply.records.items()}):
        check.notes.append(f"{prefix} {counts}")
    else:
        reason = f" ({reply.reasons[key]})" if key in reply.reasons else ""
        check.errors.append(f"{prefix} no records{reason}; if that is expected, pass other inputs")


def _iter_probe_errors(reply: ValidatedReply, key: str, assembly: Assembly | None) -> Iterator[str]:
    yield from reply.violations
    if key not in reply.outcomes:
        return
    if reply.outcomes[key] in UNANSWERED_OUTCOMES or key in reply.stale:
        yield reply.reasons.get(key, "failed")
    positions = reply.values("Variant", "pos", rsid=_RSID)
    if assembly and positions - {_POSITIONS[assembly]}:
        yield f"{_RSID} is at {min(positions)}, expected {_POSITIONS[assembly]} on {assembly}"


async def _add_match_rates(
    mediator: Mediator,
    inputs: Inputs,
    sources: Sequence[Source[Any]],
    checks: Sequence[SourceCheck],
) -> None:
    entities = {entity for source in sources for offer in source.offers() for entity in offer.gives}
    if entities - DESCRIPTIVE_ENTITIES != {"Linkage"}:
        entities.discard("Linkage")  # a request for each allele, and many more for its proxies
    has_gene_entity = any(
        mediator.catalogue.get_subject_field(entity) == "gene" for entity in entities
    )
    # Consequences map the input alleles to the gene keys of such a source.
    requested_entities = entities | {"Variant"} | ({"Consequence"} if has_gene_entity else set())
    try:
        lookups = (await mediator.retrieve_graph(inputs, requested_entities)).graph.lookups
    except SourceError as error:
        for check in checks:
            check.errors.append(str(error))
        return
    for check in checks:
        _add_match_rate(lookups.filter(source=check.source), check)


def _add_match_rate(lookups: pl.DataFrame, check: SourceCheck) -> None:
    # A stale cached response does not show that the service works now.
    outcome = pl.when("stale").then(pl.lit("failed")).otherwise("outcome")
    lookups = lookups.with_columns(outcome=outcome)
    observations = lookups.filter(gives_other_than(DESCRIPTIVE_ENTITIES))
    lookups = observations if observations.height else lookups
    key_count, match_count = (
        lookups["key"].n_unique(),
        lookups.filter(outcome="answered")["key"].n_unique(),
    )
    if not key_count:
        check.errors.append("no input resolved to a key type that the source accepts")
        return
    rate = f"{match_count:,} of {key_count:,} keys matched ({match_count / key_count:.0%})"
    if match_count or lookups.select(IS_UNANSWERED.all()).item():
        check.notes.append(rate)
    else:
        advice = "check its assembly, columns and key format"
        check.errors.append(f"{rate}, such as {lookups['key'][0]}: {advice}")
    unmatched_lookups = lookups.filter(pl.col("outcome") != "answered").drop_nulls("reason")
    outcome_counts = (
        unmatched_lookups.group_by("outcome")
        .agg(pl.n_unique("key"), pl.min("reason"))
        .sort("outcome")
    )
    for outcome, count, reason in outcome_counts.iter_rows():
        lines = check.errors if outcome in UNANSWERED_OUTCOMES else check.notes
        lines.append(f"{count:,} {outcome.replace('_', ' ')}: {reason}")
