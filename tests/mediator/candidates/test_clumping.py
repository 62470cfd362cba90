import polars as pl
import pytest
from support.tables import open_toml_source, query_entity

from varweigh.errors import ConfigError
from varweigh.mediator.candidates.clumping import clump
from varweigh.schema.identifiers import format_allele_id, parse_allele_id


async def run_clump(neg_log_p_by_site, pairs=(), uncovered=(), queried=None, **thresholds):
    """Clump synthetic hits keyed by 'chrom:pos', and return {member: (locus, lead, by)}."""
    hits = pl.DataFrame(
        {
            "variant": [f"{s}:A:G" for s in neg_log_p_by_site],
            "neg_log_p": neg_log_p_by_site.values(),
        }
    )
    rows = [(f"{x}:A:G", f"{y}:G:A", r2) for a, b, r2 in pairs for x, y in ((a, b), (b, a))]
    links = pl.DataFrame(rows, {"variant": str, "proxy": str, "r2": float}, orient="row")

    async def fetch_linkage(leads, min_r2, sites):
        (queried if queried is not None else []).extend(leads)
        return links.filter(pl.col("variant").is_in(leads)), [f"{site}:A:G" for site in uncovered]

    loci = await clump(
        hits.with_columns(parse_allele_id(pl.col("variant"))), fetch_linkage, **thresholds
    )
    return {v[:-4]: (locus, lead[:-4], by) for v, locus, lead, _, by in loci.rows()}


async def test_clump_assigns_by_significance_within_thresholds():
    neg_log_p_by_site = {
        "1:10": 9.0,
        "1:20": 20,
        "1:30": 3,
        "1:40": 1,
        "1:50": 5,
        "1:600000": 4,
        "2:20": 30,
    }
    pairs = [("1:20", other, 0.5) for other in ("1:30", "1:40", "1:600000")]
    pairs += [("1:20", "1:10", 0.05), ("1:10", "1:30", 0.9), ("1:10", "1:50", 0.1)]
    assert await run_clump(neg_log_p_by_site, pairs) == {
        "2:20": (1, "2:20", "ld"),
        **dict.fromkeys(["1:20", "1:30"], (2, "1:20", "ld")),
        **dict.fromkeys(["1:10", "1:50"], (3, "1:10", "ld")),
    }


async def test_clump_uses_distance_for_uncovered_lead():
    neg_log_p_by_site = {"1:10": 20.0, "1:20": 3, "1:900000": 15, "1:900010": 12, "1:900020": 10}
    assert await run_clump(neg_log_p_by_site, uncovered=["1:10", "1:900010"]) == {
        **dict.fromkeys(["1:10", "1:20"], (1, "1:10", "distance")),
        "1:900000": (2, "1:900000", "ld"),
        "1:900010": (2, "1:900000", "distance"),
        "1:900020": (3, "1:900020", "ld"),
    }


async def test_clump_queries_one_lead_per_peak():
    neg_log_p_by_site, queried = {f"1:{pos}": 100.0 - pos for pos in range(1, 50)}, []
    assert (
        len(
            await run_clump(
                neg_log_p_by_site,
                [("1:1", site, 0.9) for site in neg_log_p_by_site],
                queried=queried,
            )
        )
        == 49
    )
    assert queried == ["1:1:A:G"]


async def test_clump_handles_no_leads_and_rejects_invalid_p1():
    assert await run_clump({"1:10": 3.0}) == {}
    with pytest.raises(ConfigError, match=r"p1 \(8\)"):
        await run_clump({"1:10": 3.0}, p1=8)


@pytest.mark.parametrize("genome", [None, "genome.fa.gz"])
async def test_clump_matches_plink(shared, genome):
    directory = shared / "data/reference/grch37-chr22-20m"
    genotypes = open_toml_source(
        directory, 'path = "1000g.eur489.bed"', "genotypes", genome and directory / genome
    )
    gwas = pl.read_csv(directory / "gwas.bolt-lmm.tsv", separator="\t", infer_schema_length=None)
    hits = gwas.select(
        variant=format_allele_id("CHR", "BP", "ALLELE1", "ALLELE0"),
        chrom=pl.col("CHR").cast(str),
        pos="BP",
        neg_log_p=-pl.col("P_BOLT_LMM").log10(),
    )
    bim = (line.split() for line in (directory / "1000g.eur489.bim").read_text().splitlines())
    positions = {row[1]: int(row[3]) for row in bim}

    async def fetch_linkage(leads, min_r2, sites):
        response = query_entity(genotypes, "Linkage", *leads, min_r2=min_r2)
        return response.records.rename({"key": "variant"}), response.gaps

    loci = (await clump(hits, fetch_linkage)).join(hits, on="variant", maintain_order="left")
    actual = [
        (p[0], set(p[1:])) for p in loci.group_by("locus", maintain_order=True).agg("pos")["pos"]
    ]
    lines = (directory / "truth/clumps.eur489.plink.txt").read_text().split("\n")[1:3]
    assert actual == [
        (int(row[3]), {positions[name[:-3]] for name in row[-1].split(",")})
        for row in map(str.split, lines)
    ]
