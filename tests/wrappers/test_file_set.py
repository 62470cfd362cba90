"""Sources whose `path` is a URL or contains {chrom}."""

import asyncio
import gzip
import random
import re
import shutil
from pathlib import Path

import polars as pl
import pysam
import pytest
from support.range_server import RangeServer
from support.synthetic_genome import compress_and_index, format_info_line, format_vcf

import varweigh
from varweigh.errors import ConfigError
from varweigh.network import range_client
from varweigh.network.hosts import get_host_limits
from varweigh.schema.text_columns import decode_text
from varweigh.wrappers.registry import open_sources
from varweigh.wrappers.source import Environment, Request
from varweigh.wrappers.validation import build_key_frame

POSITIONS = range(16_400, 32_000, 4)
KEYS = ["1:18000:A:G", "1:24001:A:G", "1:30000:A:G"]
EXPECTED = {KEYS[0]: 0.18, KEYS[2]: 0.3}


def write_sites(path, chrom="chr1", positions=POSITIONS, scale=1e5, header=()):
    generator = random.Random(scale)
    rows = [
        (
            chrom,
            pos,
            f"rs{pos}",
            "A",
            "G",
            f"AF={pos / scale};X={generator.randbytes(200).hex():x<3000}",
        )
        for pos in positions
    ]
    path.write_text(format_vcf(rows, format_info_line("AF"), *header))
    return compress_and_index(path)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    write_sites(directory / "sites.vcf")
    write_sites(directory / "other.vcf", scale=1e6)
    for chrom, position in (("1", 100), ("2", 200), ("M", 300)):
        write_sites(directory / f"part.chr{chrom}.vcf", f"chr{chrom}", [position])
    return directory


def query_source(path, keys=KEYS, entity="Frequency", takes="allele", offline=False, **settings):
    """Return the records of `entity`, and the remarks as key -> (outcome, reason)."""
    config = {"kind": "sites", "path": str(path), "backoff": 0.001, **settings}
    if config["kind"] == "sites":
        config.setdefault("normalized", True)
    source = open_sources({"file": config}, Environment(offline=offline), Path())[0]["file"]
    offer = next(o for o in source.offers() if o.takes == takes and entity in o.gives)
    try:
        reply = offer.ask(
            Request(build_key_frame(takes, keys), offer.assemblies[0], frozenset(offer.gives))
        )
    finally:
        asyncio.run(source.close())
    remarks = {
        r["key"]: (r["outcome"], r["reason"]) for r in pl.DataFrame(reply.remarks).to_dicts()
    }
    records = reply.records.get(entity, pl.DataFrame(schema=["key", "frequency"]))
    return decode_text(records), remarks


def query_frequencies(path, keys=KEYS, **options):
    records, remarks = query_source(path, keys, **options)
    return dict(records["key", "frequency"].rows()), remarks


def assert_failure(result, pattern, outcome="failed"):
    frequencies, remarks = result
    assert not frequencies
    assert remarks
    assert all(item[0] == outcome and re.search(pattern, item[1]) for item in remarks.values())


def test_search_reads_closed_ranges_once(directory):
    with RangeServer(directory) as server:
        url = f"{server.url}/sites.vcf.gz"
        assert query_frequencies(url, KEYS[::2]) == (EXPECTED, {})
        assert all(re.fullmatch(r"bytes=\d+-\d+", header) for header in server.ranges)
        assert server.byte_count < (directory / "sites.vcf.gz").stat().st_size / 5
        server.requests.clear()
        assert query_frequencies(url, KEYS[::2]) == (EXPECTED, {})
        assert not server.ranges
        server.requests.clear()
        assert query_frequencies(url, KEYS[:1], offline=True) == ({KEYS[0]: 0.18}, {})
        assert_failure(query_frequencies(url, KEYS[1:2], offline=True), "offline", "not_asked")
        assert not server.requests


@pytest.mark.parametrize("fault", [429, 503, "cut", "shift", "ignore-range", "no-head"])
def test_recoverable_fault_changes_no_record(directory, fault):
    def get_fault(path, get_count):
        return fault if fault in ("ignore-range", "no-head") or get_count in (2, 4, 5) else None

    with RangeServer(directory, get_fault) as server:
        assert query_frequencies(f"{server.url}/sites.vcf.gz") == (EXPECTED, {})


@pytest.mark.parametrize(
    ("fault", "message"),
    [(429, "429"), (404, "404"), ("cut", "interrupted"), ("shift", "different range")],
)
def test_persistent_fault_fails_every_key(directory, fault, message):
    with RangeServer(directory, lambda _, count: fault if count > 2 else None) as server:
        assert_failure(query_frequencies(f"{server.url}/sites.vcf.gz", retries=1), message)


def test_large_file_is_not_read_from_server_without_ranges(directory, monkeypatch):
    monkeypatch.setattr(range_client, "MAX_UNRANGED_BYTES", 10_000)
    with RangeServer(directory, lambda *_: "ignore-range") as server:
        assert_failure(query_frequencies(f"{server.url}/sites.vcf.gz"), "ignores range requests")


