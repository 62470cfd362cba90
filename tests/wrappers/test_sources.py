"""The source registry, the `sources` commands and `varweigh.testing`."""

import importlib.metadata

import pytest
from support.fake_ensembl import SERVICE
from support.fake_server import FakeServer
from support.minimal_source import MINIMAL_SERVICE, MinimalSource

from varweigh import Mediator
from varweigh.errors import ConfigError
from varweigh.mediator.tasks.listing import list_sources
from varweigh.testing import Loopback, ask, open_source, recorded
from varweigh.wrappers.builtin import DEFAULT_SOURCES, SERVICES
from varweigh.wrappers.registry import open_sources
from varweigh.wrappers.source import Environment, Offer, Remark, Reply, Source

PLUGIN_CODE = """
from varweigh.wrappers.source import Offer, Reply, Source

class Fixed(Source):
    def offers(self):
        return [Offer("scores", "allele", ("Prediction",), self.scores)]

    def scores(self, request):
        rows = [{"key": key, "method": "cadd", "score": 30} for key in request.keys["key"]]
        return Reply({"Prediction": rows})
"""


@pytest.mark.parametrize(
    ("configs", "message"),
    [
        ({"ensmbl": {}}, "Did you mean 'ensembl'"),
        ({"lab": {"kind": "tabel"}}, "[sources.lab] kind: unknown kind 'tabel'. Did you mean"),
        ({"ensembl": {"ulr": "x"}}, "[sources.ensembl] ulr: there is no such setting. Did you"),
        ({"ensembl": {"rate": 0}}, "[sources.ensembl] rate: Input should be greater than 0"),
        ({"ensembl": {"url": "127.0.0.1:1"}}, "url: give an address that starts with http"),
        ({"lab": {"kind": "sites"}}, "[sources.lab] path: this setting is required"),
        ({"lab": {"kind": "sites", "path": "no.vcf"}}, "no.vcf does not exist"),
        ({"lab": {"kind": "no.py"}}, "no.py does not exist"),
    ],
)
def test_open_sources_rejects_invalid_config(configs, message, tmp_path):
    with pytest.raises(ConfigError) as raised:
        open_sources(configs, Environment(), tmp_path)
    assert message in str(raised.value)


def test_registry_loads_plugin_files_without_entry_point_scan(tmp_path, monkeypatch):
    monkeypatch.delattr(importlib.metadata, "entry_points")
    (tmp_path / "my_lab.py").write_text(PLUGIN_CODE)
    configs = {
        "ensembl": {},
        "my-lab": {},
        "b": {"kind": "my_lab.py"},
        "c": {"kind": "my_lab.py:Fixed"},
    }
    sources, warnings = open_sources(configs, Environment(), tmp_path, [tmp_path / "my_lab.py"])
    assert [type(source).__name__ for source in sources.values()] == ["Ensembl", *["Fixed"] * 3]
    assert warnings == []


@pytest.mark.parametrize(
    "code",
    [
        "def (",
        "import no_such_module",
        "raise SystemExit",
        "x = 1",
        PLUGIN_CODE.replace("[Offer", "[Ofer"),
        PLUGIN_CODE.replace('("Prediction",)', '("Predictoin",)'),
    ],
)
def test_failing_plugin_is_reported_and_skipped(code, cli, tmp_path):
    (tmp_path / "good.py").write_text(PLUGIN_CODE)
    (tmp_path / "bad.py").write_text(code)
    config = tmp_path / "config.toml"
    config.write_text('[sources.good]\nkind = "good.py"\n[sources.bad]\nkind = "bad.py"')
    result = cli("rank", "1:10:A:G", "--config", config, "--format", "tsv")
    assert "'bad' failed to load" in result.err
    assert float(result.rows[0]["score"]) > 0
    assert cli("sources", "check", "--config", config).status == 1


def test_sources_command_lists_services(cli):
    rows = {row["source"]: row for row in cli("sources", "--format", "tsv").rows}
    assert rows.keys() == SERVICES.keys()
    assert {name for name in rows if rows[name]["in_use"] == "yes"} == set(DEFAULT_SOURCES)
    assert "Consequence" in cli("sources", "--example").out


