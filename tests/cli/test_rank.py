import inspect
import json
import shutil
import socket
import subprocess
import sys

import pytest
from support.synthetic_source import make_synthetic_config, make_synthetic_source

import varweigh
from varweigh.wrappers.source import Environment

COLUMNS = ["rank", "input", "variant", "rsid", "gene", "consequence", "score", "status", "reason"]


def test_example_ranks_without_arguments(cli):
    invocation = cli("rank", "--example", "--format", "tsv")
    assert invocation.status == 0
    assert list(invocation.rows[0])[:9] == COLUMNS
    assert (invocation.rows[0]["rsid"], invocation.rows[0]["gene"]) == ("rs874100", "SCARF2")


def test_only_terminal_table_is_truncated(cli):
    arguments = ("rank", "22:20770000-20800000", "--example")
    all_rows = cli(*arguments, "--format", "tsv").rows
    terminal_output = cli(*arguments).out
    assert all_rows[19]["rsid"] in terminal_output
    assert all_rows[20]["rsid"] not in terminal_output
    assert len(cli(*arguments, "--format", "tsv", "--top", "3").rows) == 3


@pytest.mark.parametrize("suffix", ["tsv", "csv", "xlsx", "parquet", "json", "xml", "graphml"])
def test_output_suffix_selects_format(cli, tiny, tmp_path, suffix):
    out = tmp_path / f"out.{suffix}"
    assert cli("rank", "rs4", "--config", tiny.config, "-o", out)[:2] == (0, "")
    signatures = {
        "tsv": b"rank\t",
        "csv": b"rank,",
        "xlsx": b"PK",
        "parquet": b"PAR1",
        "json": b"{",
    }
    assert (
        out.read_bytes().removeprefix(b"\xef\xbb\xbf").startswith(signatures.get(suffix, b"<?xml"))
    )


def test_vcf_format_annotates_input(cli, tiny):
    invocation = cli("rank", tiny.sites, "--config", tiny.config, "--format", "vcf")
    (line,) = (line for line in invocation.out.splitlines() if "\trs4\t" in line)
    assert "AF=0.0001" in line
    assert "stop_gained" in line


def test_output_never_overwrites_input_files(cli, tiny, tmp_path):
    directory = shutil.copytree(tiny.config.parent, tmp_path / "copy")
    for name in ("sites.vcf", "genome.fa", "varweigh.toml"):
        original_content = (directory / name).read_bytes()
        invocation = cli(
            "rank",
            "rs4",
            "--config",
            directory / "varweigh.toml",
            "--format",
            "tsv",
            "-o",
            directory / name,
        )
        assert invocation.status != 0
        assert (directory / name).read_bytes() == original_content


def test_saved_run_reproduces_output_without_sources(cli, tiny, tmp_path):
    directory = shutil.copytree(tiny.config.parent, tmp_path / "copy")
    run_path = tmp_path / "a.run"
    first = cli(
        "rank",
        "ALPHA",
        "--config",
        directory / "varweigh.toml",
        "--save",
        run_path,
        "--format",
        "json",
    )
    shutil.rmtree(directory)
    assert cli("rank", "--from", run_path, "--format", "json").out == first.out
    cli("rank", "--from", run_path, "--rules", "mendelian", "--save", tmp_path / "b.run")
    assert "(known)" in cli("diff", run_path, tmp_path / "b.run", "--format", "tsv").out


def test_explain_lists_source_records(cli, tiny):
    invocation = cli("explain", "rs4", "--config", tiny.config)
    assert "term = stop_gained" in invocation.out
    assert "[genes;" in invocation.out
    (explanation,) = json.loads(
        cli("explain", "rs4", "--config", tiny.config, "--format", "json").out
    )
    assert f"{explanation['row']['score']:+.2f} in all" in invocation.out


def test_explain_reports_filter_reason(cli, tiny):
    invocation = cli(
        "explain", "rs6", "--in", "ALPHA", "--where", "frequency < 0.1", "--config", tiny.config
    )
    assert "Filtered: fails --where frequency < 0.1" in invocation.out


def test_plan_estimates_requests_offline(cli):
    invocation = cli("plan", "rs7412", "rs429358", "--offline", "--format", "tsv")
    (vep,) = (
        row for row in invocation.rows if (row["source"], row["sends"]) == ("ensembl", "rsIDs")
    )
    assert (vep["keys"], vep["requests"]) == ("2", "1")


