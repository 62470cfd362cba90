"""Look-ups from loopback services, beside the floor that their limits set and a plain script.

    python benchmarks/live.py [--sizes 500 10000] [--inputs alleles rsids]

The fake servers run in a separate process, enforce the documented limits and return synthetic
responses. Ensembl's delay is within what has been reported for 200 variants (1.3 to 3.4 s);
MyVariant.info's is assumed. Needs the `bench` extra.
"""

import argparse
import math
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import fake_ensembl, fake_myvariant
from support.fake_server import MAX_CONNECTIONS, FakeServer

SERVICES = {"ensembl": fake_ensembl.SERVICE, "myvariant": fake_myvariant.SERVICE}
ROUND_TRIP = 0.2
SECONDS_PER_VARIANT = {"ensembl": 0.01, "myvariant": 0.002}


def compute_latency(name, variants):
    return ROUND_TRIP + SECONDS_PER_VARIANT[name] * variants


def serve(pipe):
    def build_latency_function(name):
        # A stretch of sequence is read, not computed.
        return lambda keys: compute_latency(name, sum(".." not in key for key in keys))

    with ExitStack() as stack:
        servers = {
            n: stack.enter_context(FakeServer(s, delay=build_latency_function(n)))
            for n, s in SERVICES.items()
        }
        pipe.send({name: server.url for name, server in servers.items()})
        pipe.recv()
        pipe.send({name: (len(s.calls), s.violations) for name, s in servers.items()})


@contextmanager
def start_services():
    """Yield the services' URLs, and a dict that receives their request counts on exit."""
    parent_pipe, child_pipe = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=serve, args=(child_pipe,), daemon=True
    )
    process.start()
    requests = {}
    yield parent_pipe.recv(), requests
    parent_pipe.send("stop")
    for name, (count, breaches) in parent_pipe.recv().items():
        assert not breaches, f"{name}'s limits were broken: {breaches}"
        requests[name] = count
    process.join()


def compute_lower_bound(size):
    """Return the seconds for `size` variants with concurrent services and full batches."""
    ends = []
    for name, service in SERVICES.items():
        connection_end_times, start = [0.0] * MAX_CONNECTIONS, -math.inf
        for first in range(0, size, service.batch):
            start = max(start + 1 / service.rate, min(connection_end_times))
            connection_end_times[connection_end_times.index(min(connection_end_times))] = (
                start + compute_latency(name, min(service.batch, size - first))
            )
        ends += connection_end_times
    return max(ends)


def query_with_varweigh(numbers, by_rsid, urls):
    """Rank the variants with an empty cache."""
    import varweigh

    inputs = [f"rs{n}" if by_rsid else f"1:{10 * n}:A:G" for n in numbers]
    with tempfile.TemporaryDirectory() as cache:
        sources = {name: {"url": url} for name, url in urls.items()}
        table = varweigh.rank(inputs, config={"sources": sources, "cache": {"folder": cache}}).table
    assert set(table["status"]) == {"ranked"}
    return set(table.select("rsid", "consequence", "frequency").rows())


def query_with_script(numbers, by_rsid, urls):
    """Look the variants up with sequential requests, without ranking."""
    import requests
    from biothings_client import get_client

    route, field = ("id", "ids") if by_rsid else ("region", "variants")
    keys = [f"rs{n}" if by_rsid else f"1 {10 * n} . A G . . ." for n in numbers]
    terms = {}
    with requests.Session() as session:
        for first in range(0, len(keys), 200):
            body = {field: keys[first : first + 200]}
            for element in session.post(f"{urls['ensembl']}/vep/human/{route}", json=body).json():
                term = element["transcript_consequences"][0]["consequence_terms"][0]
                terms[element["colocated_variants"][0]["id"]] = term
    ids = keys if by_rsid else [f"chr1:g.{10 * n}A>G" for n in numbers]
    client = get_client("variant", url=urls["myvariant"])
    assert client.url == urls["myvariant"]
    fields = "dbsnp.rsid,dbnsfp,gnomad_genome,clinvar"
    hits = client.getvariants(ids, fields=fields, assembly="hg38", verbose=False)
    frequencies = {hit["dbsnp"]["rsid"]: hit["gnomad_genome"]["af"]["af"] for hit in hits}
    return {(rsid, term, frequencies[rsid]) for rsid, term in terms.items()}


def measure_client(client, size, by_rsid):
    with start_services() as (urls, requests):
        start, cpu = time.perf_counter(), time.process_time()
        answers = client(range(1, size + 1), by_rsid, urls)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    return answers, seconds, cpu, sum(requests.values())


def measure_script(size, by_rsid):
    measure_client(query_with_script, 1, True)
    return measure_client(query_with_script, size, by_rsid)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 10_000])
    kinds = ["alleles", "rsids"]
    parser.add_argument("--inputs", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--no-script", action="store_true", help="the script takes minutes")
    options = parser.parse_args()
    measure_client(query_with_varweigh, 1, True)  # so that imports are not counted
    cases = [(size, inputs == "rsids") for inputs in options.inputs for size in options.sizes]
    measurements = [measure_client(query_with_varweigh, *case) for case in cases]
    # The script mostly waits, so its runs go side by side, each with services of its own.
    with ProcessPoolExecutor(len(cases), multiprocessing.get_context("spawn")) as pool:
        runs = [pool.submit(measure_script, *case) for case in cases if not options.no_script]
    print("inputs\tvariants\tfloor_s\tvarweigh_s\tcpu_s\trequests\tover_floor\tscript_s\tspeed_up")
    for (size, by_rsid), (answers, seconds, cpu, requests), run in zip_longest(
        cases, measurements, runs
    ):
        row = [
            compute_lower_bound(size),
            seconds,
            cpu,
            requests,
            seconds / compute_lower_bound(size),
        ]
        if run:
            expected, script, *_ = run.result()
            assert answers == expected, "the answers differ"
            row += [script, script / seconds]
        print(kinds[by_rsid], size, *(f"{value:.3g}" for value in row), sep="\t")


if __name__ == "__main__":
    main()
