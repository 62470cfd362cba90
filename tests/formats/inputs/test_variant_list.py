import pytest

from varweigh.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "rs11\nrs12\nrs13",
        "\ufeffrs11\r\n\r\nrs12  \r\nrs13\r\n",
        "rs11\rrs12\rrs13\r",
        "rs11, rs12; rs13",
        "rs11 rs12\nrs13",
        '# my hits\n"rs11",\n"rs12", # the best\n"rs13"\n',
        "Top SNP list for gene X\n\nSNP\nrs11\nrs12\nrs13\n",
        "rs11\tAPP\nrs12\tSCARF2\nrs13\tAPP\n",
        "1,rs11,0.5\n2,rs12,0.1\n3,rs13,a note\n",
        '"","x"\n"1","rs11"\n"2","rs12"\n"3","rs13"\n',
        "```\nrs11\nrs12\nrs13\n```\n",
    ],
)
def test_list_accepts_separators_comments_and_notes(read_content, text):
    rows = read_content(text).rows.filter(kind="rsid")
    assert rows["rsid"].to_list() == ["rs11", "rs12", "rs13"]
    assert "gene" not in read_content(text).rows["kind"]


def test_list_yields_a_row_for_every_data_line(read_content):
    rows = read_content("rs1\nNR\n\n22:5:A:G,T\nMAF\nnot one of them\n1:5-9\n").rows
    assert rows["line", "kind"].rows() == [
        (1, "rsid"),
        (2, "refused"),
        (4, "allele"),
        (4, "allele"),
        (5, "gene"),
        (6, "refused"),
        (7, "region"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "22\t100\tA\tG\n",
        "22,100,A,G,0.5,note\n",
        "22\t100\t100\tA\tG\tcomment\n",
        "22 100 100 A/G + name\n",
        "22\t100\t.\tA\tG\n",
    ],
)
def test_list_parses_headerless_allele_columns(read_content, text):
    assert read_content(text).rows["chrom", "pos", "ref", "alt"].rows() == [("22", 100, "A", "G")]


def test_bim_alleles_are_unoriented_pairs(read_content):
    rows = read_content("22\trs1\t0\t100\tA\tG\n").rows
    assert rows["kind", "pos", "rsid", "effect_allele"].rows() == [("pair", 100, "rs1", "A")]


def test_bed_is_zero_based_and_half_open(read_content):
    rows = read_content("track name=a\nchr22\t100\t200\tx\nchr22\t0\t1\nchr22\t7\t7\n").rows
    assert rows["kind", "pos", "end"].rows()[:2] == [("region", 101, 200), ("region", 1, 1)]
    assert "no base" in rows["reason"][2]


@pytest.mark.parametrize(
    ("header", "name", "start"),
    [
        ("#chrom chromStart chromEnd", "a.txt", 101),
        ("chr start end", "a.bed", 101),
        ("chr start end", "a.txt", 100),
    ],
)
def test_region_table_coordinate_base(read_content, header, name, start):
    parsed = read_content(f"{header}\n22 100 200\n", name)
    assert parsed.rows["kind", "pos", "end"].rows() == [("region", start, 200)]
    assert "Positions start at" in " ".join(parsed.understood)


def test_gene_table_yields_gene_names(read_content):
    assert read_content("Gene\tscore\nAPP\t3\nMAF\t2\n").rows["name"].to_list() == ["APP", "MAF"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "empty"),
        ("fam\tHG1\tHG2\tHG3\t1\t2\n", "names no variant"),
        ("rs1\n".encode("utf-16"), "UTF-16"),
        ("beta\tse\tp\n1\t1\t0.5\n", "no column that names variants"),
    ],
)
def test_file_without_variants_raises(read_content, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_content(content)
