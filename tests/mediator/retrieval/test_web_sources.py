"""`varweigh rank` against fake Ensembl and MyVariant.info servers on loopback."""

import json
from contextlib import ExitStack, contextmanager

import pytest
from support import fake_ensembl, fake_myvariant
from support.fake_server import FAULTS, FakeServer

from varweigh.testing import Loopback

SERVICES = {"ensembl": fake_ensembl.SERVICE, "myvariant": fake_myvariant.SERVICE}
INPUTS = ["rs10", "rs11", "1:120:A:G"]


def write_config(directory, sources, preamble=""):
    tables = [
        f"[sources.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())
        for name, settings in sources.items()
    ]
    (directory / "config.toml").write_text("\n".join([preamble, *tables]))
    return directory / "config.toml"


@pytest.fixture
def start_servers(cli, tmp_path):
    """Return a context manager that yields the servers by name and a function that ranks."""

    @contextmanager
    def start(speed=20, **faults):
        with ExitStack() as stack:
            servers = {
                name: stack.enter_context(
                    FakeServer(SERVICES[name], speed=speed, **faults.get(name, {}))
                )
                for name in SERVICES
            }
            config = write_config(tmp_path, {name: s.settings for name, s in servers.items()})
            yield (
                servers,
                lambda *arguments: cli("rank", *arguments, "--config", config, "--format", "tsv"),
            )

    return start


def test_requests_obey_rate_limits_and_are_cached(start_servers):
    inputs = [f"rs{n}" if n % 2 else f"1:{10 * n}:A:G" for n in range(1, 501)]
    with start_servers(speed=4) as (servers, rank):
        first = rank(*inputs)
        call_counts = {name: len(server.calls) for name, server in servers.items()}
        repeat, offline = rank(*inputs), rank(*inputs, "--offline")
    assert first.status == 0, first.err
    assert {row["status"] for row in first.rows} == {"ranked"}
    assert (len(first.rows), first.rows[0]["consequence"]) == (500, "missense_variant")
    assert first.out == repeat.out == offline.out
    for name, server in servers.items():
        assert len(server.calls) == call_counts[name] > 0
        assert not server.violations


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", SERVICES)
def test_service_fault_yields_partial_result(name, fault, start_servers):
    with start_servers(speed=100, **{name: {"fault": fault}}) as (servers, rank):
        output = rank(*INPUTS)
        assert output.status == 3, output.err
        assert [row["status"] for row in output.rows] == ["partial"] * 3
        assert all(name in row["reason"] for row in output.rows)
        # With Ensembl down, MyVariant.info provides the alleles and their consequences.
        actual = {(row["input"], row["variant"], row["consequence"]) for row in output.rows}
        assert ("rs10", "1:100:A:G", "missense_variant") in actual
        if fault == "html":
            servers[name].fault = None
            assert rank(*INPUTS).status == 0


def test_transient_429_is_retried(start_servers):
    with start_servers(ensembl={"fault": "429", "fault_count": 1}) as (_, rank):
        assert rank(*INPUTS).status == 0


@pytest.mark.parametrize("fault", ["drop", "reject"])
def test_failed_key_does_not_affect_other_keys(fault, start_servers):
    with start_servers(ensembl={"fault": fault, "fault_keys": ["rs11"]}) as (_, rank):
        output = rank("rs10", "rs11", "rs12", "rs7777777")
    statuses = {row["input"]: (row["status"], row["variant"]) for row in output.rows}
    assert statuses == {
        "rs10": ("ranked", "1:100:A:G"),
        "rs11": ("partial", "1:110:A:G"),
        "rs12": ("ranked", "1:120:A:G"),
        "rs7777777": ("not_found", ""),
    }


def test_unreachable_sources_are_listed_in_error(cli, tmp_path):
    with Loopback(print) as closed_server:
        config = write_config(tmp_path, {name: {"url": closed_server.url} for name in SERVICES})
    output = cli("rank", *INPUTS, "--config", config)
    assert output.status == 1
    assert all(word in output.err for word in (*SERVICES, "cannot be reached", "--example"))


def test_recorded_responses_combine_with_local_table(cli, shared, tmp_path):
    inputs = ["rs116035550", "17:7676154:G:C", "1:55516888:T:TA", "AGT:c.803T>C"]
    (tmp_path / "lab.tsv").write_text("id\tgene\tp\n1:55516888:T:TA\tUSP24\t1e-30\n")
    table = """[sources.lab]
        kind = "table"
        path = "lab.tsv"
        gives = "Qtl"
        columns = { variant = "id", gene = "gene", p_value = "p" }"""
    files = sorted((shared / "recordings" / "ensembl").glob("vep_*.json"))
    with Loopback(fake_ensembl.make_replay_handler(*files)) as server:
        service_only, mixed = (
            cli(
                "rank",
                *inputs,
                "--format",
                "tsv",
                "--config",
                write_config(tmp_path, {"ensembl": {"url": server.url}}, preamble),
            )
            for preamble in ("", table)
        )
    assert (service_only.status, mixed.status) == (0, 0)
    before, after = (
        {row["variant"]: row for row in output.rows} for output in (service_only, mixed)
    )
    assert {variant: row["gene"] for variant, row in before.items()} == {
        "11:212464:G:A": "RIC8A",
        "11:212464:G:C": "RIC8A",
        "17:7676154:G:C": "TP53",
        "1:55516888:T:TA": "LINC01755",
        "1:230710048:A:G": "AGT",
    }
    assert float(after["1:55516888:T:TA"]["score"]) > float(before["1:55516888:T:TA"]["score"])


def test_rsid_prefetch_scores_equal_allele_scores(start_servers):
    with start_servers() as (servers, rank):
        by_rsid = rank("rs10", "rs11", "rs970").rows
        posted = [call.path for call in servers["myvariant"].calls if call.method == "POST"]
        by_allele = rank("1:100:A:G", "1:110:A:G", "1:9700:A:G").rows
    assert [path.rpartition("/")[2] for path in posted] == ["query"]
    assert [row | {"input": ""} for row in by_rsid] == [row | {"input": ""} for row in by_allele]
