"""Rank the synthetic genome on one and on two single-thread Dask workers, on loopback.

    python benchmarks/cluster.py WORKLOAD [--config standard.toml] [--repeats 3]

WORKLOAD is the `660-tiles` directory that genome.py writes. The serial time is that of Amdahl's
law through the two wall times, so it includes the client's competition for a core.
"""

import argparse
import filecmp
import tempfile
import time
from pathlib import Path

from distributed import LocalCluster
from processes import VARWEIGH, measure_command

PROJECTED_WORKER_COUNT = 32


def measure_cluster(command, output, worker_count, repeats):
    """Return the client's usage and the workers' CPU seconds, after a run that warms them up."""
    with (
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            preload=["varweigh.cli.allocators"],
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            env={"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        ) as cluster,
        cluster.get_client() as client,
    ):
        command = [*command, "--scheduler", cluster.scheduler_address]
        measure_command(command)
        start = sum(client.run(time.process_time).values())
        usage = measure_command(command, output, repeats)
        return usage, (sum(client.run(time.process_time).values()) - start) / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--config", default="standard.toml")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    input_path, config_path = (arguments.workload / n for n in ("input.vcf.gz", arguments.config))
    command = [*VARWEIGH, "rank", input_path, "--config", config_path, "--format", "tsv"]
    seconds = []
    with tempfile.TemporaryDirectory() as directory:
        expected, output = Path(directory, "local.tsv"), Path(directory, "cluster.tsv")
        measure_command(command, expected)
        for worker_count in (1, 2):
            usage, cpu = measure_cluster(command, output, worker_count, arguments.repeats)
            assert filecmp.cmp(expected, output, shallow=False), "the outputs differ"
            print(f"{worker_count} worker(s): {cpu:.1f} s of CPU. Client: {usage}")
            seconds.append(usage.seconds)
    one, two = seconds
    serial = min(max(2 * two - one, 0), one)
    projected = serial + (one - serial) / PROJECTED_WORKER_COUNT
    print(f"Two workers are {one / two:.2f} times as fast as one, with the same bytes.")
    print(f"Serial: {serial:.1f} s, {serial / one:.0%} of the time on one worker.")
    print(f"{PROJECTED_WORKER_COUNT} workers would be {one / projected:.1f} times as fast as one.")


if __name__ == "__main__":
    main()
