"""gnomAD: allele frequencies, the scores that it serves beside them, and gene constraint."""

from collections.abc import Iterator, Sequence

import polars as pl

from varweigh.schema.identifiers import CHROMOSOMES
from varweigh.schema.provenance import About
from varweigh.wrappers.mapping.gnomad_scores import RESTRICTED_LICENCES, SCORE_METHODS
from varweigh.wrappers.runtime.web import (
    Batch,
    Busy,
    HttpResponse,
    Limits,
    Rejected,
    WebSettings,
)
from varweigh.wrappers.services.absences import UnlistedAllele, add_absences
from varweigh.wrappers.services.common import (
    JsonService,
    Row,
    build_graphql_request,
    build_rate_limit_error,
    get_ensembl_id,
    group_rows,
    parse_number,
    restrict_keys,
)
from varweigh.wrappers.source import Offer

_BATCH_SIZE = 25
"""The maximum query cost is 25, and a variant or a gene costs 1."""
_REQUESTS_PER_MINUTE = 10

_DATASETS = {"GRCh38": "gnomad_r4", "GRCh37": "gnomad_r2_1"}
_COUNTS = "{ ac an filters populations { id ac an } }"
_FIELDS = {
    "GRCh38": f"exome {_COUNTS} genome {_COUNTS} joint {_COUNTS} in_silico_predictors {{id value}}",
    "GRCh37": f"exome {_COUNTS} genome {_COUNTS}",
}
_GENE_FIELDS = "gene_id symbol gnomad_constraint { pli oe_lof_upper mis_z }"

_STUDIES = {"exome": "gnomAD exomes", "genome": "gnomAD genomes", "joint": "gnomAD joint"}
_POPULATIONS = {"afr", "ami", "amr", "asj", "eas", "fin", "mid", "nfe", "sas", "remaining"}
_METRICS = {"oe_lof_upper": "loeuf", "pli": "pli", "mis_z": "missense_z"}
_METHODS = {"cadd": "cadd"} | SCORE_METHODS

_NOT_FOUND_MESSAGES = ("Variant not found", "Gene not found")
_TRANSIENT_MESSAGES = ("Request timed out", "Service overloaded", "An unknown error occurred")
# Y between the pseudoautosomal regions, whose variants gnomAD reports on X.
_UNIQUE_Y = {"GRCh37": (2_649_521, 59_034_049), "GRCh38": (2_781_480, 56_887_902)}


class GnomadSettings(WebSettings):
    stand_in: bool = True
    """Query only the alleles for which Ensembl fails, since 250 alleles take a minute."""


class Gnomad(JsonService[GnomadSettings]):
    settings_model = GnomadSettings
    url = "https://gnomad.broadinstitute.org/api"
    limits = Limits(rate=_REQUESTS_PER_MINUTE / 60, connections=1, timeout=60, retries=2, latency=2)
    revision = 2
    description = About(
        title="gnomAD",
        licence="CC0",
        citation="Chen et al. 2024, Nature 625:92",
        homepage="https://gnomad.broadinstitute.org",
        upstream="gnomad",
        imports=("cadd", "revel", "spliceai", "pangolin"),
    )

    def offers(self) -> Sequence[Offer]:
        variants = self.offer(
            "variants",
            "allele",
            ["Frequency", "Prediction"],
            _fetch_variants,
            batch=_BATCH_SIZE,
            fallback_for="ensembl" if self.settings.stand_in else None,
        )
        nuclear = pl.col("chrom").is_in(CHROMOSOMES[:-1]), "only 1 to 22, X and Y are looked up"
        return [
            restrict_keys(variants, nuclear),
            self.offer(
                "constraint", "gene", ["Constraint", "Gene"], _fetch_constraint, batch=_BATCH_SIZE
            ),
        ]

    def inspect(self, page: HttpResponse) -> None:
        rate_window = _REQUESTS_PER_MINUTE / (self.settings.rate or self.limits.rate)
        if page.status == 429 or b"rate limit" in page.body[:2000].lower():
            raise build_rate_limit_error(page, rate_window)
        if page.status != 200:
            return
        if not (isinstance(page.data, dict) and page.data.get("errors")):
            super().inspect(page)
        elif not any((page.data.get("data") or {}).values()):
            for message in _get_errors(page):
                raise (Busy if message.startswith(_TRANSIENT_MESSAGES) else Rejected)(
                    f"reported: {message:.160}"
                )


