import polars as pl
import pytest

import varweigh
from varweigh.errors import InputError, UsageError
from varweigh.formats.inputs import read_inputs
from varweigh.genomics.inheritance import Person
from varweigh.mediator.study.family.loading import collect_calls, load_family
from varweigh.schema.flags import Flag
from varweigh.testing import Loopback

TRIO = "F kid dad mum 1 2\nF dad 0 0 1 1\nF mum 0 0 2 1\n"
HEADER = (
    "##fileformat=VCFv4.2\n"
    '##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: Allele|Consequence|SYMBOL|Feature">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{samples}\n"
)
# Synthetic: chrom, pos, gene, the calls of kid, dad and mum, the fitting and the possible models.
SCENARIOS = [
    ("1", 100, "A", "0/1 0/0 0/0", "de_novo autosomal_dominant", ""),
    ("1", 200, "B", "0/1 ./. 0/0", "", "de_novo autosomal_dominant"),
    ("1", 300, "C", "0/1:4 0/0 0/0", "", "de_novo autosomal_dominant autosomal_recessive"),
    ("1", 400, "D", "0/1 0/0:30:99:26,4 0/0", "", "de_novo autosomal_dominant"),
    ("1", 500, "E", "0/1:40:99:36,4 0/0 0/0", "", "de_novo autosomal_dominant"),
    ("1", 550, "N", "1/1:2 0/0 0/0", "", "de_novo autosomal_dominant autosomal_recessive"),
    ("1", 560, "FT1", "0/1:30:99:15,15:LowGQ 0/0 0/0", "", "de_novo autosomal_dominant"),
    ("1", 570, "FT2", "0/1 0/0:30:99:30,0:SB;LowDP 0/0", "", "de_novo autosomal_dominant"),
    ("1", 580, "FT3", "0/1:30:99:.:PASS 0/0:30:99:.:. 0/0", "de_novo autosomal_dominant", ""),
    ("1", 600, "F", "1/1 0/1 0/1", "autosomal_recessive", ""),
    ("1", 700, "G", "1/1 1/1 0/1", "", ""),
    ("1", 800, "TRANS", "0/1 0/1 0/0", "compound_het", ""),
    ("1", 810, "TRANS", "0/1 0/0 0/1", "compound_het", ""),
    ("1", 900, "CIS", "0/1 0/1 0/0", "", ""),
    ("1", 910, "CIS", "0/1 0/1 0/0", "", ""),
    ("1", 950, "PHASED", "0|1 0/0 0/0", "de_novo autosomal_dominant", ""),
    ("1", 960, "PHASED", "0|1 0/1 0/0", "", ""),
    ("X", 100_000, "PAR", "1/1 0/1 0/1", "autosomal_recessive", ""),
    ("X", 5_000_000, "H", "1 0 0/1", "x_recessive x_dominant", ""),
    ("X", 5_000_100, "I", "1/1 0/0 0/1", "x_recessive x_dominant", ""),
    ("X", 5_000_200, "J", "1/1 1/1 0/1", "", ""),
    ("Y", 5_000_000, "K", "1 0 .", "de_novo y_linked", ""),
    ("MT", 100, "L", "1 0 0/1", "mitochondrial", ""),
]
RECORDS = [scenario[:4] for scenario in SCENARIOS] + [("2", 777, "M", "0/0 0/1 0/0")]
FAMILY_RULES = """
line dominant best
line recessive best

rule incomplete_penetrance
  when    Genotype with role = proband and zygosity = heterozygous and reliable
  unless  Genotype with affected and zygosity = reference
  weigh   dominant +1

rule biallelic
  when    Inheritance with model = compound_het and fit = "yes"
  weigh   recessive +4
"""


def write_vcf(path, records, samples="kid dad mum"):
    lines = [
        f"{chrom} {pos} . A C . PASS CSQ=C|missense_variant|{gene}|T{gene} GT:DP:GQ:AD:FT {calls}\n"
        for chrom, pos, gene, calls in records
    ]
    body = "".join(lines).replace(" ", "\t")
    path.write_text(HEADER.format(samples=samples.replace(" ", "\t")) + body)
    return path


@pytest.fixture(scope="module")
def vcf(tmp_path_factory):
    return write_vcf(tmp_path_factory.mktemp("family") / "trio.vcf", RECORDS)


@pytest.fixture(scope="module")
def trio(vcf):
    vcf.with_suffix(".ped").write_text(TRIO)
    return varweigh.rank(vcf, ped=vcf.with_suffix(".ped"), local=True)


def get_row(result, chrom, pos):
    return result.rows.row(by_predicate=pl.col("variant") == f"{chrom}:{pos}:A:C", named=True)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario[2])
def test_inheritance_models(trio, scenario):
    row = get_row(trio, *scenario[:2])
    assert (row["inheritance"], row["inheritance_possible"]) == tuple(map(str.split, scenario[4:]))


def test_columns_and_default_rules(trio):
    assert trio.options.rules_name == "mendelian"
    assert get_row(trio, "1", 800)["partners"] == ["1:810:A:C"]
    assert get_row(trio, "X", 5_000_100)["genotype"] == "1"
    assert trio.filter_counts == {"no affected person carries it": 1}
    assert trio.rows.filter(pl.col("variant").str.starts_with("1:"))["score"].n_unique() == 1


