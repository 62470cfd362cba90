"""Parsing of summary statistics. All tables are synthetic."""

import gzip
import io
import math

import pytest
import xlsxwriter

from varweigh.errors import ConfigError, InputError
from varweigh.schema.flags import Flag, format_flag

# In each, G, against A, at 22:100 has beta 0.5, frequency 0.2 if given, and p 0.001.
DIALECTS = {
    "GWAS-SSF": "chromosome base_pair_location effect_allele other_allele beta p_value ref_allele\n"
    "22 100 G A 0.5 0.001 OA",
    "PLINK 1": " CHR  SNP   BP A1  A2     P       OR\n  22  rs1  100  G   A 0.001 1.648721",
    "PLINK 2": "#CHROM POS ID REF ALT A1 A1_FREQ TEST BETA P\n22 100 . G A G 0.2 ADD 0.5 0.001",
    "PLINK 2, two ALTs": "#CHROM POS ID REF ALT A1 BETA P\n22 100 . A C,G G 0.5 0.001",
    "REGENIE": "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ BETA LOG10P\n22 100 x A G 0.2 0.5 3",
    "BOLT-LMM": "SNP CHR BP GENPOS ALLELE1 ALLELE0 A1FREQ BETA P_BOLT_LMM_INF P_BOLT_LMM\n"
    "rs1 22 100 0.7 G A 0.2 0.5 0.9 1.0E-03",
    "SAIGE": "CHR POS MarkerID Allele1 Allele2 AF_Allele2 BETA p.value\n22 100 x A G 0.2 0.5 0.001",
    "METAL": "MarkerName Allele1 Allele2 Freq1 Effect P-value\n22:100:A:G g a 0.2 0.5 0.001",
    "METAL, LOGPVALUE": "MarkerName Allele1 Allele2 Effect log(P)\n22:100 g a 0.5 -3",
    "FinnGen": "#chrom pos ref alt rsids mlogp beta af_alt\n22 100 A G rs1,rs2 3 0.5 0.2",
    "EPACTS": "#CHROM BEG END MARKER_ID MAF PVALUE BETA\n22 100 100 22:100_A/G_rs1 0.4 0.001 0.5",
    "GEMMA": "chr rs ps allele1 allele0 af beta p_wald\n22 rs1 100 G A 0.2 0.5 1e-3",
    "fastGWA": "CHR SNP POS A1 A2 N AF1 BETA P\n22 rs1 100 G A 9 0.2 0.5 0.001",
    "SNPTEST": "rsid chromosome position alleleA alleleB frequentist_add_pvalue "
    "frequentist_add_beta_1\nrs1 22 100 A G 0.001 0.5",
    "GWAMA": "rs_number reference_allele other_allele eaf beta p-value\n22:100 G A 0.2 0.5 0.001",
    "ids only": "variant minor_allele beta pval\n22:100:A:G A 0.5 0.001",
    "minus strand": "chr pos strand ea nea beta p\n22 100 - C T 0.5 0.001",
    "numbered alleles": "chr pos ea nea beta p\n22 100 3 1 0.5 0.001",
    "z only": "chr pos ea nea beta z\n22 100 G A 0.5 -3.290527",
    "beta and SE only": "chr pos ea nea beta se\n22 100 G A 0.5 0.1519514",
    "named analyses": "chr pos ref alt beta_all neglog10_pval_all\n22 100 A G 0.5 3",
    "harmonised": "hm_chrom hm_pos hm_effect_allele hm_other_allele hm_beta hm_odds_ratio "
    "effect_allele odds_ratio p_value\n22 100 G A NA 1.648721 A 0.6 0.001",
    "custom names": "lead_hit ea nea beta meta_pval het_pval\nchr22:100 G A 0.5 0.001 0.7",
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_table_parses_dialect(read_content, dialect):
    [row] = read_content(DIALECTS[dialect]).rows.to_dicts()
    assert row["kind"] in ("allele", "pair")
    fields = [row[name] for name in ("chrom", "pos", "effect_allele", "other_allele", "reason")]
    assert fields == ["22", 100, "G", "A", None]
    assert (row["beta"], row["neg_log_p"]) == pytest.approx((0.5, 3), abs=1e-5)
    assert row["effect_frequency"] == (0.2 if " 0.2" in DIALECTS[dialect] else None)


CLEAN = """SNP CHR BP A1 A2 BETA P
rs1 22 20000000 G A -1.234 5e-8
rs2 23 7 T C 0.5 0.01
""".replace(" ", "\t")
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
FORMAT_VARIATIONS = {
    "commas": CLEAN.replace("\t", ","),
    "bars": CLEAN.replace("\t", " | "),
    "padded": CLEAN.replace("\t", "   "),
    "decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "all quoted": "".join('"' + line.replace("\t", '","') + '"\r\n' for line in CLEAN.splitlines()),
    "R row names": f'{HEADER}"1" {FIRST}"2" {SECOND}'.replace("\t", " ").replace(
        "20000000", "2e+07"
    ),
    "title": f"Table 1: SNP and gene results\t\t\n\n# made today\n{HEADER}\t\t\n{FIRST}\n{SECOND}",
    "header again": HEADER + FIRST + HEADER + SECOND,
    "long names": CLEAN.replace("SNP", "Marker Name").replace("\tP\n", "\tp value\n").lower(),
    "typeset": CLEAN.replace("5e-8", "5 × 10⁻⁸")
    .replace("-1", "−1")
    .replace("20000000", "20,000,000"),
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "gzipped": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("variation", FORMAT_VARIATIONS)
def test_table_format_variations_parse_identically(read_content, variation):
    assert (
        read_content(FORMAT_VARIATIONS[variation])
        .rows.drop("line")
        .equals(read_content(CLEAN).rows.drop("line"))
    )


def test_excel_preserves_small_p_values_and_row_numbers(read_content):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        book.add_worksheet("Legend").write(0, 0, "What the columns mean")
        sheet = book.add_worksheet("Hits")
        sheet.write_row(2, 1, ["SNP", "CHR", "BP", "A1", "P"])
        sheet.write_row(3, 1, ["rs1", 22, 20779822, "G", 1e-30])
        sheet.write_row(5, 1, ["rs2", "X", 5, "T", "1e-400"])
        book.add_worksheet("More").write_column(0, 0, ["rs8", "rs9"])
    parsed = read_content(buffer.getvalue())
    assert parsed.rows["line", "chrom", "pos", "neg_log_p"].rows() == [
        (4, "22", 20779822, 30),
        (6, "X", 5, 400),
    ]
    assert "'Hits'" in parsed.understood[-1]
    assert read_content(buffer.getvalue(), sheet="More").rows["rsid"].to_list() == ["rs8", "rs9"]
    with pytest.raises(InputError, match="Did you mean 'More'"):
        read_content(buffer.getvalue(), sheet="Mor")


def test_quoted_cell_may_contain_separators_and_newlines(read_content):
    rows = read_content('rsid,note,p\nrs1,"a, ""b""\nc",0.1\nrs2,5" long,0.01\n').rows
    assert rows["line", "neg_log_p"].rows() == [(2, 1), (4, 2)]
    with pytest.raises(InputError, match="line 2, opens a quote"):
        read_content('rsid,note,p\nrs1,"a,0.1\nrs2,b,0.01\n')


def test_p_values_below_float_range_are_preserved(read_content):
    text = (
        "SNP P BETA SE\nrs1 1e-400 1 1\nrs2 3e-350 1 1\nrs3 0 1 0.02\nrs4 0.0 NA NA\nrs5 NA 1 1\n"
    )
    rows = read_content(text).rows
    assert rows["neg_log_p"].to_list() == pytest.approx(
        [400, 349.523, 544.665, None, None], abs=1e-3
    )
    assert "recomputed" in rows["reason"][2]
    assert rows["reason"][3:].to_list() == [format_flag(Flag.P_IS_ZERO), None]
    assert rows["flags"][3:].to_list() == [Flag.P_IS_ZERO, None]


def test_invalid_cells_are_reported_in_reason(read_content):
    rows = read_content("SNP;A1;BETA;P\nrs1;A;1,234;7\nrs2;A;1;<1e-16\n").rows
    assert rows["beta", "neg_log_p"].rows() == [(None, None), (1, 16)]
    assert "BETA '1,234'" in rows["reason"][0]
    assert "P '7'" in rows["reason"][0]
    assert "upper bound" in rows["reason"][1]


@pytest.mark.parametrize(
    ("row", "expected_reason"),
    [
        ("22 100 A G ADD", "cells"),
        ("22 100 A G ADD 0.1 0.2", "cells"),
        ("22 2.08E+07 A G ADD 0.1", "2.08E+07"),
        ("22 100 I D ADD 0.1", "name no bases"),
        ("49 100 A G ADD 0.1", "no human chromosome"),
        ("0 100 A G ADD 0.1", "no chromosome"),
        ("22 100 A G PC1 1e-50", "PC1"),
    ],
)
def test_invalid_rows_are_refused(read_content, row, expected_reason):
    rows = read_content(f"CHR BP A1 A2 TEST P\n22 5 A G ADD 0.1\n22 6 A G ADD 0.1\n{row}\n").rows
    assert rows["kind"].to_list() == ["pair", "pair", "refused"]
    assert expected_reason in rows["reason"][2]


def test_ambiguous_effect_allele_drops_beta(read_content):
    text = "chr pos allele1 allele2 beta p\n22 100 A G 0.5 0.1\n"
    parsed = read_content(text)
    assert parsed.rows["beta"][0] is None
    assert "--column effect_allele=NAME" in parsed.understood[-1]
    overridden_rows = read_content(text, columns={"effect_allele": "Allele2"}).rows
    assert overridden_rows["effect_allele", "other_allele", "beta"].rows() == [("G", "A", 0.5)]


def test_column_overrides_replace_detection(read_content):
    text = "SNP CHR BP A1 A2 A1FREQ p_eur p_afr\nrs1 22 100 A G 0.2 0.1 0.01\n"
    assert "p_eur, p_afr" in read_content(text).understood[-1]
    rows = read_content(text, columns={"p": "p_afr", "effect_allele": "A2", "pos": ""}).rows
    assert rows["kind", "effect_allele", "effect_frequency", "neg_log_p"].rows() == [
        ("rsid", "G", None, 2)
    ]
    assert read_content("0.01 rs5\n", columns={"p": "1", "rsid": "2"}).rows["neg_log_p"][0] == 2
    with pytest.raises(InputError, match="Did you mean 'p_afr'"):
        read_content(text, columns={"p": "p_afrr"})
    with pytest.raises(ConfigError, match="Did you mean 'beta'"):
        read_content(text, columns={"betta": "A1"})
    with pytest.raises(InputError, match="several columns named 'P'"):
        read_content("SNP P P\nrs1 0.1 0.2\n")


@pytest.mark.parametrize(
    ("text", "assembly", "pos"),
    [
        ("chr pos\n22 5\n", None, 5),
        ("#genome_build=hg19\nchr pos\n22 5\n", "GRCh37", 5),
        ("chr pos build\n22 5 38\n", "GRCh38", 5),
        ("chr pos\nNC_000022.10 5\n", "GRCh37", 5),
        ("chr pos_b38 pos_b37\n22 5 6\n", "GRCh37", 6),
        ("#genome_build=hg19\n#HmPOS_build=GRCh38\nchr pos hm_pos\n22 5 6\n", "GRCh38", 6),
        ("chr BP_hg38\n22 5\n", "GRCh38", 5),
    ],
)
def test_assembly_is_detected_from_content(read_content, text, assembly, pos):
    parsed = read_content(text, "named.grch38.txt", assembly="GRCh37")
    assert (parsed.assembly, parsed.rows["pos"][0]) == (assembly, pos)


def test_gwas_ssf_sidecar_sets_assembly_and_coordinate_base(read_content, tmp_path):
    metadata = tmp_path / "a.tsv-meta.yaml"
    metadata.write_text("genome_assembly: GRCh37\ncoordinate_system: 0-based\n")
    parsed = read_content(DIALECTS["GWAS-SSF"], "a.tsv")
    assert (parsed.assembly, parsed.rows["pos"][0]) == ("GRCh37", 101)
    metadata.write_text("genome_assembly: NCBI36\n")
    with pytest.raises(InputError, match="is on NCBI36"):
        read_content(DIALECTS["GWAS-SSF"], "a.tsv")


def test_max_p_filters_and_counts_rows(read_content):
    values = ["0.5", "0.01", "0.010001", "NA", "0", "1e-400", "0,2", "0,001"]
    parsed = read_content(
        "SNP;P\n" + "".join(f"rs{n};{p}\n" for n, p in enumerate(values, 1)), max_p=0.01
    )
    assert parsed.rows["rsid"].to_list() == ["rs2", "rs5", "rs6", "rs8"]
    assert parsed.above_max_p_count == 4


def test_genotype_column_sets_layout(read_content):
    genotypes = read_content("# rsid\tchromosome\tposition\tgenotype\nrs1\t1\t5\tAG\n")
    assert genotypes.layout == "other"
    assert read_content(CLEAN).layout == "statistics"


@pytest.mark.parametrize("start", ["CHR BP SNP", "SNP CHR BP"])
def test_table_is_not_detected_as_headerless_vcf(read_content, start):
    row = " ".join({"CHR": "22", "BP": "20000", "SNP": "rs1"}[name] for name in start.split())
    rows = read_content(f"{start} A1 A2 P\n" + f"{row} A G 0.1\n" * 5).rows
    assert rows["kind", "neg_log_p"].rows() == [("pair", 1)] * 5


def test_plink2_provisional_ref_yields_pair(read_content):
    text = "#CHROM POS ID REF ALT PROVISIONAL_REF? A1 P\n1 5 . A G Y G 0.1\n1 6 . A G N G 0.1\n"
    assert read_content(text).rows["kind", "other_allele"].rows() == [
        ("pair", "A"),
        ("allele", "A"),
    ]


def test_pip_column_is_parsed_as_posterior(read_content):
    assert read_content("variant_id pip\nchr1_5_A_G 0.9\n").rows["kind", "posterior"].row(0) == (
        "allele",
        0.9,
    )


def test_gwas_catalog_parses_merges_and_effects(read_content):
    rows = read_content(
        "SNPS\tSTRONGEST SNP-RISK ALLELE\tMERGED\tSNP_ID_CURRENT\tP-VALUE\tOR or BETA\t"
        "95% CI (TEXT)\n"
        "rs1\trs1-A\t1\t9\t1E-400\t0.2\t[0.1-0.3] unit decrease\n"
        "rs2; rs3\trs3-T\t0\t\t1E-8\t2\t[1.5-2.5]\n"
        "NR\tNR\t0\t\t1E-8\t\t\n"
    ).rows
    assert rows["input", "rsid", "effect_allele", "beta", "neg_log_p"].rows()[:3] == [
        ("rs1", "rs9", "A", -0.2, 400),
        ("rs2", "rs2", None, None, 8),
        ("rs3", "rs3", "T", pytest.approx(math.log(2)), 8),
    ]
    assert rows["reason"][0] == "rs1 was merged into rs9"
    assert rows["kind"][3] == "refused"