def test_expired_redirect_is_resolved_again(directory):
    with (
        RangeServer(directory, lambda _, count: 403 if count == 2 else None) as target,
        RangeServer(directory, lambda path, _: target.url + path) as server,
    ):
        assert query_frequencies(f"{server.url}/sites.vcf.gz") == (EXPECTED, {})
        assert len(server.requests) < len(target.requests) / 2


@pytest.mark.parametrize("suffixes", [("", ".tbi"), ("",)])
@pytest.mark.parametrize("is_midway", [True, False])
def test_replaced_file_gives_new_records_or_fails(directory, tmp_path, suffixes, is_midway):
    def install_version(name, suffixes):
        for suffix in suffixes:
            shutil.copy(directory / f"{name}.vcf.gz{suffix}", tmp_path / f"sites.vcf.gz{suffix}")

    def get_fault(path, get_count):
        if is_midway and get_count == 3 and not replacements:
            replacements.append(install_version("other", suffixes))

    replacements = []
    install_version("sites", ("", ".tbi"))
    with RangeServer(tmp_path, get_fault) as server:
        result = query_frequencies(url := f"{server.url}/sites.vcf.gz")
        if not is_midway:
            install_version("other", suffixes)
            result = query_frequencies(url)
    if ".tbi" in suffixes:
        assert result == ({KEYS[0]: 0.018, KEYS[2]: 0.03}, {})
    else:
        assert_failure(result, "does not match")


@pytest.mark.parametrize("distance", [400, 3000])
def test_allele_inside_a_long_record_is_found(tmp_path, distance):
    """The first rows are all normalized, and the record is one of many in its tabix window."""
    lines = gzip.decompress(write_sites(tmp_path / "a.vcf").read_bytes()).decode().splitlines()
    start = 24_001 - distance
    index = next(n for n, line in enumerate(lines) if line.startswith(f"chr1\t{start - 1}\t"))
    ref = "C" * distance + "A"
    lines.insert(index + 1, f"chr1\t{start}\t.\t{ref}\tC,{ref[:-1]}G\t.\t.\tAF=0.1,0.2")
    (tmp_path / "b.vcf").write_text("\n".join(lines) + "\n")
    path = compress_and_index(tmp_path / "b.vcf")
    with RangeServer(tmp_path) as server:
        for location in (path, f"{server.url}/{path.name}"):
            assert query_frequencies(location, KEYS[1:2], normalized=False) == ({KEYS[1]: 0.2}, {})


def test_header_may_have_another_encoding(tmp_path):
    text = format_vcf([("1", 100, ".", "A", "G", "AF=0.5")], "##source=Universit\xe9")
    (tmp_path / "a.vcf").write_text(text, "latin-1")
    pysam.tabix_index(str(tmp_path / "a.vcf"), preset="vcf")
    with RangeServer(tmp_path) as server:
        for root in (tmp_path, server.url):
            assert query_frequencies(f"{root}/a.vcf.gz", ["1:100:A:G"]) == ({"1:100:A:G": 0.5}, {})


