"""Resolution of LD proxies that a source reports by rsID, or with REF and ALT unordered."""

import polars as pl

from varweigh.mediator.retrieval.executor import RequestExecutor
from varweigh.mediator.retrieval.planner import QueryPlan
from varweigh.mediator.retrieval.record_store import RecordStore
from varweigh.schema.identifiers import format_allele_id, is_rsid, parse_allele_id


async def resolve_proxy_rsids(
    store: RecordStore, executor: RequestExecutor, plan: QueryPlan
) -> None:
    """Replace rsID proxies in `store` by their alleles, or move them to `unresolved_proxies`."""
    has_rsid_proxy = is_rsid(pl.col("proxy"))
    rsids = store.get_distinct_values("Linkage", "proxy").to_frame().filter(has_rsid_proxy)
    if rsids.is_empty():
        return
    keys = rsids.select(key="proxy", subject=pl.lit(None, pl.String))
    rsid_store = await executor.execute_steps(plan.get_resolution_steps("rsid"), lambda _: keys)
    links = pl.concat(store.records["Linkage"]).join(
        rsid_store.get_matches(),
        left_on="proxy",
        right_on="key",
        how="left",
        maintain_order="left_right",
    )
    is_unresolved = has_rsid_proxy & pl.col("id").is_null()
    store.unresolved_proxies.append(links.filter(is_unresolved).drop("id"))
    # The sign of r depends on which allele was counted, which an rsID does not specify.
    resolved = links.filter(~is_unresolved).with_columns(
        proxy=pl.coalesce("id", "proxy"), r=pl.when(~has_rsid_proxy).then("r")
    )
    store.records["Linkage"] = [resolved.filter(pl.col("proxy") != pl.col("variant")).drop("id")]
    store.records["Variant"] += rsid_store.records["Variant"]
    store.lookups += [rows.filter(pl.col("subject").is_null()) for rows in rsid_store.lookups]


async def orient_proxies(store: RecordStore, executor: RequestExecutor, plan: QueryPlan) -> None:
    """Order REF and ALT of PLINK proxies by known variants, when there is no genome.

    Proxies that are known with the alleles swapped are rewritten. Unknown ones stay `unoriented`.
    """
    proxies = pl.concat(store.unoriented).unique("id", maintain_order=True)
    known_ids = await _fetch_known_allele_ids(proxies, executor, plan)
    proxies = proxies.with_columns(swapped_id=format_allele_id(ref="alt", alt="ref"))
    unknown = proxies.filter(~pl.col("id").is_in(known_ids))
    swapped_ids = dict(
        unknown.filter(pl.col("swapped_id").is_in(known_ids)).select("id", "swapped_id").rows()
    )
    store.unoriented = [unknown.filter(~pl.col("swapped_id").is_in(known_ids)).drop("swapped_id")]
    is_swapped = pl.col("proxy").is_in(list(swapped_ids))
    sign = pl.when(is_swapped).then(-1).otherwise(1)
    store.records["Linkage"] = [
        links.with_columns(pl.col("proxy").replace(swapped_ids), pl.col("r") * sign)
        for links in store.records["Linkage"]
    ]
    store.records["Variant"] = [
        alleles.with_columns(pl.col("id").cast(pl.String).replace(swapped_ids)).with_columns(
            parse_allele_id(pl.col("id"))
        )
        for alleles in store.records["Variant"]
    ]


async def _fetch_known_allele_ids(
    proxies: pl.DataFrame, executor: RequestExecutor, plan: QueryPlan
) -> pl.Series:
    no_subject = pl.lit(None, pl.String)
    sites = proxies.select("chrom", key="id", start="pos", end="pos", subject=no_subject)
    rsids = proxies.drop_nulls("rsid").select(key="rsid", subject=no_subject)
    # A service needs one request per position, but accepts hundreds of rsIDs per request.
    steps = [
        step for step in plan.get_resolution_steps("region") if not step.source.has_request_cost
    ]
    steps += [step for step in plan.get_resolution_steps("rsid") if step.source.has_request_cost]
    steps = [step for step in steps if step.source.name not in proxies["source"]]
    store = await executor.execute_steps(
        steps, lambda step: rsids if step.offer.takes == "rsid" else sites
    )
    return store.get_matches()["id"].implode()
