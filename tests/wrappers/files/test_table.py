"""The `table` source on synthetic tables keyed by allele, rsID, position, interval or gene."""

import math

import pytest
from support import synthetic_genome
from support.tables import create_table_source, open_toml_source, query_entity

from varweigh.errors import ConfigError, InputError, SourceError
from varweigh.schema.entity_registry import EntityDefinition, EntityRegistry

ALLELE = 'chrom = "chrom", pos = "pos", ref = "ref", alt = "alt"'
QTL = f'gives = "Qtl"\ncolumns = {{ {ALLELE}, gene = "gene", p_value = "p", beta = "beta" }}'
HEADER = "chrom pos ref alt gene p beta\n"
SCORE = f'scores = {{ revel = "score" }}\ncolumns = {{ {ALLELE} }}\n'


@pytest.fixture
def genome(tmp_path):
    return synthetic_genome.write_reference_files(tmp_path).genome


def test_row_matches_only_its_allele(tmp_path):
    source = create_table_source(tmp_path, HEADER + "chr1 1017 c t ENSG01.7 0.001 0.5", QTL)
    result = query_entity(source, "Qtl", "1:1017:C:T", "1:1017:C:G", "2:5:A:G")
    assert result.records.select("key", "gene", "neg_log_p", "beta", "match").rows() == [
        ("1:1017:C:T", "ENSG01", pytest.approx(3), 0.5, "allele")
    ]
    assert result.gaps == {"2:5:A:G": "the file has no contig 2"}


@pytest.mark.parametrize("is_indexed", [False, True])
def test_table_indels_are_normalized(tmp_path, genome, is_indexed):
    source = create_table_source(tmp_path, f"#{HEADER} 1 510 ACA A ALPHA 0.1 1", QTL, genome=genome)
    if is_indexed:
        synthetic_genome.compress_and_index(
            tmp_path / "lab.tsv", None, seq_col=0, start_col=1, end_col=1
        )
        source = open_toml_source(tmp_path, f'path = "lab.tsv.gz"\n{QTL}', genome=genome)
    assert query_entity(source, "Qtl", "1:500:TCA:T").records["gene"].to_list() == ["ALPHA"]


@pytest.mark.parametrize("allele_id", ["chr1_1017_C_T_b38", "1-1017-c-t", "1:1017:C>T"])
def test_variant_column_formats(tmp_path, allele_id):
    source = create_table_source(
        tmp_path, f"id s\n{allele_id} 0.5", 'columns.variant = "id"\nscores.cadd = "s"'
    )
    assert query_entity(source, "Prediction", "1:1017:C:T").records["score"].to_list() == [0.5]


@pytest.mark.parametrize("key", ['chrom = "chrom", pos = "pos"', 'rsid = "rsid"'])
@pytest.mark.parametrize(
    ("effect", "other", "sign"), [("T", "C", 1), ("C", "T", -1), ("A", "G", 1), ("G", "A", -1)]
)
def test_effects_are_oriented_to_alt(tmp_path, genome, key, effect, other, sign):
    source = create_table_source(
        tmp_path,
        f"chrom pos rsid ea oa or eaf\n1 1017 rs3 {effect} {other} 2 0.25",
        f"""gives = "Association"
        columns = {{ {key}, effect_allele = "ea", other_allele = "oa", odds_ratio = "or" }}
        also = [{{ gives = "Frequency", columns.frequency = "eaf" }}]""",
        genome=genome,
    )
    keys, key_columns = ("1:1017:C:T", "1:1017:C:G"), {"rsid": ["rs3", "rs3"]}
    assert query_entity(source, "Association", *keys, key_columns=key_columns).records.select(
        "key", "beta"
    ).rows() == [(keys[0], pytest.approx(sign * math.log(2)))]
    frequency = (
        query_entity(source, "Frequency", *keys, key_columns=key_columns)
        .records["frequency"]
        .item()
    )
    assert frequency == 0.5 - sign * 0.25


def test_swapped_alleles_are_not_covered(tmp_path):
    result = query_entity(
        create_table_source(tmp_path, HEADER + "1 7 T C A1 0.1 0.5", QTL),
        "Qtl",
        "1:7:C:T",
        "1:7:C:G",
    )
    assert result.records.is_empty()
    assert list(result.gaps) == ["1:7:C:T"]
    assert "exchanged" in result.gaps["1:7:C:T"]