def test_unusable_cache_changes_no_record(directory, tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with RangeServer(directory) as server:
        assert query_frequencies(f"{server.url}/sites.vcf.gz") == (EXPECTED, {})


def test_undeclared_assembly_is_reported(tmp_path):
    write_sites(tmp_path / "old.vcf", positions=[18_000], header=["##reference=GRCh37"])
    with RangeServer(tmp_path) as server:
        assert_failure(query_frequencies(f"{server.url}/old.vcf.gz"), 'assembly = "GRCh37"')


def test_chrom_placeholder_selects_file(directory):
    keys = ["1:100:A:G", "2:200:A:G", "MT:300:A:G", "3:100:A:G"]
    with RangeServer(directory) as server:
        for root in (directory, server.url):
            frequencies, remarks = query_frequencies(f"{root}/part.chr{{chrom}}.vcf.gz", keys)
            assert frequencies == {keys[0]: 0.001, keys[1]: 0.002, keys[2]: 0.003}
            assert {key: remark[0] for key, remark in remarks.items()} == {keys[3]: "not_covered"}
    records, _ = query_source(directory / "part.chr{chrom}.vcf.gz", ["rs200"], "Variant", "rsid")
    assert records["chrom", "pos"].rows() == [("2", 200)]
    with pytest.raises(ConfigError, match="no file matches"):
        query_source(directory / "missing.{chrom}.vcf.gz")


def test_parquet_reads_only_required_row_groups(tmp_path):
    generator = random.Random(1)
    rows = [
        (chrom, pos, "A", "G", generator.random()) for chrom in "12X" for pos in range(1, 30_000)
    ]
    table = pl.DataFrame(rows, ["Chrom", "Pos", "ref", "alt", "cadd"], orient="row")
    table = table.with_columns(unread=pl.col("cadd").hash(), nested=pl.concat_list("Pos"))
    table.write_parquet(tmp_path / "scores.parquet", row_group_size=4000)
    table.drop("nested").write_csv(tmp_path / "scores.tsv", separator="\t")
    keys = ["1:29999:A:G", "2:1:A:G", "X:9000:A:G", "X:9000:A:T", "5:1:A:G"]
    settings = {
        "kind": "table",
        "columns": {"chrom": "chrom", "pos": 2, "ref": "ref", "alt": "alt"},
    }
    settings["scores"] = {"cadd": "cadd"}
    with RangeServer(tmp_path) as server:
        paths = tmp_path / "scores.tsv", tmp_path / "scores.parquet", f"{server.url}/scores.parquet"
        expected, *others = (query_source(path, keys, "Prediction", **settings) for path in paths)
    assert expected[0].height == 3
    assert all(
        records.equals(expected[0]) and remarks == expected[1] for records, remarks in others
    )
    assert server.byte_count < (tmp_path / "scores.parquet").stat().st_size / 4


def test_plan_estimates_whole_windows_for_an_unnormalized_vcf(directory, tmp_path, cli):
    with RangeServer(directory) as server:
        (config := tmp_path / "varweigh.toml").write_text(
            f"[sources.remote]\nkind = 'sites'\npath = '{server.url}/sites.vcf.gz'\n"
        )
        rows = cli("plan", *KEYS, "--config", config, "--format", "tsv").rows
    assert sum(int(row["bytes"]) for row in rows) == 15_300_000
    assert all("normalized = true" in row["note"] for row in rows)


def test_nothing_is_requested_without_consent_or_by_plan(directory, tiny, tmp_path, cli):
    vcf, config = tmp_path / "calls.vcf", tmp_path / "varweigh.toml"
    vcf.write_text(format_vcf([("1", 1022, ".", "G", "A", ".")]))
    with RangeServer(directory) as server:
        url = f"{server.url}/sites.vcf.gz"
        config.write_text(
            f"[sources.genes]\nkind = 'gene-models'\npath = '{tiny.genes}'\n"
            f"[sources.remote]\nkind = 'sites'\npath = '{url}?token=secret'\nnormalized = true\n"
        )
        assert "--consent" in cli("rank", vcf, "--config", config).err
        assert cli("rank", "1:1022:G:A", "--config", config, "--local").status == 0
        plan = cli("plan", *KEYS, "--config", config, "--format", "tsv")
        assert not server.requests
        rows = [row for row in plan.rows if row["source"] == "remote"]
        assert sum(int(row["requests"]) for row in rows) == 13
        assert sum(int(row["bytes"]) for row in rows) == 450_000
        result = varweigh.rank(vcf, config=config, consent=True)
        assert server.ranges
        assert url in result.run.configuration
        assert "secret" not in result.run.configuration + plan.out
        assert cli("sources", "check", "remote", "--config", config).status == 0


def test_subdomain_has_limits_of_its_domain():
    assert get_host_limits("https://ftp.1000genomes.ebi.ac.uk/file").rate == 0.5
    assert get_host_limits("https://notebi.ac.uk.example/file").rate == 50


CADD = {"chrom": 1, "pos": 2, "ref": 3, "alt": 4}


@pytest.mark.parametrize(
    ("pattern", "entity", "settings"),
    [
        ("gnomad-v4.1-exomes/*.bgz", "Frequency", {}),
        ("clinvar/*.gz", "ClinicalAssertion", {"kind": "clinvar"}),
        ("1000g-high-coverage/*.gz", "Frequency", {"kind": "genotypes"}),
        ("cadd/*.gz", "Prediction", {"kind": "table", "columns": CADD, "scores": {"cadd": 6}}),
        ("phylop/*.bw", "Prediction", {"kind": "bigwig", "method": "phylop"}),
    ],
)
def test_public_file_gives_same_records_over_http(shared, pattern, entity, settings):
    root = shared / "data/public-files"
    (path,) = root.glob(pattern)
    sites = [("17", str(pos), "A", "G") for pos in range(42_899_000, 43_300_000, 20_011)]
    if path.suffix != ".bw":
        with gzip.open(path, "rt") as lines:
            rows = [line.split("\t", 5) for line in lines if line[0] != "#"]
        first = 2 if settings.get("kind") == "table" else 3
        sites = [(r[0].removeprefix("chr"), r[1], *r[first : first + 2]) for r in rows]
        sites = sites[: -1 : len(sites) // 4] + sites[-1:]
    keys = [":".join(site) for site in sites if set(site[2] + site[3]) <= set("ACGT")]
    keys += [f"{chrom}:{int(pos) + 1}:T:C" for chrom, pos, *_ in sites]
    assembly = "GRCh37" if "cadd" in pattern else "GRCh38"
    with RangeServer(root) as server:
        expected, actual = (
            query_source(location, keys, entity, assembly=assembly, **settings)
            for location in (path, f"{server.url}/{path.relative_to(root)}")
        )
    assert expected[0].height
    assert actual[0].sort(pl.all()).equals(expected[0].sort(pl.all()))
    assert actual[1] == expected[1]
