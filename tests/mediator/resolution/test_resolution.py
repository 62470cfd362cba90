"""Resolution of input rows to alleles, on the synthetic genome with synthetic fixtures."""

import pytest
from support.synthetic_genome import SEQUENCE, VARIANTS, format_vcf, reverse_complement
from support.synthetic_source import make_synthetic_config

import varweigh

SNVS = [
    (pos, SEQUENCE[pos - 1], {"A": "G", "G": "A", "C": "T", "T": "C"}[SEQUENCE[pos - 1]])
    for pos in range(2000, 2400, 10)
]
PALINDROMES = [
    (pos, SEQUENCE[pos - 1], reverse_complement(SEQUENCE[pos - 1])) for pos in range(3000, 3120, 10)
]
KNOWN = [
    *VARIANTS.values(),
    *(("1", pos, f"rs{pos}", ref, alt, ".") for pos, ref, alt in SNVS),
]
PAIRS = "SNP CHR BP EA OA BETA"


@pytest.fixture
def rank(tiny, tmp_path):
    """Rank a table of `header` and `rows`, optionally without the genome or the known variants."""

    def rank_table(header, *rows, genome=True, sites=KNOWN, sources=None, config=None, **options):
        lines = [header, *(" ".join(map(str, row)) for row in rows)]
        (tmp_path / "input.txt").write_text("\n".join(lines) + "\n")
        (tmp_path / "known.vcf").write_text(format_vcf(sorted(sites or [])))
        sources = {"genes": {"kind": "gene-models", "path": tiny.genes}, **(sources or {})}
        if sites:
            sources["known"] = {"kind": "sites", "path": "known.vcf"}
        settings = {"folder": tmp_path, "assembly": "GRCh38", "sources": sources, **(config or {})}
        settings |= {"genome": tiny.genome} if genome else {}
        return varweigh.rank(tmp_path / "input.txt", config=settings, **options)

    return rank_table


def get_column(result, name, by="variant"):
    return dict(result.rows.drop_nulls(by).select(by, name).rows())


@pytest.mark.parametrize("genome", [True, False])
def test_orientation_is_independent_of_allele_order_and_strand(rank, genome):
    rows = []
    for number, (pos, ref, alt) in enumerate(SNVS):
        alleles, beta = ((alt, ref), 0.5) if number % 2 else ((ref, alt), -0.5)
        alleles = map(reverse_complement, alleles) if number % 4 < 2 else alleles
        rows.append((f"rs{pos}", "chr1", pos, *alleles, beta))
    result = rank(PAIRS, *rows, genome=genome)
    assert get_column(result, "beta") == {f"1:{pos}:{ref}:{alt}": 0.5 for pos, ref, alt in SNVS}
    assert not result.warnings


def test_assembly_check_accepts_reverse_strand(rank):
    complemented = [(".", 1, pos, *reverse_complement(ref + alt), 1) for pos, ref, alt in SNVS]
    palindromes = [(".", 1, pos, ref, alt, 1) for pos, ref, alt in PALINDROMES]
    assert not rank(PAIRS, *complemented, *palindromes, sites=None).warnings
    assert "do not fit GRCh38" in rank(PAIRS, *complemented, sites=None).warnings[0]


@pytest.mark.parametrize("genome", [True, False])
@pytest.mark.parametrize("header", [PAIRS, "SNP CHR BP REF ALT BETA"])
def test_assembly_check_detects_rsid_position_mismatch(rank, genome, header):
    """Every REF matches the genome by construction, and no row is palindromic."""
    rows = [
        (f"rs{pos}", 1, SEQUENCE.index(ref, pos + 5000) + 1, ref, alt, 1) for pos, ref, alt in SNVS
    ]
    result = rank(header, *rows[:9], genome=genome)
    assert result.counts == {"refused": 9}
    assert get_column(result, "reason", "input")["rs2000"].startswith(
        "on GRCh38, rs2000 is at 1:2000"
    )
    assert "--column pos=" in result.warnings[0]
    assert rank(header, *rows, genome=genome, columns={"pos": ""}).counts == {"ranked": 40}


def test_rejected_file_has_no_effect_direction(rank):
    shifted = [(".", 1, pos + 1, ref, alt, 1) for pos, ref, alt in SNVS + PALINDROMES]
    result = rank(PAIRS, *shifted)
    assert result.is_input_rejected
    assert "beta" not in result.table.columns
    assert not result.table["reason"].str.contains("swapped|reverse").any()