def test_effect_allele_with_ref_and_alt_columns(tmp_path):
    toml = QTL.replace("gene =", 'effect_allele = "ea", gene =')
    source = create_table_source(
        tmp_path, "chrom pos ref alt ea gene p beta\n1 7 C T C A1 0.1 0.5", toml
    )
    assert query_entity(source, "Qtl", "1:7:C:T").records["beta"].item() == -0.5


def test_pmid_with_thousands_separators_is_one_id(tmp_path):
    expected = {
        "19,158,676": ["19158676"],
        "9.644.000": ["9644000"],
        "19\u202f158\u202f676,00": ["19158676"],
        "19,158,676,20,686,565; 644,970": ["19158676", "20686565", "644970"],
        "19158676,20686565 123": ["19158676", "20686565", "123"],
    }
    rows = "".join(f"SYN{index}\tBETA\t{cell}\n" for index, cell in enumerate(expected))
    (tmp_path / "lab.tsv").write_text(f"a\tb\tpapers\n{rows}")
    toml = 'gives = "Interaction"\ncolumns = { gene = "a", partner = "b", pmid = "papers" }'
    source = open_toml_source(tmp_path, f'path = "lab.tsv"\n{toml}')
    origins = source.read_all_records("Interaction")["origins"].explode().to_list()
    assert origins == [f"pmid:{pmid}" for pmids in expected.values() for pmid in pmids]


def test_match_level_for_rsid_and_position_keys(tmp_path):
    text = "rsid chrom pos pubs\nRS3 1 1017 11;PMID:12"
    keys, key_columns = ("1:1017:C:T", "1:1017:C:G", "1:9:A:T"), {"rsid": ["rs3", "rs3", None]}
    source = create_table_source(
        tmp_path, text, 'gives = "Citation"\ncolumns = { rsid = "rsid", pmid = "pubs" }'
    )
    result = query_entity(source, "Citation", *keys, key_columns=key_columns)
    assert sorted(result.records.select("key", "match", "pmid", "origins").rows()) == sorted(
        (key, "rsid", pmid, [f"pmid:{pmid}"]) for key in keys[:2] for pmid in ("11", "12")
    )
    assert result.gaps == {"1:9:A:T": "the allele has no rsID"}
    source = create_table_source(
        tmp_path, text, "columns = { chrom = 2, pos = 3 }\nscores.x = 3\nheader = true"
    )
    assert query_entity(source, "Prediction", *keys).records["match"].to_list() == ["position"] * 2


def test_neg_log_p_avoids_underflow(tmp_path):
    source = create_table_source(
        tmp_path,
        "chrom pos ref alt gene p beta se\n"
        "1 1 A G G1 1e-400 1 1\n1 1 A G G2 3e-350 1 1\n1 1 A G G3 0 50 1\n1 1 A G G4 NA 1 1",
        QTL.replace("gene =", 'se = "se", gene ='),
    )
    neg_log_p = query_entity(source, "Qtl", "1:1:A:G").records["neg_log_p"].to_list()
    assert neg_log_p[:3] == pytest.approx([400, 349.52, 544.67], abs=0.01)
    assert neg_log_p[3] is None


def test_missing_score_is_not_covered(tmp_path):
    text = "chrom pos ref alt score\n1 1 A G -1.0\n1 2 A G .\n1 3 A G 0"
    result = query_entity(
        create_table_source(tmp_path, text, SCORE + "missing = [-1]"),
        "Prediction",
        *(f"1:{pos}:A:G" for pos in (1, 2, 3, 4)),
    )
    assert result.records.select("key", "score").rows() == [("1:3:A:G", 0)]
    assert result.gaps == dict.fromkeys(["1:1:A:G", "1:2:A:G"], "listed with no Prediction")


def test_covers_and_complete_settings(tmp_path):
    text, keys = "chrom pos ref alt score\n1 10 A G 1", ("1:11:A:G", "1:101:A:G")
    source = create_table_source(tmp_path, text, SCORE + 'covers = ["chr1:1-100"]')
    assert query_entity(source, "Prediction", *keys).gaps == {"1:101:A:G": "outside chr1:1-100"}
    source = create_table_source(tmp_path, text, SCORE + "complete = false")
    assert query_entity(source, "Prediction", *keys).gaps == dict.fromkeys(keys, "not in the table")


