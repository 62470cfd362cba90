"""Distributed ranking on a real Dask scheduler with two worker processes, on loopback."""

import importlib.util
import json
import os
import subprocess
import sys
import time

import pytest
from support.synthetic_genome import SEQUENCE
from support.synthetic_source import make_synthetic_config, make_synthetic_source

import varweigh
from varweigh.io import bgzf, bgzf_ranges
from varweigh.mediator.execution import partitions
from varweigh.mediator.execution.dask import DaskExecutor

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("distributed"), reason="needs the dask extra"
)

ALLELES = [
    f"1:{pos}:{SEQUENCE[pos - 1]}:{alt}"
    for pos in range(1001, 1061)
    for alt in "ACGT"
    if alt != SEQUENCE[pos - 1]
]

# The first worker to query this source sends itself SIGKILL, as the OOM killer would.
FATAL = """
import os, signal
from pathlib import Path
from varweigh.wrappers.source import Offer, Reply, Source

class Fatal(Source):
    def offers(self):
        return [Offer("all", "allele", ("Prediction",), self.fetch_records)]

    def fetch_records(self, request):
        if "KILL_MARKER_FILE" in os.environ:
            try:
                Path(os.environ["KILL_MARKER_FILE"]).touch(exist_ok=False)
            except FileExistsError:
                return Reply()
            os.kill(os.getpid(), signal.SIGKILL)
        return Reply()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    common_arguments = [
        "--scheduler-file",
        directory / "scheduler.json",
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    roles = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    environment = os.environ | {"KILL_MARKER_FILE": str(directory / "kill_marker")}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *role, *common_arguments],
            env=environment,
            cwd=directory,
            stderr=subprocess.DEVNULL,
        )
        for role in roles
    ]
    try:
        for _ in range(600):
            if (directory / "scheduler.json").exists() and (
                text := (directory / "scheduler.json").read_text()
            ).strip().endswith("}"):
                break
            time.sleep(0.1)
        yield json.loads(text)["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def write_and_read_bytes(result, path):
    result.write(path)
    return path.read_bytes()


def test_output_is_identical_after_worker_is_killed(cluster, tiny, tmp_path, monkeypatch):
    address, workers = cluster
    (tmp_path / "fatal.py").write_text(FATAL)
    config = make_synthetic_config(tiny, fatal={"kind": str(tmp_path / "fatal.py")})
    local = varweigh.rank(ALLELES, config=config)
    monkeypatch.setattr(partitions, "MAX_PARTITION_SIZE", 40)
    distributed = varweigh.rank(ALLELES, config=config, scheduler=address)
    assert write_and_read_bytes(distributed, tmp_path / "a.tsv") == write_and_read_bytes(
        local, tmp_path / "b.tsv"
    )
    assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]


def test_workers_read_ranges_of_bgzipped_input(cluster, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(bgzf, "_BLOCK_BYTES", 100)
    monkeypatch.setattr(bgzf_ranges, "RANGE_BYTES", 2000)
    lines = ["##fileformat=VCFv4.2", "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT kid"]
    for index, allele in enumerate(ALLELES):
        chrom, pos, ref, alt = allele.split(":")
        lines.append(f"{chrom} {pos} . {ref} {alt} . . . GT:DP {index % 2}/1:{index}")
    with (
        (path := tmp_path / "input.vcf.gz").open("wb") as file,
        bgzf.open_bgzf_writer(file) as stream,
    ):
        stream.write("\r\n".join([*lines, "1 5"]).replace(" ", "\t").encode())
    map_tasks, task_results = DaskExecutor.map_tasks, []

    def record_results(*arguments):
        task_results.extend(map_tasks(*arguments))
        return task_results

    monkeypatch.setattr(DaskExecutor, "map_tasks", record_results)
    config = make_synthetic_config(tiny)
    distributed = varweigh.rank(path, config=config, scheduler=cluster[0])
    local = varweigh.rank(path, config=config)
    assert len(task_results) > 1
    assert distributed.entries.equals(local.entries)
    assert distributed.family.genotypes.equals(local.family.genotypes)
    assert distributed.table.equals(local.table)


def test_costly_sources_are_queried_only_by_client(cluster, tiny, tmp_path, monkeypatch):
    scores = [{"key": "1:1017:C:T", "method": "revel", "score": 0.9}]
    config = make_synthetic_config(
        tiny, web=make_synthetic_source(Prediction=scores, remote=True, log=tmp_path / "log")
    )
    monkeypatch.setattr(partitions, "MAX_PARTITION_SIZE", 100)
    distributed = varweigh.rank(ALLELES, config=config, scheduler=cluster[0])
    assert (tmp_path / "log").read_text().split() == ALLELES
    assert (tmp_path / "log.pid").read_text().split() == [str(os.getpid())] * 4
    assert distributed.table.equals(varweigh.rank(ALLELES, config=config).table)
