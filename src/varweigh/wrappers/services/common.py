"""Key restrictions, identifiers and request helpers that several service wrappers share."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import polars as pl

from varweigh.errors import SourceError
from varweigh.network.response import find_error_message
from varweigh.schema.identifiers import CHROMOSOMES, is_rsid
from varweigh.wrappers.runtime.web import Batch, Busy, HttpResponse, WebSettings, WebSource
from varweigh.wrappers.source import Environment, Offer, Remark, Reply, Request

Row = dict[str, Any]

EBI_TERMS = "EMBL-EBI terms of use"

ON_CHROMOSOME = pl.col("chrom").is_in(CHROMOSOMES), "it holds no scaffolds or patches"
HAS_RSID = is_rsid(pl.col("rsid")), "the allele has no rsID"


class JsonService[SettingsT: WebSettings](WebSource[SettingsT]):
    """A service for which a null body, or an error with HTTP 200, is a transient failure."""

    def inspect(self, page: HttpResponse) -> None:
        if page.status != 200 or page.format != "json":
            return
        if page.data is None:
            raise Busy("returned null in place of a response")
        if message := find_error_message(page.data):
            raise Busy(f"reported: {message}")


def require_list(page: HttpResponse) -> list[Row]:
    """Return the JSON array in `page`. Any other value is a failure, not an empty result."""
    if not isinstance(page.data, list):
        raise SourceError(f"returned no list of records ({page.format_excerpt()})")
    return page.data


def build_rate_limit_error(page: HttpResponse, window_seconds: float) -> Busy:
    """Return an error that pauses requests for Retry-After, or else for `window_seconds`."""
    return Busy(
        "reports that its rate limit is exceeded", page.parse_retry_after() or window_seconds
    )


def get_grch38_requirements(environment: Environment) -> tuple[Row, list[tuple[pl.Expr, str]]]:
    """Return the offer options and key conditions for a GRCh38 service that also accepts rsIDs.

    GRCh37 alleles are lifted if a chain is configured, and otherwise queried by rsID.
    """
    if environment.lifts_to_grch38:
        return {"assemblies": ("GRCh38",)}, [ON_CHROMOSOME]
    if environment.assembly == "GRCh38":
        return {}, [ON_CHROMOSOME]
    return {"needs": ("Variant",)}, [ON_CHROMOSOME, HAS_RSID]


def match_grch38_id(batch: Batch, allele: Row, grch38_ids: Iterable[str]) -> str | None:
    """Return the one of `grch38_ids`, such as 'chr1_100_A_G_b38', that is the GRCh37 `allele`.

    If the assemblies differ in REF or strand, the key is marked not covered, because the sign of
    an effect would be unreliable.
    """
    fields_by_id = {
        variant_id: variant_id.removeprefix("chr").split("_") for variant_id in grch38_ids
    }
    ids_by_alt = {
        fields[3]: variant_id
        for variant_id, fields in fields_by_id.items()
        if (fields[0], *fields[2:3]) == (allele["chrom"], allele["ref"])
    }
    if fields_by_id and not ids_by_alt:
        batch.remark(allele["key"], "not_covered", "it lists the rsID on GRCh38 with another REF")
    return ids_by_alt.get(allele["alt"])


def restrict_keys(offer: Offer, *conditions: tuple[pl.Expr, str]) -> Offer:
    """Return `offer` restricted to keys that meet each (predicate, reason) in `conditions`.

    The other keys are not sent, and are marked not covered with the reason.
    """

    async def fetch_allowed_keys(request: Request) -> Reply:
        keys, remarks = request.keys, []
        for condition, reason in conditions:
            is_allowed = condition.fill_null(False)
            remarks += [
                Remark(key, "not_covered", reason) for key in keys.filter(~is_allowed)["key"]
            ]
            keys = keys.filter(is_allowed)
        request.report_progress(len(remarks))
        reply = await cast(Awaitable[Reply], offer.ask(replace(request, keys=keys)))
        return Reply(reply.records, [*cast(Sequence[Remark], reply.remarks), *remarks])

    return replace(offer, ask=fetch_allowed_keys)


def parse_number(value: Any) -> float | None:
    """Return `value` as a finite float, or None for a placeholder such as 'NR', '-' or 'NaN'."""
    try:
        parsed = float(value)
    except TypeError, ValueError:
        return None
    return parsed if math.isfinite(parsed) else None


def group_rows(rows: Iterable[Row], *fields: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[field] for field in fields)].append(row)
    return list(groups.values())


def format_origins(**identifiers: object) -> list[str]:
    """Return origins such as ['pmid:1', 'study:GCST1'], omitting empty `identifiers`."""
    return [f"{kind}:{identifier}" for kind, identifier in identifiers.items() if identifier]


def to_ucsc_contig(chrom: str) -> str:
    return "chrM" if chrom == "MT" else f"chr{chrom}"


def get_ensembl_id(gene: Row) -> str | None:
    """Return the unversioned Ensembl accession of a gene key's row, if it has one."""
    name: str = gene.get("ensembl_id") or gene["key"]
    return name.partition(".")[0] if name.startswith("ENSG") else None


def build_graphql_request(field: str, keys: list[str], extra_fields: str = "") -> Row:
    """Return a request body that selects `field` for each key, under the aliases k0, k1, ...

    `$key` in `field` becomes a variable, so that no key is interpolated into the query text.
    """
    variables = {f"k{index}": key for index, key in enumerate(keys)}
    declarations = ", ".join(f"${name}: String!" for name in variables)
    fields = " ".join(f"{name}: {field.replace('$key', f'${name}')}" for name in variables)
    query = f"query({declarations}) {{ {fields} {extra_fields} }}"
    return {"query": " ".join(query.split()), "variables": variables}