def test_table_is_read_once_for_all_entities(tmp_path):
    source = create_table_source(
        tmp_path,
        "chrom pos ref alt revel cadd effect\n1 1 A G 0.9 25 missense&Splice-Region-Variant",
        f"""columns = {{ {ALLELE} }}
        scores = {{ REVEL = "revel", cadd = "cadd" }}
        [[also]]
        gives = "Consequence"
        columns.term = "effect"
        split.term = "&"
        values.term.missense = "missense_variant" """,
    )
    scores = query_entity(source, "Prediction", "1:1:A:G").records
    assert scores.select("method", "score").rows() == [("revel", 0.9), ("cadd", 25)]
    (tmp_path / "lab.tsv").unlink()
    terms = query_entity(source, "Consequence", "1:2:A:G", "1:1:A:G").records["term"]
    assert terms.to_list() == ["missense_variant", "splice_region_variant"]


def test_custom_entity_mapping(tmp_path):
    screen = EntityDefinition(fields={"lfc": "number", "hit": "flag", "guides": "integer"})
    source = create_table_source(
        tmp_path,
        "chrom pos ea oa lfc hit guides\n1 1 A G 1.5 Yes 3\n1 2 A G NA NA NA",
        """gives = "Screen"
        signed = ["lfc"]
        [columns]
        chrom = "chrom"\npos = "pos"\neffect_allele = "ea"\nother_allele = "oa"
        lfc = "lfc"\nhit = "hit"\nguides = "guides" """,
        catalogue=EntityRegistry({"Screen": screen}),
    )
    records = query_entity(source, "Screen", "1:1:A:G", "1:2:A:G").records
    assert records.select("lfc", "hit", "guides").rows() == [(-1.5, True, 3)]


def test_spreadsheet_csv_export(tmp_path):
    (tmp_path / "lab.csv").write_text(
        "\ufeffOur screen\r\n\r\nCHROM;Pos;REF;ALT;Gene;P;Beta\r\n"
        ";;;;;;\r\n1,0;1.017;C;T;A1;0,001;−0,5"
    )
    records = query_entity(
        open_toml_source(tmp_path, f'path = "lab.csv"\n{QTL}'), "Qtl", "1:1017:C:T"
    ).records
    assert records.select("p_value", "beta").rows() == [(0.001, -0.5)]


def test_table_resolves_rsids_regions_and_alleles(tmp_path):
    text = "chrom pos ref alt rsid gene p beta\n1 7 C T rs3 A1 1 1\n1 7 C T rs3 B1 1 1\n"
    toml = QTL.replace("gene =", 'rsid = "rsid", gene =')
    source = create_table_source(
        tmp_path, text + "1 7 C G rs3 A1 1 1\n1 8 C <DEL> rs4 A1 1 1", toml
    )
    assert query_entity(source, "Variant", "rs3", "rs4", takes="rsid").records["alt"].to_list() == [
        "T",
        "G",
    ]
    assert query_entity(source, "Variant", "1:1-7", "1:8-9", takes="region").records.height == 2
    assert query_entity(source, "Variant", "1:7:C:G").records["rsid"].to_list() == ["rs3"]
    non_resolving_source = create_table_source(tmp_path, text, toml + "\nidentifies = false")
    assert [offer.gives for offer in non_resolving_source.offers()] == [("Qtl",)]


def test_linkage_is_symmetric(tmp_path):
    source = create_table_source(
        tmp_path,
        "a b r2\n1:1:A:G 1:5:C:T 0.9\n1:1:A:G chr1:9:C:T 0.5",
        'gives = "Linkage"\ncolumns = { variant = "a", proxy = "b", r2 = "r2" }\n'
        'constants.population = "eur"',
    )
    keys = ("1:5:C:T", "1:9:C:T", "1:20:A:G")
    result = query_entity(source, "Linkage", *keys, min_r2=0.8)
    assert result.records.select("key", "proxy").rows() == [("1:5:C:T", "1:1:A:G")]
    assert result.gaps == {"1:20:A:G": "not in the panel for EUR"}
    assert query_entity(source, "Linkage", *keys, min_r2=0.5).records.height == 2
    assert len(query_entity(source, "Linkage", *keys, population="EAS").gaps) == 3


