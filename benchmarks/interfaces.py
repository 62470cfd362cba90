"""Every command and output format through the command line, Python and HTTP, on a genome.

    python benchmarks/interfaces.py WORKLOAD [--only WORD ...] [--sumstats SLICE [--rows 10000000]]

WORKLOAD is a directory that `genome.py` wrote. Each case runs on one allele and on the scattered
alleles, after a first run has compiled the stores. Labels and interactions are synthetic. Commands
are timed as whole processes. Python calls and requests are timed after imports, since one allele's
are run twice. With `--sumstats`, the tables of `sumstats.py`'s workload are timed too; it is
written beside WORKLOAD, or reused if it is there.
"""

import argparse
import os
import shutil
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from processes import VARWEIGH, measure_command
from sumstats import write_genome
from web import start_server

import varweigh

FORMATS = ("tsv", "csv", "parquet", "xlsx", "vcf", "json", "xml", "graphml")
CONFIG = "--config config.toml"
COMMANDS = {
    "rank --save": f"rank input.vcf {CONFIG} --save plain.run",
    "rank --from": "rank --from plain.run --tissue liver --save liver.run",
    "rank": f"rank input.vcf {CONFIG}",
    **{f"rank, {name}": f"rank input.vcf {CONFIG} -o out.{name}" for name in (*FORMATS, "html")},
    "rank --by gene": f"rank input.vcf {CONFIG} --by gene -o out.tsv",
    "explain --in": f"explain {{allele}} --in input.vcf {CONFIG}",
    "explain --from": "explain {allele} --from plain.run",
    "diff": "diff plain.run liver.run",
    "query": f"query input.vcf->Consequence->Gene {CONFIG} -o out.tsv",
    "contexts": f"contexts input.vcf {CONFIG} --tissue liver --tissue blood",
    "plan": f"plan input.vcf {CONFIG}",
    "priors": "priors genes.txt --config network.toml -o out.tsv",
}
LABEL_COMMANDS = {
    "evaluate": f"evaluate labels.tsv {CONFIG} -o evaluation",
    "calibrate": f"calibrate labels.tsv {CONFIG} -o fitted.rules",
}
COMMANDS_WITHOUT_INPUT = {
    "sources": f"sources {CONFIG}",
    "rules check": f"rules check functional {CONFIG}",
    "data list": "data list",
    "schema": "schema",
    "cache": "cache",
}
SUMSTATS = "rank sumstats.tsv --clump --population EAS --config varweigh.toml"
SUMSTATS_COMMANDS = {
    "alleles": f"{SUMSTATS} -o {{directory}}/alleles.tsv",
    "--by gene": f"{SUMSTATS} --by gene -o {{directory}}/genes.tsv",
    "xlsx": f"{SUMSTATS} -o {{directory}}/all.xlsx",
}
NETWORK_CONFIG = """[sources.network]
kind = "table"
path = "network.tsv"
gives = "Interaction"
columns = { gene = "gene", partner = "partner", origins = "pmid" }
"""


class Timings:
    """The wall seconds of each case for each input, and the last input's CPU seconds and memory."""

    def __init__(self, words):
        self.words, self.seconds, self.details = words, {}, {}

    def is_selected(self, name):
        return any(word in name for word in self.words)

    def time_command(self, name, arguments):
        if self.is_selected(name):
            usage = measure_command([*VARWEIGH, *arguments.split()])
            self._add(name, usage.seconds, f"{usage.cpu:.1f} | {usage.megabytes:,.0f}")

    def time_call(self, name, function, is_repeated):
        if self.is_selected(name):
            if is_repeated:
                function()
            start, cpu_start = time.perf_counter(), time.process_time()
            function()
            cpu = f"{time.process_time() - cpu_start:.1f}" if name.startswith("Python") else ""
            self._add(name, time.perf_counter() - start, f"{cpu} | ")

    def _add(self, name, seconds, details):
        self.seconds.setdefault(name, {})[self.input_name] = seconds
        self.details[name] = details

    def print_table(self, *input_names):
        print(f"| Case | {', s | '.join(input_names)}, s | CPU, s | MB |")
        print("|---" * (len(input_names) + 3) + "|")
        for name, seconds in self.seconds.items():
            cells = [f"{seconds[i]:.2f}" if i in seconds else "" for i in input_names]
            print(f"| {name} | {' | '.join(cells)} | {self.details[name]} |", flush=True)