def test_contexts_compares_tissues_and_profiles(cli, tiny, tmp_path):
    lab = make_synthetic_source(
        Qtl=[{"key": "1:25000:A:C", "gene": "BETA", "p_value": 1e-30, "tissue": "liver"}]
    )
    varweigh.rank(["rs6", "rs7"], config=make_synthetic_config(tiny, lab=lab)).save(
        tmp_path / "a.run"
    )
    arguments = ("contexts", "--from", tmp_path / "a.run", "--format", "tsv", "--tissue")
    top_row = cli(*arguments, "liver", "--tissue", "brain").rows[0]
    assert top_row["rsid"] == "rs7"
    assert float(top_row["score_liver"]) > 2 * float(top_row["score_brain"])
    assert [row["match"] for row in cli(*arguments, "brain", "--audit").rows] == ["mismatch"]
    (tmp_path / "same.toml").write_text(cli("contexts", "--show-profile").out)
    rank_changes = cli(*arguments, "liver", "--against", tmp_path / "same.toml").rows
    assert [row["moved"] for row in rank_changes] == ["0", "0"]


def test_schema_prints_json_schema_and_xsd(cli):
    assert "Qtl" in json.loads(cli("schema").out)["$defs"]
    assert 'name="Qtl"' in cli("schema", "--format", "xsd").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rank", "--offline"], "--example"),
        (["rank", "missing.vcf", "--example"], "missing.vcf"),
        (["rank", "rs1", "--config", "missing.toml"], "missing.toml"),
        (["rank", "--example", "--assembly", "hg18"], "GRCh37 or GRCh38"),
        (["rank", "--example", "--rules", "mendellian"], "mendelian"),
        (["rank", "--example", "--ld", "80"], "ld = 80"),
        (["rank", "--example", "--formula", "3"], "--method combined"),
        (["rank", "--example", "--column", "beta"], "ROLE=NAME"),
        (["rank", "--from", "missing.run"], "missing.run"),
        (["rank", "--example", "--from", "a.run"], "--from queries none"),
    ],
)
def test_usage_error_exits_2_with_suggestion(cli, arguments, message):
    invocation = cli(*arguments)
    assert (invocation.status, invocation.out) == (2, "")
    assert message in invocation.err


def test_unreachable_sources_suggest_example(cli, tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        (tmp_path / "c.toml").write_text(f'[sources.ensembl]\nurl = "{url}"\nbackoff = 0.01\n')
        invocation = cli("rank", "rs7412", "--config", tmp_path / "c.toml")
    assert invocation.status == 1
    assert "ensembl" in invocation.err
    assert "--example" in invocation.err


def test_closed_pipe_and_full_disk_print_no_traceback():
    command = [sys.executable, "-m", "varweigh", "rank", "--example", "--format", "json", "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    with open("/dev/full", "w") as full_device:  # noqa: PTH123
        invocation = subprocess.run(
            command, stdout=full_device, stderr=subprocess.PIPE, text=True, check=False
        )
    assert invocation.returncode == 1
    assert invocation.stderr.startswith("Error:")


def test_help_imports_no_heavy_dependency():
    code = (
        "import sys, typer, varweigh.cli.app as cli; typer.main.get_command(cli.create_app());"
        "print({'polars', 'pydantic', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_package_exports_public_names():
    assert all(getattr(varweigh, name) for name in varweigh.__all__)
    assert varweigh.__all__ == [
        "Mediator",
        "Result",
        "VarweighError",
        "__version__",
        "load",
        "plot",
        "priors",
        "query",
        "rank",
        "reliability",
    ]


def test_tied_proxies_are_ordered_by_r2(cli):
    rows = cli("rank", "rs12628193", "--example", "--ld", "0.2", "--format", "tsv").rows
    missense = [row["rsid"] for row in rows if row["consequence"] == "missense_variant"]
    assert missense.index("rs874100") < missense.index("rs874101")


def test_public_signatures_are_inspectable():
    # An annotation that names a lazily imported type has to be quoted, or this raises NameError.
    callables = [
        getattr(varweigh, name) for name in ("load", "priors", "query", "rank", "reliability")
    ]
    for public_class in (varweigh.Mediator, varweigh.Result, Environment):
        members = inspect.getmembers(public_class, inspect.isfunction)
        callables += [
            public_class,
            *(method for name, method in members if not name.startswith("_")),
        ]
    assert all(inspect.signature(function).parameters for function in callables)
