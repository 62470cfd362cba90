import polars as pl

import varweigh
from varweigh.formats.inputs import read_inputs
from varweigh.formats.inputs.pedigree import parse_pedigree
from varweigh.mediator.study.family.loading import collect_calls, load_family
from varweigh.mediator.study.family.segregation import Segregation
from varweigh.mediator.study.family.selection import select_people
from varweigh.schema.results import RankingOptions

CUSTOM_MODEL = "autosomal_dominant_incomplete_penetrance"
CUSTOM_RULES = """
line segregation best

rule incomplete_penetrance
  when    Genotype with role = proband and call contains "1" and reliable
  unless  Genotype with affected and zygosity = reference
  weigh   segregation +1
"""


def split_alleles(record):
    site, _, alts = record.rpartition(":")
    return [f"{site}:{alt}" for alt in alts.split(",")]


def compute_fits(directory, vcf, ped, family_id, expected_calls):
    """Return `yes` or `possible` by (input, model), with the genes that the peers used."""
    ped_text = (directory / ped).read_text()
    members = parse_pedigree(ped_text)[0][family_id]
    parsed_inputs = read_inputs(directory / vcf, samples={person.sample for person in members})
    proband = next((person.sample for person in members if person.affected), None)
    if proband is None:
        return {}
    people, _ = select_people(parsed_inputs, RankingOptions(ped_text=ped_text, proband=proband))
    entries = parsed_inputs[0].rows.select(
        "input", "flags", variant=pl.concat_str("chrom", "pos", "ref", "alt", separator=":")
    )
    family, _ = load_family(collect_calls(people, parsed_inputs), entries, "GRCh37")
    genes = expected_calls.select(pl.col("gene").str.split(","), input="alleles")
    genes = genes.explode("gene").explode("input")
    candidates = entries.join(genes.unique(), on="input").select(
        "variant", "gene", consequence=pl.lit(None, pl.String), score=0
    )
    records = Segregation(family, candidates).build_records().join(entries, on="variant")
    return {(row["input"], row["model"]): row["fit"] for row in records.to_dicts()}


def test_agreement_with_other_tools(shared, tmp_path):
    (rules := tmp_path / "penetrance.rules").write_text(CUSTOM_RULES)
    directory = shared / "data/rare-disease/inheritance"
    calls = pl.read_csv(directory / "expected.tsv", separator="\t", infer_schema=False)
    calls = calls.with_columns(alleles=pl.Series(list(map(split_alleles, calls["variant"]))))
    agreements = []
    for key, group in calls.group_by("vcf", "ped", "family", maintain_order=True):
        fits = compute_fits(directory, *key, group)
        if CUSTOM_MODEL in group["model"]:
            vcf, ped = (directory / name for name in key[:2])
            rows = varweigh.rank(vcf, ped=ped, rules=rules, local=True).rows
            fits |= {(text, CUSTOM_MODEL): "yes" for text in rows.filter(score=1)["input"]}
        for call in group.filter(pl.col("expected") != "possible").to_dicts():
            # A multi-allelic record fits as well as its best ALT.
            allele_fits = [fits.get((allele, call["model"]), "no") for allele in call["alleles"]]
            fit = max(allele_fits, key=["no", "possible", "yes"].index)
            agreements.append(fit == call["expected"])
    assert len(agreements) == 295
    assert sum(agreements) >= 0.9 * len(agreements)


def test_real_trio_ranks_only_the_childs_calls(shared):
    directory = shared / "data/rare-disease/exome"
    result = varweigh.rank(
        directory / "ceph_trio.vep107.grch38.vcf.gz", ped=directory / "ceph_trio.ped", local=True
    )
    ranked = result.rows.drop_nulls("rank")
    assert set(ranked["filter"].drop_nulls()) <= {"PASS"}
    assert "0/0" not in ranked["genotype"]
    # 40 rows have the de novo pattern; 11 have adequate depth, GQ and balance in all three.
    assert ranked["inheritance"].list.contains("de_novo").sum() == 11
    assert not any("PED" in warning for warning in result.warnings)
