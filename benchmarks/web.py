"""The web service with 100,000 rows, with a large job beside small ones, and with 20 clients.

    python benchmarks/web.py DATA_DIR [--rows 100000]

DATA_DIR holds reference/grch37-chr22-20m. The large input is synthetic SNVs on that slice's genome,
from a fixed seed, scored with its real gene models and known variants.
"""

import argparse
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pysam

CONFIG = """folder = "{}"
assembly = "GRCh37"
genome = "genome.fa.gz"
sources.genes = {{ kind = "gene-models", path = "genes.ensembl75.gtf.gz" }}
sources.known = {{ kind = "sites", path = "known_variants.vcf.gz" }}
"""
START, END = 20_000_000, 21_000_000


def generate_snvs(genome: Path, count: int) -> str:
    bases = pysam.FastaFile(str(genome)).fetch("22", START, END).upper()
    rng = random.Random(1)
    offsets = sorted(
        rng.sample([offset for offset, base in enumerate(bases) if base != "N"], count)
    )
    return "".join(
        f"22:{START + offset + 1}:{bases[offset]}:{rng.choice('ACGT'.replace(bases[offset], ''))}\n"
        for offset in offsets
    )


@contextmanager
def start_server(directory: Path) -> Iterator[httpx.Client]:
    command = [Path(sys.executable).with_name("varweigh"), "serve", "--port", "0"]
    command += ["--config", directory / "config.toml", "--runs", directory / "runs"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().split()[-1]
            with httpx.Client(base_url=address, timeout=600, trust_env=False) as client:
                yield client
            peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            print(f"{'peak memory of the server':44}{int(peak) / 1000:8.0f} MB")
        finally:
            server.terminate()


def measure_request(send_request: Callable[[], httpx.Response]) -> float:
    start = time.perf_counter()
    send_request().raise_for_status()
    return time.perf_counter() - start


def print_timing(label: str, *seconds: float) -> None:
    spread = f"  median of {len(seconds)}; at most {max(seconds):.2f}" if seconds[1:] else ""
    print(f"{label:44}{statistics.median(seconds):8.2f} s{spread}", flush=True)


def measure_jobs(client: httpx.Client, large: str) -> str:
    def measure_small_job(_: int = 0) -> float:
        return measure_request(
            lambda: client.post("/api/rank?wait=300", json={"inputs": ["rs874100"]})
        )

    measure_small_job()
    print_timing("one variant, alone", *map(measure_small_job, range(5)))
    start = time.perf_counter()
    job = client.post("/api/rank/file?wait=0", files={"file": ("large.txt", large)}).json()["id"]
    concurrent_seconds = []
    while client.get(f"/api/jobs/{job}").json()["state"] in ("waiting", "running"):
        concurrent_seconds.append(measure_small_job())
    print_timing("the large job, from upload to stored", time.perf_counter() - start)
    print_timing("one variant, beside the large job", *concurrent_seconds)
    with ThreadPoolExecutor(20) as pool:
        print_timing("one variant, 20 clients at once", *pool.map(measure_small_job, range(20)))
    return job


def measure_pages(client: httpx.Client, run: str) -> None:
    best = client.get(f"/api/runs/{run}/rows?size=1").json()["rows"][0]["variant"]
    paths = {
        "results page": "",
        "  sorted by gene, last page": "?sort=gene&page=99999",
        "  text search": "?find=missense",
        "  condition, sorted by position": "?where=score>1&sort=variant",
        "variant page": f"/variant?name={best}",
    }
    for label, path in paths.items():
        address = f"/runs/{run}{path}"
        print_timing(
            label, *(measure_request(lambda address=address: client.get(address)) for _ in range(5))
        )
    print_timing("TSV download", measure_request(lambda: client.get(f"/api/runs/{run}?format=tsv")))
    edit = {"rules_text": "extends functional\nrule missense\n  weigh consequence +1\n"}
    address = f"/api/runs/{run}/rescore?format=tsv&wait=300"
    print_timing(
        "re-rank with an edited rule", measure_request(lambda: client.post(address, json=edit))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    reference = arguments.data.absolute() / "reference/grch37-chr22-20m"
    with TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "config.toml").write_text(CONFIG.format(reference))
        with start_server(directory) as client:
            run = measure_jobs(client, generate_snvs(reference / "genome.fa.gz", arguments.rows))
            measure_pages(client, run)
        with start_server(directory) as client:
            print_timing(
                "results page, first after a restart",
                measure_request(lambda: client.get(f"/runs/{run}")),
            )


if __name__ == "__main__":
    main()
