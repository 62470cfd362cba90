"""Scattered sites in a remote `sites` file: requests, bytes and time, beside htslib.

    python benchmarks/remote.py [--windows 100] [--clustering 0.5] [--directory DIR]

The file is synthetic, and as wide and dense as gnomAD's joint VCF: about 8 kB of text and 1 kB
compressed a row, and 5 MB a tabix window. Rows are at random positions; `--clustering` is the
standard deviation of the log of their density between 256-base segments. There is one site in each
window. nginx serves the file on loopback, and delays each request by 50 ms. Requests and bytes come
from its log, and include the index and the header. Needs nginx, and 5 MB of disk a window.
"""

import argparse
import asyncio
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import pysam

from varweigh.io.bgzf import open_bgzf_writer
from varweigh.wrappers.registry import open_sources
from varweigh.wrappers.source import Environment, Request
from varweigh.wrappers.validation import build_key_frame

WINDOW_BASES, ROWS_PER_WINDOW, DELAY_SECONDS = 2**14, 5000, 0.05
FILE_NAME = "sites.vcf.bgz"
NGINX_CONFIG = """
daemon off; master_process off; pid {root}/nginx.pid; error_log {root}/error.log crit;
events {{}}
http {{
    log_format sizes '$request_method $bytes_sent';
    access_log {root}/access.log sizes;
    client_body_temp_path {root}; proxy_temp_path {root}; fastcgi_temp_path {root};
    uwsgi_temp_path {root}; scgi_temp_path {root};
    server {{
        listen 127.0.0.1:{port};
        location / {{ root {data}; auth_request /delay; }}
        location = /delay {{ internal; proxy_pass http://127.0.0.1:{delay_port}; }}
    }}
}}
"""


def generate_positions(window_count, clustering):
    random = np.random.default_rng(1)
    density = random.lognormal(0, clustering, window_count * WINDOW_BASES // 256).repeat(256)
    is_listed = random.random(len(density)) < density / density.mean() * ROWS_PER_WINDOW / 2**14
    return np.flatnonzero(is_listed) + 1


def write_sites(path, positions):
    random = np.random.default_rng(2)
    keys = [f"{name}_group{index}" for index in range(150) for name in ("XC", "XN", "XF")]
    values = random.integers(0, 10**5, (997, len(keys))) * (random.random((997, len(keys))) < 0.045)
    fillers = [";".join(map("joint_{}={}".format, keys, row, strict=True)) for row in values]
    header = ["##fileformat=VCFv4.2"]
    header += [f'##INFO=<ID=joint_{key},Number=1,Type=Integer,Description="">' for key in keys]
    header.append("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n")
    with path.open("wb") as file, open_bgzf_writer(file) as writer:
        writer.write("\n".join(header).encode())
        for pos in positions.tolist():
            info = f"AC={pos % 97 + 1};AN=1000000;{fillers[pos % 997]}"
            writer.write(f"chr1\t{pos}\t.\tA\tG\t.\tPASS\t{info}\n".encode())
    pysam.tabix_index(str(path), preset="vcf", force=True)


def start_delay_server():
    async def send_response(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        await asyncio.sleep(DELAY_SECONDS)
        writer.write(b"HTTP/1.0 204 No Content\r\n\r\n")
        writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(send_response, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server.sockets[0].getsockname()[1]


@contextmanager
def serve_directory(data, root):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = NGINX_CONFIG.format(root=root, data=data, port=port, delay_port=start_delay_server())
    (root / "nginx.conf").write_text(config)
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", root / "nginx.conf"]) as process:
        try:
            time.sleep(1)
            yield f"http://127.0.0.1:{port}/{FILE_NAME}"
        finally:
            process.terminate()


def query_varweigh(url, sites, cache):
    """Return the ALT count of each listed site."""
    config = {"sites": {"kind": "sites", "path": url, "normalized": True}}
    source = open_sources(config, Environment(cache=cache), cache)[0]["sites"]
    (offer,) = [offer for offer in source.offers() if offer.name == "frequency"]
    keys = build_key_frame("allele", [f"1:{pos}:A:G" for pos in sites])
    records = offer.ask(Request(keys, "GRCh38", frozenset(offer.gives))).records["Frequency"]
    asyncio.run(source.close())
    return {key: count for key, count in records["key", "allele_count"].rows() if count}


def query_htslib(url, sites, root):
    with chdir(root), pysam.TabixFile(url) as file:
        rows = [row.split("\t") for pos in sites for row in file.fetch("chr1", pos - 1, pos)]
    return {f"1:{row[1]}:A:G": int(row[7].split(";")[0][3:]) for row in rows}


def measure_query(label, query, site_count, log):
    log.write_text("")
    start = time.perf_counter()
    result = query()
    seconds = time.perf_counter() - start
    time.sleep(0.5)
    entries = [line.split() for line in log.read_text().splitlines()]
    kilobytes = sum(int(size) for _, size in entries) / 1000
    get_count = sum(method == "GET" for method, _ in entries)
    print(
        f"{label:30} {len(entries) / site_count:5.2f} requests and "
        f"{kilobytes / site_count:7.1f} kB a site; {get_count:4} GETs; {seconds:6.2f} s"
    )
    return result


def compare_readers(label, url, sites, root):
    log, cache = root / "access.log", root / label
    queries = {
        "varweigh": lambda: query_varweigh(url, sites, cache),
        "varweigh again": lambda: query_varweigh(url, sites, cache),
        "htslib": lambda: query_htslib(url, sites, root),
    }
    first, *others = (
        measure_query(f"{label}, {name}", query, len(sites), log) for name, query in queries.items()
    )
    assert all(other == first for other in others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=int, default=100)
    parser.add_argument("--clustering", type=float, default=0)
    parser.add_argument("--directory", type=Path, help="keep the file here between runs")
    arguments = parser.parse_args()
    positions, random = (
        generate_positions(arguments.windows, arguments.clustering),
        np.random.default_rng(3),
    )
    unlisted = np.setdiff1d(np.arange(1, positions[-1]), positions)
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        data = (
            arguments.directory or root
        ).absolute() / f"{arguments.windows}-{arguments.clustering:g}"
        if not (data / f"{FILE_NAME}.tbi").exists():
            data.mkdir(parents=True, exist_ok=True)
            write_sites(data / FILE_NAME, positions)
        size = (data / FILE_NAME).stat().st_size
        print(f"{len(positions):,} rows, {size / 1e6:,.0f} MB, {arguments.windows} sites")
        with serve_directory(data, root) as url:
            for label, candidates in (("listed", positions), ("unlisted", unlisted)):
                boundaries = np.arange(1, arguments.windows) * WINDOW_BASES
                groups = np.split(candidates, np.searchsorted(candidates, boundaries))
                compare_readers(label, url, [int(random.choice(group)) for group in groups], root)


if __name__ == "__main__":
    main()