def _get_errors(page: HttpResponse) -> list[str]:
    messages = (error["message"] for error in page.data.get("errors") or ())
    return [message for message in messages if not message.startswith(_NOT_FOUND_MESSAGES)]


async def _query_aliases(
    batch: Batch, field: str, ids_by_key: dict[str, str]
) -> Iterator[tuple[str, Row]]:
    """Return (key, result) for each key with data.

    Errors name no alias, so a null means "not found" only if there are errors and all say so. Any
    other null stays unanswered, and the runtime retries it.
    """
    page = await batch.post(json=build_graphql_request(field, list(ids_by_key.values())))
    results = {key: page.data["data"].get(f"k{index}", ...) for index, key in enumerate(ids_by_key)}
    is_null_conclusive = page.data.get("errors") and not _get_errors(page)
    for key, result in results.items():
        if result is not ... and (result or is_null_conclusive):
            batch.seen(key)
    return ((key, result) for key, result in results.items() if isinstance(result, dict))


async def _fetch_variants(batch: Batch) -> None:
    batch.release = dataset = _DATASETS[batch.assembly]
    field = f"variant(variantId: $key, dataset: {dataset}) {{ {_FIELDS[batch.assembly]} }}"
    ids_by_key = {row["key"]: "{chrom}-{pos}-{ref}-{alt}".format(**row) for row in batch.rows}
    variants = dict(await _query_aliases(batch, field, ids_by_key))
    unlisted = [
        UnlistedAllele(key, key)
        for key, result in batch.results.items()
        if result.outcome == "nothing_there" and key not in variants
    ]
    add_absences(batch, unlisted, [_STUDIES["genome"]])
    for key, variant in variants.items():
        for callset in _select_callsets(variant):
            # The joint callset's own flags describe its parts, which have passed.
            filters = variant[callset].get("filters") if callset != "joint" else None
            fields = {"study": _STUDIES[callset], "filter": ";".join(filters or ()) or None}
            for record in _parse_frequencies(variant[callset]):
                batch.add("Frequency", key, **fields, **record)
        for record in _parse_predictions(variant):
            batch.add("Prediction", key, **record)
    low, high = _UNIQUE_Y[batch.assembly]
    for row in batch.rows:
        if row["chrom"] == "Y" and not low <= row["pos"] <= high:
            batch.remark(row["key"], "not_covered", "it has the pseudoautosomal regions on X")


def _select_callsets(variant: Row) -> list[str]:
    """Return the joint callset, or its parts if it would include calls that failed a filter."""
    called = [name for name in ("exome", "genome") if variant.get(name)]
    has_failed = any(variant[name].get("filters") for name in called)
    return ["joint"] if variant.get("joint") and not has_failed else called


def _parse_frequencies(callset: Row) -> Iterator[Row]:
    groups = {"ALL": callset} | {
        group["id"].upper(): group
        for group in callset.get("populations") or ()
        if group["id"] in _POPULATIONS
    }
    for population, counts in groups.items():
        if counts["an"]:
            yield {
                "population": population,
                "frequency": counts["ac"] / counts["an"],
                "allele_count": counts["ac"],
                "allele_number": counts["an"],
            }


def _parse_predictions(variant: Row) -> Iterator[Row]:
    for predictor in variant.get("in_silico_predictors") or ():
        method, score = _METHODS.get(predictor["id"]), parse_number(predictor["value"])
        if method and score is not None:
            yield {
                "method": method,
                "score": abs(score) if method == "pangolin" else score,
                "licence": RESTRICTED_LICENCES.get(method),
                "commercial": method not in RESTRICTED_LICENCES,
            }


async def _fetch_constraint(batch: Batch) -> None:
    """Add constraint metrics from GRCh38: they are per gene, and that dataset is the larger."""
    rows = [row | {"by": "gene_id" if get_ensembl_id(row) else "gene_symbol"} for row in batch.rows]
    for group in group_rows(rows, "by"):
        field = f"gene({group[0]['by']}: $key, reference_genome: GRCh38) {{ {_GENE_FIELDS} }}"
        ids_by_key = {row["key"]: get_ensembl_id(row) or row["key"] for row in group}
        for key, gene in await _query_aliases(batch, field, ids_by_key):
            batch.add("Gene", key, id=gene["symbol"], ensembl_id=gene["gene_id"])
            metrics = gene["gnomad_constraint"] or {}
            for name, metric in _METRICS.items():
                if metrics.get(name) is not None:
                    batch.add("Constraint", key, gene=key, metric=metric, value=metrics[name])
            if not metrics:
                batch.remark(key, "not_covered", "it has no estimate for this gene")