def test_sources_check_reports_response_schema_change(cli, tmp_path):
    def respond(call):
        location = {"seq_region_name": "19", "start": 44908822, "assembly_name": "GRCh38"}
        if "overlap" in call.path:
            return [location | {"id": "rs7412", "alleles": ["C", "T"]}]
        return [location | {"input": "rs7412", "alleles": "C/T"}]

    with Loopback(respond) as server:
        (tmp_path / "c.toml").write_text(f"[sources.ensembl]\nurl = '{server.url}'\nrate = 999")
        result = cli("sources", "check", "--config", tmp_path / "c.toml")
    assert result.status == 1
    assert "\n  region, asked about 19:44908822-44908822: 1 Variant\n" in result.out
    assert "fault: vep-rsid, asked about rs7412" in result.out
    assert "does not fit (KeyError: 'allele_string')" in result.out


def test_sources_check_bypasses_cache(cli, tmp_path):
    with FakeServer(SERVICE, speed=50) as server:
        (tmp_path / "c.toml").write_text(f"[sources.ensembl]\nurl = '{server.url}'\nretries = 0")
        command = ("sources", "check", "ensembl", "rs1", "--config", tmp_path / "c.toml")
        assert cli(*command).out == "ensembl: ok\n  1 of 1 keys matched (100%)\n"
        server.fault = "503"
        result = cli(*command)
    assert (result.status, "503" in result.out) == (1, True)


def test_sources_check_reports_table_counts(cli, tiny, tmp_path):
    (tmp_path / "lab.tsv").write_text("id\ts\n1:1017:C:T\t1\n1:1017:C:T\t1\n1:1022:C:A\t2\n")
    config = tmp_path / "c.toml"
    config.write_text(f"""genome = '{tiny.genome}'
        [sources.lab]
        kind = "table"
        path = "lab.tsv"
        columns = {{ variant = "id" }}
        scores = {{ lab = "s" }}""")
    result = cli("sources", "check", "lab", "1:1017:C:T", "1:1016:T:C", "--config", config)
    for message in (
        "3 rows read",
        "1 duplicates",
        "fault: 1 REF mismatches",
        "1 of 2 keys matched",
    ):
        assert message in result.out
    assert "fault: 0 of 1" in cli("sources", "check", "lab", "1:1016:T:C", "--config", config).out
    assert "Did you mean 'lab'" in cli("sources", "check", "lba", "--config", config).err


@pytest.mark.parametrize("name", ["../up", "ensembl", "taken"])
def test_sources_new_rejects_invalid_or_existing_name(name, cli, tmp_path):
    (tmp_path / "taken").mkdir()
    assert cli("sources", "new", name, "--folder", tmp_path).status == 2
    assert list(tmp_path.rglob("*")) == [tmp_path / "taken"]


def test_recorded_saves_redacted_responses_and_replays_them(tmp_path, monkeypatch):
    def query_score(url, key):
        with recorded(tmp_path, url) as server:
            return ask(open_source(MinimalSource, url=server.url), "scores", [key]).values(
                "Prediction", "score"
            )

    monkeypatch.setenv("MINIMAL_TOKEN", "synthetic-token")
    with monkeypatch.context() as patch, FakeServer(MINIMAL_SERVICE) as upstream:
        patch.setenv("VARWEIGH_RECORD", "1")
        assert query_score(upstream.url + "/v1", "rs3") == {3}
    (file,) = tmp_path.glob("*.json")
    assert "synthetic-token" not in file.read_text()
    assert query_score(upstream.url, "rs3") == {3}
    with pytest.raises(AssertionError, match="No recording of POST /scores"):
        query_score(upstream.url, "rs4")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (
            Reply({"Prediction": [{"key": "rs1", "method": "m"}]}),
            "Prediction.score: Field required",
        ),
        (Reply({"Prediction": [{"key": "rs2", "method": "m", "score": 1}]}), "not requested"),
        (Reply({"Citation": [{"key": "rs1", "pmid": "1"}]}), "not listed in Offer.gives"),
        (Reply(remarks=[Remark("rs1", "failed")]), "no reason"),
        (None, "not a Reply"),
    ],
)
def test_ask_rejects_contract_violations(reply, message):
    class InvalidSource(Source):
        def offers(self):
            return [Offer("scores", "rsid", ("Prediction",), lambda request: reply)]

    with pytest.raises(AssertionError, match=message):
        ask(open_source(InvalidSource), "scores", ["rs1"])


def test_list_sources_without_any_source():
    sources = list_sources(Mediator(local=True), include_unused=False)
    assert sources["source"].is_empty()