def test_provisional_ref_reorients_indels(rank):
    swapped = [(1, pos, alt, ref, -1) for pos, ref, alt in SNVS[:3]]
    result = rank("CHR BP REF ALT BETA", *swapped, (1, 500, "T", "TCA", -1))
    assert set(get_column(result, "beta").values()) == {1}
    assert "1:500:TCA:T" in get_column(result, "beta")


def test_ambiguous_indel_uses_rsid_or_column_order(rank):
    with_insertion = [*KNOWN, ("1", 500, "rs9", "T", "TCA", ".")]
    indel = (1, 500, "TCA", "T", 1)
    assert get_column(rank(PAIRS, ("rs1", *indel), sites=with_insertion), "beta") == {
        "1:500:TCA:T": -1
    }
    single_row_reasons = get_column(rank(PAIRS, (".", *indel), sites=None), "reason")
    assert [reason[:25] for reason in single_row_reasons.values()] == [
        "one of 2 alleles that fit"
    ] * 2
    consistent_rows = [(".", 1, pos, alt, ref, 1) for pos, ref, alt in SNVS]
    reasons = get_column(rank(PAIRS, (".", *indel), *consistent_rows, sites=None), "reason")
    assert {v: r for v, r in reasons.items() if r} == {
        "1:500:T:TCA": "REF inferred from the file's usual order of alleles"
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("rs1", "D", "I"), {"1:500:TCA:T": 1}),
        (("rs1", "I", "D"), {"1:500:TCA:T": -1}),
        (("rs1", "-", "AC"), {"1:500:TCA:T": 1}),
        (("rs1", "CAC", "C"), {"1:500:TCA:T": -1}),
        (("rs1", "TGG", "T"), {}),
    ],
)
def test_rsid_matches_indel_representations(rank, cells, expected):
    assert get_column(rank("SNP EA OA BETA", (*cells, 1)), "beta") == expected


def test_ref_only_row_reports_multiple_matches(rank):
    result = rank("SNP CHR BP A1 BETA", ("rs3", 1, 1017, "C", 1), ("rs4", 1, 1022, "A", 1))
    reasons = get_column(result, "reason")
    assert reasons.pop("1:1022:G:A") is None
    assert [reason[:25] for reason in reasons.values()] == ["one of 2 alleles that fit"] * 2


def test_rsid_with_ref_allele_resolves_to_variant(rank):
    result = rank("rs2-T", ("rs3-G",), ("rs4-T",))
    assert set(get_column(result, "input").values()) == {"rs2-T", "rs3-G"}


def test_indel_without_genome_is_normalized_by_rsid_or_noted(rank):
    header, representation = "SNP CHR BP REF ALT", (1, 510, "ACA", "A")
    assert get_column(rank(header, ("rs1", *representation), genome=False), "reason") == {
        "1:500:TCA:T": None
    }
    (reason,) = rank(header, (".", *representation), genome=False).table["reason"]
    assert reason.startswith("not left-aligned")


def test_z_is_oriented_only_with_effect_allele(rank):
    rows = [("rs2", "T", "C", 3), ("rs4", "A", "G", 2)]
    assert get_column(rank("SNP EA OA Z", *rows), "z") == {"1:1016:T:C": -3, "1:1022:G:A": 2}
    assert "z" not in rank("SNP Allele1 Allele2 Z", *rows).table.columns


def test_out_of_bounds_position_is_rejected(rank):
    (row,) = rank("MT:16570:A:G").table.to_dicts()
    assert (row["status"], row["reason"]) == ("refused", "chromosome MT of GRCh38 ends at 16569")


def test_duplicate_rows_merge_reason_clauses(rank):
    rows = [("rs2", "T", "C", 1, "<1e-9"), ("rs2", "T", "C", 2, "1e-3")]
    (row,) = rank("SNP EA OA BETA P", *rows).table.to_dicts()
    assert row["beta"] == -1
    assert row["reason"].split("; ") == [
        "the strongest of 2 rows is shown",
        "its p-value is only an upper bound",
        "alleles swapped: the effect is shown for ALT",
    ]


