"""The example's output in each format. UPDATE_SNAPSHOTS=1 rewrites the snapshots."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from lxml import etree, html

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(Z|\+00:00)?")
# The version, and serialized inputs whose comments and defaults are not output data.
MASKED_FIELDS = {"varweigh", "configuration", "rules_text", "beliefs_text", "profile_text"}
VCF = """\
##fileformat=VCFv4.2
##contig=<ID=22>
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO
22\t20779822\trs874100\tG\tC\t.\t.\t.
22\t20784217\trs882745\tC\tT\t.\t.\t.
"""


def run_command(*arguments, directory):
    command = [sys.executable, "-m", "varweigh", *arguments]
    environment = os.environ | {"COLUMNS": "200", "PYTHONUTF8": "1"}
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def assert_matches_snapshot(name, lines):
    assert lines
    actual = TIMESTAMP.sub("TIMESTAMP", "\n".join(lines)) + "\n"
    path = SNAPSHOT_DIRECTORY / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        path.write_text(actual, encoding="utf-8")
    assert actual == path.read_text(encoding="utf-8")


def mask_fields(fields):
    return {
        name: "MASKED" if value and name in MASKED_FIELDS else value
        for name, value in fields.items()
    }


def read_lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def flatten_json(value, prefix):
    if isinstance(value, dict) and prefix in ("", "/records"):
        return [line for key in value for line in flatten_json(value[key], f"{prefix}/{key}")]
    items = value if isinstance(value, list) and value else [value]
    return [f"{prefix} {json.dumps(item)}" for item in items]


def read_json(path):
    return flatten_json(json.loads(path.read_bytes(), object_hook=mask_fields), "")


def read_xml(path):
    lines = []
    for element in etree.parse(path).iter("*"):
        name = etree.QName(element).localname
        indent = " " * len(list(element.iterancestors()))
        text = "MASKED" if name in MASKED_FIELDS else (element.text or "").strip()
        lines.append(f"{indent}{name} {json.dumps(mask_fields(element.attrib))} {text}".rstrip())
    return lines


def read_graphml(path):
    root = etree.parse(path).getroot()
    names = {key.get("id"): key.get("attr.name") for key in root.iter("{*}key")}
    return [
        json.dumps([dict(element.attrib), {names[data.get("key")]: data.text for data in element}])
        for element in root.iter("{*}node", "{*}edge")
    ]


def read_parquet(path):
    table = pl.read_parquet(path)
    return [str(dict(table.schema)), *map(str, table.rows())]


def read_xlsx(path):
    workbook = openpyxl.load_workbook(path)
    return [str(workbook.sheetnames), *map(str, workbook.worksheets[0].values)]


def read_vcf(path):
    """Keep the records and each header's ID, Number and Type, without its description."""
    return [re.sub(r',Description=".*"', "", line) for line in read_lines(path)]


def extract_data(text):
    """Return the rsIDs, alleles and numbers in text."""
    return " ".join(re.findall(r"rs\d+|\d+:\d+:\w+:\w+|(?<![\w.])[-−]?\d+(?:\.\d+)?", text))


def read_html(path):
    rows = html.parse(path).xpath("(//table)[1]/tbody/tr")
    return [extract_data(" ".join(row.itertext())) for row in rows]


def read_svg(path):
    titles = etree.parse(path).iterfind(".//{*}title")
    return sorted(extract_data(title.text) for title in titles if re.match(r"rs\d", title.text))


READERS = {
    "tsv": read_lines,
    "csv": read_lines,
    "json": read_json,
    "xml": read_xml,
    "graphml": read_graphml,
    "parquet": read_parquet,
    "xlsx": read_xlsx,
    "vcf": read_vcf,
    "html": read_html,
    "svg": read_svg,
}
# The formats that hold the whole graph get one variant, which keeps their snapshots small.
INPUTS = {"json": ["rs874100"], "xml": ["rs874100"], "graphml": ["rs874100"], "vcf": ["input.vcf"]}


@pytest.mark.parametrize("output_format", READERS)
def test_output_matches_snapshot(output_format, tmp_path):
    (tmp_path / "input.vcf").write_text(VCF)
    name = f"output.{output_format}"
    inputs = INPUTS.get(output_format, [])
    run_command("rank", *inputs, "--example", "-o", name, directory=tmp_path)
    assert_matches_snapshot(output_format, READERS[output_format](tmp_path / name))


def test_table_matches_snapshot(tmp_path):
    output = run_command("rank", "--example", "--format", "table", directory=tmp_path)
    lines = [line.rstrip() for line in output.splitlines() if re.match(r"rank |\s*\d+ ", line)]
    assert_matches_snapshot("table", lines)


def test_xsd_names_match_snapshot(tmp_path):
    root = etree.fromstring(run_command("schema", "--format", "xsd", directory=tmp_path).encode())
    lines = []
    for element in root.iter("{*}element", "{*}complexType"):
        if name := element.get("name"):
            children = element.xpath(
                "(.|*[local-name()='complexType'])/*[local-name()='attribute']/@name"
            )
            lines.append(" ".join([etree.QName(element).localname, name, *children]))
    assert_matches_snapshot("xsd", sorted(lines))


def test_json_schema_names_match_snapshot(tmp_path):
    schema = json.loads(run_command("schema", directory=tmp_path))
    definitions = {"(root)": schema, **schema["$defs"]}
    lines = [" ".join([name, *value.get("properties", ())]) for name, value in definitions.items()]
    assert_matches_snapshot("json_schema", sorted(lines))
