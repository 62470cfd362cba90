import pytest
from support.synthetic_genome import format_vcf

from varweigh.mcp.disclosure import RESTRICTION_NOTICE
from varweigh.testing import Loopback, Response


@pytest.fixture
def web_service():
    with Loopback(lambda call: Response("unavailable", 503)) as server:
        yield server


@pytest.fixture
def config(web_service):
    return {"sources": {"myvariant": {"url": web_service.url, "retries": 0}}}


@pytest.fixture
def mixed_config(config, tiny):
    """Local gene models and sites, beside the web service."""
    sources = {
        "genes": {"kind": "gene-models", "path": tiny.genes},
        "known": {"kind": "sites", "path": tiny.sites},
    }
    return {"genome": tiny.genome, "sources": config["sources"] | sources}


async def test_tool_call_cannot_grant_consent(create_client, web_service, config):
    client = create_client(config=config)
    assert "--consent" in await client.get_error("rank", file="trio.vcf", consent=True)
    reply = await client.get_reply("rank", file="trio.vcf")
    assert reply["failed_sources"] == ["myvariant"]
    assert web_service.calls == []


async def test_no_later_call_reaches_a_service_after_personal_input(
    create_client, web_service, mixed_config
):
    client = create_client(config=mixed_config)
    await client.get_reply("rank", inputs=["1:1017:C:T"])
    assert web_service.calls
    web_service.calls.clear()

    await client.get_reply("rank", file="trio.vcf")
    names = ["chr1-1017-C-T", "NC_000001.11:g.1017C>T", "rs1", "1:1000-1100", "ALPHA"]
    for tool, arguments in (
        ("rank", {"inputs": names}),
        ("rank", {"text": "\n".join(names)}),
        ("query", {"path": "1:1017:C:T -> Frequency"}),
    ):
        reply = await client.get_reply(tool, **arguments)
        assert (reply["failed_sources"], reply["warnings"][0]) == (
            ["myvariant"],
            RESTRICTION_NOTICE,
        )
    assert web_service.calls == []


async def test_rejected_personal_text_restricts_the_session(create_client, web_service, config):
    client = create_client(config=config)
    text = format_vcf([("1", 1017, ".", "C", "T", ".")])
    assert "Nothing was sent" in await client.get_error("rank", text=text)
    assert RESTRICTION_NOTICE in await client.get_error("rank", inputs=["1:1017:C:T"])
    assert web_service.calls == []


async def test_unparsed_file_restricts_the_session_until_it_parses_as_public(
    create_client, web_service, mixed_config, allowed_directory
):
    (allowed_directory / "leads.txt").write_text("CHR BP A1 A2 P\n1 1017 T C 1e-9\n")
    client = create_client(config=mixed_config)
    await client.get_error("rank", file="leads.txt", columns=["pos=missing"])
    await client.get_reply("rank", inputs=["1:1017:C:T"])
    assert web_service.calls == []
    for arguments in ({"file": "leads.txt"}, {"inputs": ["1:1070:A:G"]}):
        await client.get_reply("rank", **arguments)
        assert web_service.calls
        web_service.calls.clear()


async def test_failure_is_reported_after_consent_at_startup(create_client, web_service, config):
    reply = await create_client(config=config, consent=True).get_reply("rank", file="trio.vcf")
    assert web_service.calls
    assert (reply["failed_sources"], reply["partial"]) == (["myvariant"], True)
    (source,) = [source for source in reply["sources"] if source["source"] == "myvariant"]
    assert "503" in source["failure"]
    assert source["lookup_counts"]["failed"] > 0
