"""Fake Ensembl servers: one generates synthetic responses, and one replays recordings by key.

In the synthetic data rsN is A>G at 1:10*N, for N below a million, and every tenth is missense.
"""

import json
import re
from urllib.parse import unquote, urlsplit

from support.fake_server import ServiceSpec

from varweigh.testing import Response

FIRST_UNKNOWN_RSID = 1_000_000
TRANSCRIPT_COUNT = 6


def get_request_keys(call):
    return next(iter(call.json.values())) if call.method == "POST" else []


def parse_rsid_number(key):
    return int(key[2:]) if key.startswith("rs") else int(key.split()[1]) // 10


def make_vep_element(key, assembly="GRCh38"):
    number = parse_rsid_number(key)
    location = {"seq_region_name": "1", "start": 10 * number, "end": 10 * number, "strand": 1}
    gene = number // 50
    row = {
        "variant_allele": "G",
        "gene_id": f"ENSG9{gene:010}",
        "gene_symbol": f"GENE{gene}",
        "biotype": "protein_coding",
        "consequence_terms": ["intron_variant" if number % 10 else "missense_variant"],
        "cadd_phred": number % 30,
    } | ({} if number % 10 else {"revel": number % 97 / 100, "sift_score": 0.01})
    frequencies = dict.fromkeys(("af", "afr", "eas", "eur", "gnomadg", "gnomadg_nfe"), 0.25)
    colocated = {"id": f"rs{number}", "allele_string": "A/G", "frequencies": {"G": frequencies}}
    return {
        "input": key,
        "assembly_name": assembly,
        "allele_string": "A/G",
        "transcript_consequences": [
            row | {"transcript_id": f"ENST9{gene:08}{n:02}"} | ({} if n else {"canonical": 1})
            for n in range(TRANSCRIPT_COUNT)
        ],
        "colocated_variants": [colocated | location],
        **location,
    }


def make_vep_response(keys, elements):
    """Omit unresolved keys, as VEP does, or return HTTP 400 if every key is unresolved."""
    if keys and not elements:
        return Response({"error": [f"No variant found with ID '{key}'" for key in keys]}, 400)
    return elements[::-1]


def make_response(call, keys):
    if call.path == "/info/data":
        return {"releases": [116]}
    if call.path.startswith("/vep/"):
        return make_vep_response(
            keys,
            [make_vep_element(key) for key in keys if parse_rsid_number(key) < FIRST_UNKNOWN_RSID],
        )
    if call.path.startswith("/sequence/region"):
        return [
            make_sequence_record(region, lambda start, end: "A" * (end - start + 1))
            for region in keys
        ]
    return {} if call.path.startswith("/lookup/") else Response({"error": "page not found"}, 404)


def make_sequence_record(region, get_bases, assembly="GRCh38"):
    chrom, start, end = re.match(r"(\w+):(\d+)\.\.(\d+)", region).groups()
    name = f"chromosome:{assembly}:{chrom}:{start}:{end}:1"
    return {"query": region, "id": name, "seq": get_bases(int(start), int(end)), "molecule": "dna"}


def get_latency(call, keys, body):
    """A full VEP batch takes about 2 s. The LD figure is the slowest that was reported."""
    return 37.7 if call.path.startswith("/ld/") else 0.01 * len(keys)


SERVICE = ServiceSpec(15, 200, get_request_keys, make_response, get_latency=get_latency)


def _normalize_key(line):
    """Return (chrom, pos, ref, alt) for an allele in either VEP format, or else the key."""
    fields = line.replace("/", " ").split()
    return (*fields[:2], *fields[3:5]) if len(fields) >= 5 else line


def make_replay_handler(*files):
    """Return a handler that serves each recorded element to any request with its key."""
    vep, genes, by_path = {}, {}, {}
    for file in files:
        recording = json.loads(file.read_bytes())
        path, body = (
            unquote(urlsplit(recording["request"]["url"]).path),
            recording["response"]["body"],
        )
        by_path[path] = body
        if path.startswith("/vep/"):
            vep |= {_normalize_key(element["input"]): element for element in body}
        elif path.startswith("/lookup/") and "id" in body:
            genes |= {body["id"]: body, body.get("display_name"): body}

    def handle_call(call):
        keys = get_request_keys(call)
        if call.path.startswith("/vep/"):
            return make_vep_response(
                keys, [vep[_normalize_key(key)] for key in keys if _normalize_key(key) in vep]
            )
        if call.path.startswith("/lookup/"):
            return {key: genes[key] for key in keys if key in genes}
        if call.path.startswith("/overlap/"):
            start, end = map(int, call.path.rpartition(":")[2].split("-"))
            rows = [row for path in by_path if "/overlap/" in path for row in by_path[path]]
            return [row for row in rows if row["start"] <= end and start <= row["end"]]
        return by_path.get(call.path, Response({"error": "not recorded"}, 404))

    return handle_call
