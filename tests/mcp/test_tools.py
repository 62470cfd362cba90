import inspect
import json
import sys

import pytest

import varweigh
from varweigh.example import FAMILY
from varweigh.mcp.tools import ToolCall
from varweigh.mcp.truncation import MAX_REPLY_BYTES, MAX_TEXT_LENGTH


async def test_gwas_gives_loci_genes_and_alleles(client):
    expected = varweigh.rank(example=True, clump=True)
    reply = await client.get_reply("rank", file="study.tsv", clump=True, top=3)
    assert [row["variant"] for row in reply["alleles"]] == expected.rows["variant"][:3].to_list()
    assert [row["gene"] for row in reply["loci"]] == expected.loci["gene"].to_list()
    assert reply["row_counts"]["alleles"] == expected.rows.height
    assert "geuvadis" in [source["source"] for source in reply["sources"]]
    assert (reply["failed_sources"], reply["partial"]) == ([], False)

    run_id, gene = reply["run_id"], reply["genes"][0]["gene"]
    page = await client.get_reply("get_rows", run_id=run_id, locus=1, offset=3, top=2)
    assert [row["rank"] for row in page["alleles"]] == [4, 5]
    page = await client.get_reply(
        "get_rows", run_id=run_id, table="genes", where=f'gene = "{gene}"'
    )
    assert {row["gene"] for row in page["genes"]} == {gene}
    assert (await client.get_reply("explain", run_id=run_id, name=gene))["genes"][0]["terms"]


async def test_family_gives_ranked_genes(create_client):
    client = create_client(config=FAMILY / "config.toml")
    terms = (await client.get_reply("search_phenotypes", text="atax"))["terms"]
    assert terms[0]["name"] == "Ataxia"
    hpo = [terms[0]["id"], "Cataract", "Focal seizure"]
    reply = await client.get_reply("rank", file="trio.vcf", ped="trio.ped", hpo=hpo)
    gene = reply["genes"][0]
    assert (gene["gene"], gene["inheritance"]) == ("SYN1", "compound_het")
    assert gene["phenotype_points"] > 0
    assert sum(count["row_count"] for count in reply["filter_counts"]) == 1
    explanation = await client.get_reply("explain", run_id=reply["run_id"], name="SYN1")
    assert explanation["genes"][0]["row"] == gene
    assert {source["source"]: source for source in explanation["sources"]}["hpo"]["title"]


async def test_documented_rules_are_checked_and_applied(client):
    rules_text = inspect.getdoc(ToolCall.check_rules).split("\n\n")[-1]
    assert (await client.get_reply("check_rules", rules_text=rules_text))["mistakes"] == []
    before = await client.get_reply("rank", inputs=["rs874100"])
    after = await client.get_reply("apply_rules", run_id=before["run_id"], rules_text=rules_text)
    (change,) = after["rank_changes"]
    assert change["score_before"] == before["alleles"][0]["score"] < change["score_after"]
    reply = await client.get_reply("explain", run_id=after["run_id"], name="rs874100")
    findings = reply["explanations"][0]["findings"]
    assert [f["strength"] for f in findings if f["rule"] == "missense" and f["counted"]] == [4]


async def test_condition_and_rule_check_agree_with_the_pages(client):
    run_id = (await client.get_reply("rank", inputs=["rs874100"]))["run_id"]
    reply = await client.get_reply("get_rows", run_id=run_id, where="posterior < 0.5 and pos > 1")
    assert reply["row_counts"] == {"alleles": 1}
    rules_text = "extends functional\nrule mine\n when Linkage\n weigh qtl +1\n"
    reply = await client.get_reply("check_rules", rules_text=rules_text, run_id=run_id)
    assert "this result has no Linkage record" in reply["notes"][-1]


async def test_rule_error_has_its_line(client):
    reply = await client.get_reply(
        "check_rules", rules_text="extends functional\ndrop rule misense"
    )
    (mistake,) = reply["mistakes"]
    assert mistake["line"] == 2
    assert "missense" in mistake["message"]


async def test_query_gives_answers_and_sources(client):
    reply = await client.get_reply("query", path="rs874100 -> Qtl -> Gene", top=1)
    assert [answer["entity"] for answer in reply["answers"]] == ["Gene"]
    assert "geuvadis" in [source["source"] for source in reply["sources"]]


async def test_reply_size_is_bounded(client):
    reply = await client.get_reply("rank", inputs=["SCARF2", "ZNF74"], ld=0.8, top=100)
    text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
    assert len(text.encode()) <= MAX_REPLY_BYTES
    assert 0 < len(reply["alleles"]) == 100 - reply["omitted"]["alleles"]
    assert len(await client.get_error("rank", inputs=["x" * 50_000])) <= MAX_TEXT_LENGTH


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("rnak", {}, "Did you mean 'rank'?"),
        ("rank", {"input": ["rs874100"]}, "Did you mean 'inputs'?"),
        ("rank", {"top": 101}, "less than or equal to 100"),
        ("rank", {"ped": "trio.ped", "ped_text": ""}, "mutually exclusive"),
        ("explain", {"run_id": "0", "name": "rs874100"}, "There is no result '0'"),
        ("check_rules", {}, "exactly one"),
    ],
)
async def test_invalid_call_gets_a_message(client, tool, arguments, expected):
    assert expected in await client.get_error(tool, **arguments)


async def test_command_serves_stdio_and_deletes_its_runs(allowed_directory, tmp_path):
    sdk = pytest.importorskip("mcp.client")
    from mcp import StdioServerParameters

    arguments = ["-m", "varweigh", "mcp", "--example", "--directory", str(allowed_directory)]
    environment = {"TMPDIR": str(tmp_path), "XDG_CACHE_HOME": str(allowed_directory / "cache")}
    command = StdioServerParameters(command=sys.executable, args=arguments, env=environment)
    async with sdk.Client(command) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        sources = (await client.call_tool("list_sources")).structured_content
        reply = (await client.call_tool("rank", {"inputs": ["rs874100"]})).structured_content
        assert list(tmp_path.rglob("result.run"))
    assert "consent" not in tools["rank"].input_schema["properties"]
    assert all(tool.description and tool.output_schema for tool in tools.values())
    assert (sources["directories"], sources["consent"]) == ([str(allowed_directory)], False)
    assert reply["alleles"][0]["gene"] == "SCARF2"
    assert not list(tmp_path.rglob("result.run"))


def test_command_names_the_missing_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = cli("mcp", "--example")
    assert (result.status, result.out) == (2, "")
    assert "[mcp]" in result.err