@pytest.fixture
def chains(tmp_path):
    """Chain files in which GRCh37 positions are 100 greater than GRCh38 positions."""
    for name, source_start, target_start in ("to_GRCh38", 100, 0), ("to_GRCh37", 0, 100):
        source, target = (f"1 40000 + {pos} {pos + 29000}" for pos in (source_start, target_start))
        (tmp_path / name).write_text(f"chain 1 {source} {target} 1\n29000\n")
    return {"liftover": {name: name for name in ("to_GRCh37", "to_GRCh38")}}


def test_liftover_preserves_effect_allele(rank, chains):
    rows = [(1, 610, "ACA", "A", 1), (1, 1116, "C", "T", 2)]
    result = rank("CHR BP REF ALT BETA", *rows, config=chains, assembly="GRCh37")
    assert get_column(result, "beta") == {"1:500:TCA:T": 1, "1:1016:T:C": -2}


@pytest.mark.parametrize("has_chains", [True, False])
@pytest.mark.parametrize("relative_calls", [(), ("0/1",)])
@pytest.mark.parametrize(("call", "status"), [("0/0", "ranked"), ("1/1", "filtered")])
def test_carrier_filter_follows_ref_alt_swap(
    rank, chains, has_chains, relative_calls, call, status
):
    header = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT kid" + " dad" * len(relative_calls)
    record = "\t".join(
        ["1", "1116", "rs2", "C", "T", ".", "PASS", ".", "GT", call, *relative_calls]
    )
    options = {"config": chains if has_chains else None, "assembly": "GRCh37", "proband": "kid"}
    result = rank(header.replace(" ", "\t"), [record], **options)
    assert get_column(result, "status") == {"1:1016:T:C": status}
    if status == "ranked":
        assert "1/1" in get_column(result, "genotype")["1:1016:T:C"]


@pytest.mark.parametrize("has_chains", [True, False])
def test_ref_alt_swap_is_detected_without_genome(rank, chains, has_chains):
    options = {"config": chains if has_chains else None, "assembly": "GRCh37", "genome": False}
    reasons = get_column(
        rank("SNP CHR BP REF ALT", ("rs2", 1, 1116, "C", "T"), **options), "reason"
    )
    assert "REF and ALT change places" in reasons["1:1016:T:C"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("#genome_build=GRCh37\nid\tcadd\n1:1170:A:G\t30\n", {"variant": "id"}),
        ("id\tcadd\nchr1_1170_A_G_b37\t30\n", {"variant": "id"}),
        ("chr\tpos_hg19\tcadd\n1\t1170\t30\n", {"chrom": "chr", "pos": "pos_hg19"}),
    ],
)
def test_table_source_is_queried_on_declared_assembly(rank, chains, tmp_path, text, columns):
    (tmp_path / "lab.tsv").write_text(text)
    lab = {"kind": "table", "path": "lab.tsv", "columns": columns, "scores": {"cadd": "cadd"}}
    lifted = rank("rs6", sources={"lab": lab}, config=chains)
    assert lifted.graph["Prediction"]["variant"].to_list() == ["1:1070:A:G"]
    assert "it is on GRCh37" in rank("rs6", sources={"lab": lab}).warnings[0]


@pytest.mark.parametrize("query", ["rs6", "1:1060-1080"])
def test_source_alleles_are_lifted_to_run_assembly(tiny, chains, tmp_path, query):
    (tmp_path / "old.vcf").write_text(format_vcf([("1", 1170, "rs6", "A", "G", ".")]))
    old_source = {"kind": "sites", "path": "old.vcf", "assembly": "GRCh37"}
    config = {"folder": tmp_path, "assembly": "GRCh38", "genome": tiny.genome, **chains}
    result = varweigh.rank(query, config=config | {"sources": {"old": old_source}})
    assert result.table.select("variant", "rsid").rows() == [("1:1070:A:G", "rs6")]


def test_source_genes_are_lifted_to_run_assembly(tiny, chains, tmp_path):
    # These models have ALPHA at 1001-1260 on GRCh37, which is 901-1160 on GRCh38.
    config = make_synthetic_config(tiny) | {"folder": tmp_path, **chains}
    config["sources"]["genes"]["assembly"] = "GRCh37"
    genes = varweigh.rank("ALPHA", config=config).graph["Gene"].filter(id="ALPHA")
    assert genes.select("start", "end").rows() == [(901, 1160)]