def write_inputs(workload, row_count):
    """Write the inputs for the first `row_count` scattered alleles, and return their table."""
    lines = pl.read_lines(workload / "scattered.vcf.gz").to_series()
    is_header = lines.str.starts_with("#")
    rows = [*lines.filter(is_header), *lines.filter(~is_header)[:row_count]]
    Path("input.vcf").write_text("\n".join(rows) + "\n")
    standard_config = (workload / "standard.toml").read_text()
    Path("config.toml").write_text(f'folder = "{workload}"\n{standard_config}')
    measure_command([*VARWEIGH, *f"rank input.vcf {CONFIG} -o expected.tsv".split()])
    table = pl.read_csv("expected.tsv", separator="\t", infer_schema_length=None)
    random = np.random.default_rng(1)
    is_positive = table["score"] + random.logistic(size=table.height) > 2
    table.select("variant", label=is_positive.cast(int)).write_csv("labels.tsv", separator="\t")
    genes = table["gene"].drop_nulls().unique(maintain_order=True)
    # A tile's copy of a clone-based name, such as AC006547.14-T36, would not parse as a gene.
    symbols = genes.filter(~genes.str.contains(".", literal=True))
    Path("genes.txt").write_text("\n".join(symbols[:100]))
    ends = {end: random.choice([*genes, "PARTNER"], 10 * len(genes)) for end in ("gene", "partner")}
    network = pl.DataFrame(ends).with_columns(pmid=pl.format("pmid:{}", pl.row_index() // 4))
    network.write_csv("network.tsv", separator="\t")
    Path("network.toml").write_text(NETWORK_CONFIG)
    return table


def time_commands(timings, table):
    commands = COMMANDS | (LABEL_COMMANDS if table.height > 1 else COMMANDS_WITHOUT_INPUT)
    for name, arguments in commands.items():
        timings.time_command(f"CLI: {name}", arguments.format(allele=table["variant"][0]))


def time_python_calls(timings, table):
    rank = partial(varweigh.rank, "input.vcf", config="config.toml")
    result = rank(keep=True)
    assert result.table["variant"].equals(table["variant"]), "Python ranks differently"
    calls = {
        "rank": lambda: rank().table,
        "rank(keep=True)": lambda: rank(keep=True).table,
        **{f"write, {name}": partial(result.write, f"out.{name}") for name in FORMATS},
        "save": partial(result.save, "python.run"),
        "load": lambda: varweigh.load("python.run").table,
        "rescore": lambda: result.rescore(tissue="liver").table,
        "explain": partial(result.explain, table["variant"][0]),
        "genes": lambda: rank(by="gene").genes,
        "query": partial(varweigh.query, "input.vcf -> Consequence -> Gene", config="config.toml"),
    }
    for name, function in calls.items():
        timings.time_call(f"Python: {name}", function, is_repeated=table.height == 1)


def time_requests(timings, table):
    with start_server(Path.cwd()) as client:

        def send_request(method, path, **options):
            return client.request(method, path, **options).raise_for_status()

        upload = {"file": ("input.vcf", Path("input.vcf").read_bytes())}
        rank = partial(send_request, "POST", "/api/rank/file?wait=300&format=tsv", files=upload)
        response, allele = rank(), table["variant"][0]
        assert response.content == Path("expected.tsv").read_bytes(), "the server ranks differently"
        run, get = response.headers["content-location"], partial(partial, send_request, "GET")
        rescore_path = f"{run}/rescore?wait=300&format=tsv"
        requests = {
            "rank": rank,
            **{f"download, {n}": get(f"{run}?format={n}") for n in (*FORMATS, "html", "run")},
            "rows": get(f"{run}/rows"),
            "genes": get(f"{run}/genes"),
            "explain": get(f"{run}/explain?variant={allele}"),
            "results page": get(run.removeprefix("/api")),
            "variant page": get(f"{run.removeprefix('/api')}/variant?name={allele}"),
            "rescore": partial(send_request, "POST", rescore_path, json={"tissue": "liver"}),
        }
        for name, function in requests.items():
            timings.time_call(f"HTTP: {name}", function, is_repeated=table.height == 1)


def time_sumstats(timings, workload, slice_directory, row_count):
    if not workload.exists():
        with chdir(staging_directory := Path(tempfile.mkdtemp(dir=workload.parent))):
            write_genome(slice_directory, row_count)
        staging_directory.rename(workload)
    directory = Path.cwd()
    with chdir(workload):
        for name, arguments in ({"first run": SUMSTATS} | SUMSTATS_COMMANDS).items():
            timings.time_command(f"sumstats: {name}", arguments.format(directory=directory))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("workload", type=lambda text: Path(text).absolute())
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the names of cases")
    parser.add_argument("--sumstats", type=lambda text: Path(text).absolute(), metavar="SLICE")
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    timings = Timings(arguments.only)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["XDG_CACHE_HOME"] = directory
        for timings.input_name, row_count in (("One", 1), ("Scattered", None)):
            table = write_inputs(arguments.workload, row_count)
            for time_cases in (time_commands, time_python_calls, time_requests):
                time_cases(timings, table)
            shutil.rmtree("runs")
        timings.print_table("One", "Scattered")
        if arguments.sumstats:
            timings = Timings([""])
            timings.input_name = f"{arguments.rows:,} rows"
            workload = arguments.workload.with_name(f"sumstats-{arguments.rows}")
            time_sumstats(timings, workload, arguments.sumstats, arguments.rows)
            timings.print_table(timings.input_name)


if __name__ == "__main__":
    main()
