"""A fake MyVariant.info that serves the synthetic data of `fake_ensembl`."""

import re
import shlex

from support.fake_ensembl import FIRST_UNKNOWN_RSID
from support.fake_server import ServiceSpec

from varweigh.testing import Response

MAX_HITS = 100_000
MAX_REGION_LENGTH = 1_000_000


def split_list(text):
    """Split a BioThings list parameter: at whitespace, '|', ',' and '+', except inside quotes."""
    lexer = shlex.shlex(text or "", posix=True)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r\n|,+", True, ""
    return list(lexer)


def select_fields(value, paths):
    """Return the parts of a document that the dotted `paths` name, and its metadata."""
    if isinstance(value, list):
        return [select_fields(item, paths) for item in value]
    if not isinstance(value, dict):
        return None
    selected = {}
    for name, item in value.items():
        subpaths = [path.partition(".")[2] for path in paths if path.startswith(f"{name}.")]
        if name in (*paths, "_id", "query", "notfound"):
            selected[name] = item
        elif subpaths and (child := select_fields(item, subpaths)):
            selected[name] = child
    return selected


def filter_documents(call, documents):
    paths = split_list(call.params["fields"])
    return [select_fields(document, paths) for document in documents]


def get_request_keys(call):
    return (
        split_list(call.params.get("ids") or call.params.get("q")) if call.method == "POST" else []
    )


def make_document(key):
    number = int(key[2:]) if key.startswith("rs") else int(re.search(r"g\.(\d+)", key)[1]) // 10
    if key.endswith("dup") or number >= FIRST_UNKNOWN_RSID:
        return {"query": key, "notfound": True}
    pos, term = 10 * number, "intron_variant" if number % 10 else "missense_variant"
    effect = {"effect": term, "feature_type": "transcript", "genename": f"GENE{number // 50}"}
    return {
        "query": key,
        "_id": f"chr1:g.{pos}A>G",
        "chrom": "1",
        "hg38": {"start": pos, "end": pos},
        "vcf": {"position": str(pos), "ref": "A", "alt": "G"},
        "dbsnp": {"rsid": f"rs{number}"},
        "snpeff": {"ann": effect | {"feature_id": f"NM_9{number // 50}.1"}},
        "gnomad_genome": {"af": {"af": 0.25}, "ac": {"ac": 25}, "an": {"an": 100}},
    } | ({} if number % 10 else {"dbnsfp": {"revel": {"score": number % 97 / 100}}})


def make_response(call, keys):
    if call.path.endswith("/metadata"):
        return {"build_version": "20260801"}
    if call.method == "GET":
        return make_region_page(call)
    if call.path == "/query" and len(keys) * int(call.params.get("size", 10)) > MAX_HITS:
        return Response({"success": False, "error": "Too many hits"}, 400)
    return filter_documents(call, map(make_document, reversed(keys)))


def make_region_page(call):
    """Return a `search_after` page, from a sparse set of sites: one in every 100 kb."""
    start, end = map(int, re.search(r":(\d+)-(\d+)", call.params["q"]).groups())
    if end - start >= MAX_REGION_LENGTH:
        return Response({"success": False, "error": "Range too large"}, 400)
    positions = range(-(-start // 100_000) * 100_000, end + 1, 100_000)
    offset = int(call.params["search_after"].replace("*", "0"))
    stop = offset + int(call.params["size"])
    hits = filter_documents(
        call, (make_document(f"rs{pos // 10}") for pos in positions[offset:stop])
    )
    cursor = {"_search_after": str(stop)} if stop < len(positions) else {}
    return {"total": len(positions), "hits": hits, **cursor}


def get_latency(call, keys, body):
    """A full batch takes about 3 s."""
    return 0.003 * len(keys)


SERVICE = ServiceSpec(1, 1000, get_request_keys, make_response, get_latency=get_latency)