def test_where_tests_models_and_excludes_partners(trio):
    def list_ranked_genes(condition):
        return trio.rescore(where=condition).rows.drop_nulls("rank")["gene"].to_list()

    assert list_ranked_genes("inheritance contains compound_het") == ["TRANS", "TRANS"]
    assert list_ranked_genes("inheritance contains compound_het and pos != 810") == []


@pytest.mark.parametrize("format", ["run", "json", "xml"])
def test_saved_run_holds_the_family(trio, tmp_path, format):
    trio.write(path := tmp_path / f"trio.{format}")
    assert varweigh.load(path).rows.equals(trio.rows)
    with pytest.raises(UsageError, match="--proband"):
        varweigh.load(path, proband="dad")


def test_rules_read_genotypes_and_inheritance(trio, vcf, tmp_path):
    (rules := tmp_path / "family.rules").write_text(FAMILY_RULES)
    result = varweigh.rank(vcf, ped_text=TRIO, rules=rules, local=True)
    scores = {pos: get_row(result, "1", pos)["score"] for pos in (100, 600, 800, 900)}
    assert scores == pytest.approx({100: 1, 600: 0, 800: 5, 900: 1})
    assert trio.rescore(rules=rules).rows.equals(result.rows)
    result.save(tmp_path / "family.run")
    assert varweigh.load(tmp_path / "family.run").rows.equals(result.rows)


def test_one_sample_and_one_family_of_a_cohort(vcf, tmp_path):
    single_vcf = write_vcf(tmp_path / "one.vcf", [("1", 100, "A", "1/1")], "kid")
    assert varweigh.rank(single_vcf, local=True).rows["inheritance"].to_list() == [
        ["autosomal_recessive"]
    ]
    families = "A kid 0 0 1 2\nB dad 0 0 1 2\n"
    result = varweigh.rank(vcf, ped_text=families, proband="dad", local=True)
    assert get_row(result, "2", 777)["genotype"] == "0/1"
    assert get_row(result, "1", 100)["status"] == "filtered"


def test_requests_and_cache_hold_no_calls_and_no_filtered_allele(vcf, tmp_path):
    with Loopback(lambda call: {"results": []}) as server:
        source = {"kind": "http", "url": server.url + "/v?ids={keys}", "takes": "allele"}
        source |= {"batch": 50, "records": "results", "key": "id", "gives": "Frequency"}
        source |= {"columns": {"frequency": "af"}}
        config = {"sources": {"lab": source}, "cache": {"folder": str(tmp_path)}}
        varweigh.rank(vcf, ped_text=TRIO, config=config, consent=True)
    requests = "".join(call.params["ids"] for call in server.calls)
    assert "810" in requests
    assert not any(text in requests for text in ("777", "kid", "0/1"))
    cached = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not any(text in cached for text in (b"2:777", b"kid\t", b"0/1"))


def test_calls_follow_an_allele_that_the_liftover_swapped(vcf):
    parsed_inputs = read_inputs(vcf, samples={"kid", "dad"})
    entries = pl.DataFrame(
        {"input": "1:600:A:C", "variant": "1:650:C:A", "flags": Flag.REF_ALT_SWAPPED.value}
    )
    people = [Person("kid", affected=True), Person("dad")]
    family, _ = load_family(collect_calls(people, parsed_inputs), entries, "GRCh38")
    assert family.genotypes["call"].to_list() == ["0/0", "0/1"]


def test_contradicted_sex_and_parent_are_reported(tmp_path):
    records = [("X", 5_000_000 + n, "A", "0/1 0 0/1") for n in range(20)]
    records += [("1", n + 1, "B", f"1/1 {'0/1' if n % 5 else '0/0'} 0/1") for n in range(100)]
    path = write_vcf(tmp_path / "swap.vcf", records)
    warnings = " ".join(varweigh.rank(path, ped_text=TRIO, local=True).warnings)
    assert "kid is recorded as male, but appears female" in warnings
    assert "share no allele with dad at 20.0%" in warnings
    assert "mum" not in warnings


@pytest.mark.parametrize(
    ("ped_text", "message"),
    [
        ("", "lists nobody"),
        ("F kid dad mum 1\n", "Line 1 .* six columns"),
        ("F kid dad mum 1 yes\n", "affection status 'yes'"),
        ("F kid dad mum 1 2\nF dad kid 0 1 1\n", "cycle"),
        (TRIO + "F kid 0 0 1 2\n", "Line 4 .* again"),
        (TRIO.replace("dad mum", "mum mum"), "'mum' is both a father and a mother"),
        (TRIO.replace("1 2", "1 1"), "nobody .* is affected"),
        ("F other 0 0 1 2\n", "the VCF's samples are kid, dad, mum"),
        ("A kid 0 0 1 2\nB dad 0 0 1 2\n", "several families: A, B"),
    ],
)
def test_invalid_pedigree_is_rejected(vcf, ped_text, message):
    with pytest.raises(InputError, match=message):
        varweigh.rank(vcf, ped_text=ped_text, local=True)
