"""The default services together, each replaced by a fake server."""

import json
import random
import re
import threading
from contextlib import ExitStack, contextmanager
from datetime import datetime
from types import SimpleNamespace

import pytest
from polars.testing import assert_frame_equal
from support.fake_server import FAULTS, FakeServer
from support.fake_services import GRCH37_SERVICES, SERVICES

import varweigh
from varweigh.testing import ask, open_source
from varweigh.wrappers.builtin import DEFAULT_SOURCES
from varweigh.wrappers.registry import SourceRegistry

SPEED = 100
"""The factor by which the fake servers are faster than the real services."""
ALLELE = {"key": "1:100:A:G", "rsid": "rs10"}
GENE = {"key": "GENE1", "ensembl_id": "ENSG90000000001", "uniprot_id": "Q90001"}
KEYS = {"rsid": "rs10", "allele": ALLELE, "gene": GENE}
LISTS_MISSES = ("ncbi", "myvariant", "mygene", "gnomad", "open-targets")


@contextmanager
def start_services(speed=SPEED, services=SERVICES, **faults):
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(
                FakeServer(service, **{"speed": speed} | faults.get(name, {}))
            )
            for name, service in services.items()
        }
        yield servers, {"sources": {name: server.settings for name, server in servers.items()}}


def test_every_default_source_has_fake_server():
    assert set(SERVICES) == set(DEFAULT_SOURCES)


def test_500_variants_respect_limits_and_repeat_uses_cache():
    inputs = [f"rs{n}" if n % 2 else f"1:{10 * n}:A:G" for n in range(1, 501)]
    with start_services(speed=30, **{"gwas-catalog": {"speed": 90}}) as (servers, config):
        first = varweigh.rank(inputs, config=config).table
        call_counts = {name: len(server.calls) for name, server in servers.items()}
        repeated = varweigh.rank(inputs, config=config).table
    assert first["status"].to_list() == ["ranked"] * 500
    assert_frame_equal(first, repeated, check_exact=True)
    assert call_counts == {name: len(server.calls) for name, server in servers.items()}
    assert not [server.violations for server in servers.values() if server.violations]
    # The default rules read no pathways or interactions, and Ensembl needed no fallback.
    assert not any(call_counts[name] for name in ("reactome", "intact", "string"))
    assert all("variant(" not in call.json["query"] for call in servers["gnomad"].calls)


def test_duplicate_records_merge_or_share_origin():
    with start_services() as (_, config):
        combined = varweigh.rank(["rs10"], config=config)
        direct = varweigh.rank(["rs10"], config=config, without=["myvariant", "open-targets"])
    revel = combined.graph["Prediction"].filter(method="revel")
    assert revel["reporters"].to_list() == ["ensembl,myvariant"]
    for entity in ("Association", "Qtl"):
        first, second = map(set, combined.graph[entity]["origins"].to_list())
        assert first & second
    combined_points, direct_points = (
        {finding.rule: finding.points for finding in result.explain("rs10")[0].findings}
        for result in (combined, direct)
    )
    # The fine-mapped record of the same cohort replaces the plain QTL, and nothing else changes.
    assert combined_points.pop("fine_mapped_qtl") > direct_points["qtl"] > 0
    assert combined_points == direct_points | {"qtl": 0, "fine_mapped_association": 0}


def test_gnomad_and_myvariant_are_ensembl_fallbacks():
    with start_services(ensembl={"fault": "503"}) as (_, config):
        result = varweigh.rank(["rs10"], config=config)
    assert result.table.select("status", "consequence").row(0) == ("partial", "missense_variant")
    assert result.graph["Prediction"].filter(method="spliceai")["source"].to_list() == ["gnomad"]


def test_reasons_name_failed_service_and_missing_rsid():
    with start_services(gtex={"fault": "html"}) as (_, config):
        table = varweigh.rank(["rs10", "rs7777777"], config=config).table
    assert table["status"].to_list() == ["partial", "not_found"]
    assert "could not ask gtex" in table["reason"][0]
    assert "never assigned" in table["reason"][1]


ALL_SOURCES_RULES = """
extends functional
rule constrained
  when    Consequence c
  and     Constraint with gene = c.gene
  weigh   consequence +1
rule in_a_pathway
  when    Consequence c
  and     PathwayMembership with gene = c.gene
  weigh   consequence +1
rule interacts
  when    Consequence c
  and     Interaction with gene = c.gene
  weigh   consequence +1
"""


@pytest.fixture
def run_with_config(cli, tmp_path):
    def run(config, *arguments):
        tables = (
            f"[sources.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())
            for name, settings in config["sources"].items()
        )
        (tmp_path / "config.toml").write_text("".join(tables))
        return cli(*arguments, "--config", tmp_path / "config.toml")

    return run


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("group", ["mygene", "the rest"])
def test_rank_names_failed_sources_and_exits_3(group, fault, run_with_config, tmp_path):
    """MyGene fails separately, since two sources need its accessions. Ensembl has its own test."""
    names = {"mygene"} if group == "mygene" else SERVICES.keys() - {"ensembl", "mygene"}
    names &= {*LISTS_MISSES} if fault == "drop" else names
    (tmp_path / "all.rules").write_text(ALL_SOURCES_RULES)
    with start_services(2000, **{name: {"fault": fault} for name in names}) as (_, config):
        invocation = run_with_config(
            config, "rank", "rs10", "--rules", tmp_path / "all.rules", "--format", "tsv"
        )
    ((status, reason),) = [(row["status"], row["reason"]) for row in invocation.rows]
    assert (invocation.status, status) == (3, "partial"), invocation.err
    assert set(re.findall(r"could not ask ([\w-]+)", reason)) == names


