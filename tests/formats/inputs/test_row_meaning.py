"""Effect scales, tests, multi-allelic sites, quoted cells and lists. All inputs are synthetic."""

import itertools

import pytest

from varweigh.formats.inputs import read_text


@pytest.mark.parametrize(
    ("header", "cells", "expected_beta"),
    [
        ("Effect,SE,P", "0.606531,0.08,4.1e-10", -0.5),
        ("Effect,SE,P", "0.606531,0.0970,4.1e-10", 0.606531),
        ("Estimate,L95,U95,P", "0.606531,0.518508,0.709496,4.1e-10", -0.5),
        ("Estimate,L95,U95", "0.606531,0.518508,0.709496", -0.5),
        ("Estimate,L95,U95", "0.6,0.4,0.8", 0.6),
        ("Effect,95% CI,P", "0.606531,(0.5185-0.7095),4.1e-10", -0.5),
        ("BETA,SE,Z", "0.606531,0.08,-6.25", -0.5),
        ("OR,SE,P", "0.5,0.08,4.1e-10", 0.5),
        ("OR,SE,P", "0.606531,0.08,4.1e-10", -0.5),
        ("Effect,P", "0.6,4.1e-10", 0.6),
    ],
)
def test_effect_scale_follows_the_interval_and_p_value(header, cells, expected_beta):
    rows = read_text(f"SNP,EA,NEA,{header}\nrs11,A,G,{cells}\n").rows
    assert rows["beta"][0] == pytest.approx(expected_beta, abs=1e-5)


def test_rows_with_intervals_have_their_own_scale():
    rows = read_text(
        "SNP,EA,NEA,Effect,LCI_Effect,UCI_Effect,Pval\n"
        "rs11,A,G,0.606531,0.518508,0.709496,4.1e-10\nrs12,A,G,1.221403,1.107383,1.347162,6.3e-5\n"
        "rs13,A,G,0.5,0.343203,0.656797,4.1e-10\nrs14,A,G,-0.2,-0.298,-0.102,6.3e-5\n"
    ).rows
    assert rows["beta"].to_list() == pytest.approx([-0.5, 0.2, 0.5, -0.2], abs=1e-5)
    assert rows["se"].to_list() == pytest.approx([0.08, 0.05, 0.08, 0.05], abs=1e-5)
    assert rows["reason"].null_count() == 4


@pytest.mark.parametrize(
    "tests",
    [
        ("ADD", "ADDxAGE", "AGE"),
        ("ADD", "ADD-INT_SNPxSEX", "ADD-INT_SNP"),
        ("ADD", "DOM", "DOMDEV"),
        ("DOM", "DOMxAGE", "AGE"),
    ],
)
def test_main_test_is_selected_in_any_row_order(tests):
    for order in itertools.permutations(tests):
        lines = [f"rs11 {test} {0.1 if test == tests[0] else 1e-9}" for test in order]
        rows = read_text("\n".join(["SNP TEST P", *lines])).rows
        assert rows.filter(kind="rsid")["neg_log_p"].to_list() == [1]


@pytest.mark.parametrize("max_p", [None, 0.01])
def test_main_test_is_found_beyond_the_first_rows(max_p):
    lines = [
        f"rs{number} {test} {p}"
        for test, p in (("AGE", 1e-9), ("REC", 1e-9), ("ADD", 1e-3))
        for number in range(10, 310)
    ]
    rows = read_text("\n".join(["SNP TEST P", *lines]), max_p=max_p).rows
    assert rows.filter(kind="rsid")["neg_log_p"].to_list() == [3] * 300


def test_variant_with_only_a_covariate_row_is_refused():
    rows = read_text("SNP TEST P\nrs11 AGE 1e-9\nrs12 ADD 0.1\nrs13 REC 0.1\n").rows
    assert rows["kind"].to_list() == ["refused", "rsid", "rsid"]


def test_reference_row_needs_a_known_omitted_allele():
    rows = read_text(
        "CHROM POS REF ALT A1 OMITTED A1_FREQ BETA P\n"
        "22 100 G A,T G T 0.2 0.5 1e-9\n22 200 G A,T G NA 0.2 0.5 1e-9\n"
        "22 300 G A A G 0.2 0.5 0.1\n"
    ).rows
    assert rows["kind"].to_list() == ["allele", "refused", "allele"]
    assert rows["alt", "effect_frequency"].row(0) == ("T", None)


def test_reference_row_uses_a_sibling_above_max_p():
    text = "CHROM POS REF ALT A1 A1_FREQ P\n22 100 G A,T T 0.1 0.9\n22 100 G A,T G 0.2 1e-9\n"
    rows = read_text(text, max_p=0.01).rows
    assert rows["alt", "effect_frequency"].rows() == [("A", pytest.approx(0.3))]


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("cell", ['"a\nb"', '"a\n\n# b, c\n"', '"a\nrs99,0.5,x"'])
def test_quoted_line_break_is_part_of_its_cell(separator, cell):
    lines = [("SNP", '"P\nvalue"', "Note"), ("rs11", "0.1", cell), ("rs12", "0.01", cell)]
    rows = read_text("\n".join(separator.join(line) for line in lines)).rows
    assert rows["rsid", "neg_log_p"].rows() == [("rs11", 1), ("rs12", 2)]


@pytest.mark.parametrize(
    "text",
    [
        "rs874100, r882745, SCARF2",
        "rs874100 r882745 SCARF2",
        "rs874100,88x745!,scarf2",
        "SNPs\nrs874100, r882745, SCARF2",
    ],
)
def test_typo_in_a_list_is_refused_and_the_gene_is_kept(text):
    assert read_text(text).rows["kind"].to_list() == ["rsid", "refused", "gene"]


def test_credible_sets_are_named_within_their_region():
    rows = read_text(
        "region chromosome position allele1 allele2 prob cs cs_specific_prob\n"
        "a chr6 100 G T 0.9 1 0.9\na chr6 200 G T 0.01 -1 NA\nb chr6 900 C T 0.9 1 0.9\n"
    ).rows
    assert rows["kind", "ref", "credible_set"].rows() == [
        ("allele", "G", "a 1"),
        ("allele", "G", None),
        ("allele", "C", "b 1"),
    ]


def test_locus_column_groups_posteriors_without_sets():
    rows = read_text("locus SNP PIP\nL1 rs11 0.6\nL1 rs12 0.4\nL2 rs11 1\n").rows
    assert rows["credible_set"].to_list() == ["L1", "L1", "L2"]