@pytest.fixture
def ld(tmp_path):
    (tmp_path / "ld.txt").write_text(
        "A B R2\nrs2 rs4 0.9\nrs6 rs2 0.85\nrs2 rs99 1\nrs2 rs7 0.05\n"
    )
    columns = {"rsid": "A", "proxy": "B", "r2": "R2"}
    return {"ld": {"kind": "table", "path": "ld.txt", "gives": "Linkage", "columns": columns}}


def test_proxies_resolve_from_rsid_table(rank, ld):
    result = rank("1:1016:T:C", sources=ld, ld=0.8)
    assert get_column(result, "r2") == {"1:1016:T:C": None, "1:1022:G:A": 0.9, "1:1070:A:G": 0.85}
    (unresolved,) = result.rows.filter(status="not_found").to_dicts()
    assert unresolved["rsid"] == "rs99"
    assert unresolved["reason"].startswith("not found in known; proxy of")


def test_clumping_with_rsid_table_counts_each_row_once(rank, ld):
    rows = [("rs2", "3e-8"), ("rs4", "1e-4"), ("rs7", "1e-4"), ("rs6", "<0.5")]
    result = rank("SNP P", *rows, sources=ld, clump=True, clump_p1=3e-8)
    assert get_column(result, "locus") == {"1:1016:T:C": 1, "1:1022:G:A": 1, "1:25000:A:C": None}
    assert result.filter_counts == {
        "not clumped: p is not below 0.01": 1,
        "not clumped: no lead within 500 kb is known to be in LD with it": 1,
    }


def test_symbolic_allele_is_rejected_despite_rsid(rank):
    result = rank(PAIRS, ("rs2", 1, 1016, "<CN0>", "T", 1), ("rs4", 1, 1022, "G", "*", 1))
    assert result.counts == {"refused": 2}


def test_spreadsheet_negative_formats_keep_sign(rank):
    result = rank("SNP EA OA BETA", ("rs2", "C", "T", "(0.3)"), ("rs4", "A", "G", "0.2-"))
    assert get_column(result, "beta") == {"1:1016:T:C": -0.3, "1:1022:G:A": -0.2}


def test_zero_p_value_sorts_first(rank):
    rows = [("rs3-T", "1e-300", 1), ("rs3-G", "0.5", 2), ("rs3-G", "0", 3)]
    table = rank("SNP P SE", *rows, method="logical").table
    assert table["score"].n_unique() == 1
    assert table["se"].to_list() == [3, 1]


def test_explain_reports_rows_filtered_by_clumping(rank):
    result = rank("SNP P", ("rs2", "1e-9"), ("rs4", "0.5"), clump=True)
    assert result.explain("rs4")[0].row.reason == "not clumped: p is not below 0.01"
    assert "--clump set 1 aside" in result.explain("1:1022:G:A")[0].row.reason


def test_region_resolves_from_observation_table(rank, tmp_path):
    (tmp_path / "lab.tsv").write_text("id\tgene\n1:1070:A:G\tALPHA\n")
    columns = {"variant": "id", "gene": "gene"}
    lab = {"kind": "table", "path": "lab.tsv", "gives": "Qtl", "columns": columns}
    result = rank("1:1000-2000", sites=None, sources={"lab": lab})
    assert result.table["variant"].to_list() == ["1:1070:A:G"]


def test_free_text_table_is_split_on_tabs(rank):
    rows = [("rs2\tone two three four five six\t0.1",), ("rs4\tone\t0.01",)]
    result = rank("SNP\tgene effect or beta p note\tP", *rows)
    assert get_column(result, "neg_log_p") == {"1:1016:T:C": 1, "1:1022:G:A": 2}


def test_indel_is_shifted_to_preserve_splice_site(tiny):
    """ALPHA's first intron starts GTAAGT after a C, so deleting GTAA preserves the GT."""
    result = varweigh.rank(["1:1040:CGTAA:C", "1:1040:CGT:C"], config=tiny.config)
    terms = result.graph["Consequence"].filter(term="splice_donor_variant")
    assert terms["variant"].to_list() == ["1:1040:CGT:C"]
    assert "splice_donor_5th_base_variant" in result.graph["Consequence"]["term"]