def test_grch37_without_chain_has_same_evidence():
    inputs, columns = ["rs10", "rs11", "1:200:A:G"], ["variant", "status", "score", "evidence"]
    with start_services() as (_, config):
        grch38 = varweigh.rank(inputs, config=config)
    with start_services(services=GRCH37_SERVICES) as (_, config):
        grch37 = varweigh.rank(inputs, config=config, assembly="GRCh37")
    assert_frame_equal(grch37.table[columns], grch38.table[columns])
    assert set(grch37.graph["Qtl"]["source"]) == {"gtex", "open-targets"}


def test_grch37_with_chain_is_lifted_without_rsid(tmp_path):
    chain = tmp_path / "up.chain"
    chain.write_text("chain 1 chr1 9000 + 0 5000 chr1 9000 + 5 5005 1\n5000\n\n")
    with start_services(services=GRCH37_SERVICES) as (servers, config):
        config = {"sources": {"gtex": config["sources"]["gtex"]}, "liftover": {"to_GRCh38": chain}}
        result = varweigh.rank(["1:100:A:G"], config=config, assembly="GRCh37")
    assert servers["gtex"].calls[0].params["pos"] == "105"
    assert result.graph["Qtl"]["variant"].to_list() == ["1:100:A:G"]


def test_result_is_independent_of_response_order_and_time(monkeypatch):
    inputs = [f"rs{n}" if n % 2 else f"1:{10 * n}:A:G" for n in range(1, 4000, 33)]
    delays = random.Random(0)
    clock = SimpleNamespace(now=lambda zone: datetime.fromtimestamp(delays.uniform(0, 1e6), zone))
    monkeypatch.setattr("varweigh.wrappers.runtime.batch_executor.datetime", clock)
    slow = {name: {"delay": lambda keys: delays.uniform(0, 20)} for name in SERVICES}
    with start_services(1000, **slow) as (_, config):
        config["sources"]["ensembl"]["batch"] = 10
        first, second = (varweigh.rank(inputs, config=config, refresh=True) for _ in range(2))
    assert_frame_equal(first.table, second.table, check_exact=True)
    for entity, records in first.graph.records.items():
        assert_frame_equal(records.drop("retrieved"), second.graph[entity].drop("retrieved"))


def test_long_wait_warning_suggests_without_option(run_with_config):
    with start_services() as (servers, config):
        config["sources"]["gwas-catalog"] |= {"rate": 0.01, "retries": 0}
        servers["gwas-catalog"].fault = "503"  # so that the run fails early
        invocation = run_with_config(
            config, "rank", *(f"rs{n}" for n in range(10_000, 110_000, 10_000))
        )
    assert "gwas-catalog will take about 15 min for 10 lookups" in invocation.err
    assert "--without gwas-catalog" in invocation.err and "gtex will" not in invocation.err


def test_gene_input_uses_few_requests_and_plan_reports_uncounted(run_with_config):
    with start_services() as (servers, config):
        assert "not counted" in run_with_config(config, "plan", "GENE3").err
        invocation = run_with_config(config, "rank", "GENE3", "--format", "tsv")
    assert (invocation.status, len(invocation.rows)) == (0, 50)
    assert len(servers["gwas-catalog"].calls) <= 1 + 5


def test_rsid_lookups_run_concurrently_with_slow_service():
    catalog_queried = threading.Event()

    def wait(keys):
        assert catalog_queried.wait(20)
        return 0

    hooks = {
        "gtex": {"delay": wait},
        "gwas-catalog": {"delay": lambda keys: catalog_queried.set() or 0},
    }
    with start_services(**hooks) as (_, config):
        assert not varweigh.rank(["1:100:A:G"], config=config).is_partial


def test_priors_with_available_failed_and_stale_service(run_with_config):
    arguments = "priors", "GENE1", "GENE2", "--format", "tsv"
    with start_services() as (servers, config):
        servers["intact"].fault = "503"
        partial = run_with_config(config, *arguments)
        servers["intact"].fault = None
        invocation = run_with_config(config, *arguments)
        servers["intact"].fault = "503"
        stale = run_with_config(config, *arguments, "--refresh")
    claims = {row["claim"] for row in invocation.rows if row["partner"] == "GENE2"}
    assert (invocation.status, claims) == (0, {"physical", "functional", "shared_pathway"})
    assert partial.status == 3 and "Could not ask intact" in partial.err
    assert (stale.status, stale.out) == (0, invocation.out) and "intact is down" in stale.err


@pytest.mark.parametrize("name", sorted(SERVICES.keys() - {"ensembl", "myvariant"}))
def test_every_fault_yields_failed_outcome(name, tmp_path):
    kind = SourceRegistry(tmp_path).find_class(name)
    for fault in (None, *FAULTS):
        if fault == "drop" and name not in LISTS_MISSES:
            continue
        with FakeServer(SERVICES[name], speed=2000, fault=fault) as server:
            overrides = {"retries": 1} | ({"timeout": 0.05} if fault == "stall" else {})
            source = open_source(kind, **server.settings | overrides)
            offer = source.offers()[0]
            outcomes = ask(source, offer.name, [KEYS[offer.takes]]).outcomes
        assert set(outcomes.values()) == {"failed" if fault else "answered"}, fault