def test_interactions_are_symmetric_and_split_by_publication(tmp_path):
    toml = 'gives = "Interaction"\ncolumns = { gene = 1, partner = 2, pmid = 3 }\n'
    source = create_table_source(tmp_path, "P00001 P00002 7;8;7\nP00002 P00002 NA", toml)
    result = query_entity(
        source, "Interaction", "BETA", takes="gene", key_columns={"uniprot_id": ["P00002"]}
    )
    assert sorted(result.records.select("gene", "partner", "origins").rows(), key=str) == [
        ("BETA", "P00001", ["pmid:7"]),
        ("BETA", "P00001", ["pmid:8"]),
        ("BETA", "P00002", None),
    ]
    directed = create_table_source(tmp_path, "TF1 BETA 7", toml + 'constants.kind = "regulatory"')
    assert query_entity(directed, "Interaction", "BETA", takes="gene").records.is_empty()


def test_reply_includes_referenced_entities(tmp_path):
    source = create_table_source(
        tmp_path,
        "gene id name\nalpha R-1 Growth\nBETA R-2 Death",
        """gives = "PathwayMembership"
        columns = { gene = "gene", pathway = "id" }
        also = [{ gives = "Pathway", columns = { id = "id", name = "name" } }]""",
    )
    reply = query_entity(source, "PathwayMembership", "ALPHA", takes="gene").reply
    assert reply.records["Pathway"].rows() == [("R-1", "Growth")]


def test_check_counts_duplicates_mismatches_and_missing_keys(tmp_path, genome):
    rows = "1 1017 C T A1 0.1 1\n1 1017 C T A1 0.1 1\n1 1070 C T A1 0.1 1\nNA NA C T A1 0.1 1"
    report = create_table_source(tmp_path, HEADER + rows, QTL, genome=genome).check()
    assert (report.row_count, report.duplicate_count, report.ref_mismatch_count) == (4, 1, 1)
    assert report.sample_keys == ("1:1017:C:T",)
    assert report.notes[0].startswith("Line 4 has C at 1:1070, where the genome has A.")
    assert report.notes[1] == "Rows with a missing variant key: 1."


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 1 A G A1 high 1", r"lab.tsv, line 3: 'high' in column 'p' .* from 0 to 1"),
        ("1 1 A G A1 -1 1", r"line 3: '-1' in column 'p' .* `missing`"),
        ("1 1.5 A G A1 0.1 1", r"line 3: '1.5' in column 'pos' .* an integer"),
        ("~1 1 A G A1 0.1 1", r"line 3: '~1' in column 'chrom' .* contig"),
        ("1 1 A - A1 0.1 1", r"line 3: '-' in column 'alt' .* anchor base"),
        ("1 1 A G A1 0.1 1 more", r"line 3: it has 8 cells .* skip_ragged_rows"),
    ],
)
def test_invalid_value_raises_with_line_number(tmp_path, row, message):
    source = create_table_source(
        tmp_path, f"{HEADER}1 5 A G A1 0.1 1\n{row}\n1 6 A G A1 0.1 1", QTL
    )
    with pytest.raises(SourceError, match=message):
        query_entity(source, "Qtl", "1:1:A:G")


def test_empty_table_raises(tmp_path):
    with pytest.raises(SourceError, match="has no rows"):
        query_entity(create_table_source(tmp_path, HEADER, QTL), "Qtl", "1:1:A:G")


def test_unknown_column_raises_with_suggestion(tmp_path):
    source = create_table_source(
        tmp_path, HEADER + "1 1 A G A1 0.1 1", QTL.replace('"beta"', '"betta"')
    )
    with pytest.raises(InputError, match=r"no column 'betta'. Did you mean 'beta'"):
        query_entity(source, "Qtl", "1:1:A:G")


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (QTL.replace("Qtl", "eQTL"), "unknown entity 'eQTL'. Did you mean 'Qtl'"),
        (QTL.replace("p_value", "pvalue"), "no field 'pvalue'. Did you mean 'p_value'"),
        (QTL.replace('gene = "gene",', ""), "Qtl needs gene"),
        (QTL.replace('pos = "pos",', ""), "must identify each row's variant"),
        (QTL.replace(', alt = "alt"', ""), "ref requires alt"),
        (QTL + '\nconstants.gene = "A1"', "both a column and a constant"),
        (QTL + '\nsplit.genes = ";"', "'genes' is not a key of `columns`"),
        (QTL + '\ncovers = ["1:5"]', "a contig or a region"),
        (f"columns = {{ {ALLELE} }}", "must set `gives`"),
    ],
)
def test_invalid_mapping_raises_config_error(tmp_path, toml, message):
    with pytest.raises(ConfigError, match=message):
        create_table_source(tmp_path, HEADER, toml)
