"""The `table` and `bed` sources on real files."""

import gzip

import polars as pl
import pytest
from support.tables import open_toml_source, query_entity

LIVER = """
path = "gtex.liver.tsv.gz"
gives = "Qtl"
belief = 0.8
columns = { chrom = "chromosome", pos = "position", ref = "ref", alt = "alt", gene = "gene_id", p_value = "pvalue", beta = "beta" }
constants = { tissue = "liver" }
"""  # noqa: E501
GENES = """
path = "genes.gencode30.tsv"
gives = "Gene"
columns = { chrom = 1, start = 4, end = 5, strand = 6, ensembl_id = 7, biotype = 8, id = 9 }
"""
RS12740374, SORT1 = "1:109274968:G:T", "ENSG00000134243"


@pytest.fixture
def reference(shared):
    return shared / "data/reference"


def test_gtex_table_yields_sort1_liver_eqtl(reference):
    directory = reference / "grch38-sort1"
    records = query_entity(open_toml_source(directory, LIVER), "Qtl", RS12740374).records.filter(
        gene=SORT1
    )
    assert records["neg_log_p"].item() == pytest.approx(38.3, abs=0.1)
    assert records["beta"].item() > 0
    source_with_rsids = open_toml_source(
        directory, LIVER.replace("gene =", 'rsid = "rsid", gene =')
    )
    alleles = query_entity(source_with_rsids, "Variant", "rs12740374", takes="rsid").records
    assert alleles["pos", "ref", "alt"].rows() == [(109274968, "G", "T")]
    genes = query_entity(
        open_toml_source(directory, GENES), "Gene", "sort1", SORT1, takes="gene"
    ).records
    assert genes["id", "chrom", "strand"].rows() == [("SORT1", "1", -1)] * 2


def test_indexed_table_without_header(reference):
    toml = """path = "credible_sets.tsv.gz"\ngives = "Qtl"
    columns = { study = 1, tissue = 2, gene = 33, chrom = 5, pos = 6, ref = 7, alt = 8, posterior = 12 }
    """  # noqa: E501
    records = query_entity(
        open_toml_source(reference / "grch38-sort1", toml), "Qtl", RS12740374
    ).records
    assert records.filter(gene="SORT1", tissue="liver")["posterior"].item() > 0.999


def test_fantom_enhancer_interval_boundaries(reference):
    toml = """path = "fantom5_enhancers.bed.gz"
    columns = { feature = "name", tissue = "active_samples" }
    split.tissue = "|"\nconstants.kind = "enhancer" """
    keys = [f"22:{pos}:A:G" for pos in (20068627, 20068628, 20068902, 20068903)]
    result = query_entity(
        open_toml_source(reference / "grch37-chr22-20m", toml, "bed"), "RegulatoryFeature", *keys
    )
    assert dict(result.records["key"].value_counts().rows()) == dict.fromkeys(keys[1:3], 30)
    assert not result.gaps


@pytest.mark.parametrize(
    ("path", "toml", "position", "expected"),
    [
        (
            "grch37-chr22-20m/dnase_peaks.k562",
            'columns.score = "signal"\nconstants = { kind = "open_chromatin", tissue = "K562" }',
            "22:20001052",
            {"score": 2.03186},
        ),
        (
            "grch37-chr22-20m/abc_enhancer_gene.k562",
            'columns = { kind = "class", gene = "target_gene", tissue = "cell_type" }',
            "22:20003846",
            {"gene": "ARVCF", "kind": "promoter"},
        ),
        (
            "grch37-chr1-1m/gerp_elements",
            'constants.kind = "conserved_element"',
            "1:13220",
            {"feature": "1:13220-13390"},
        ),
        ("grch37-chr1-1m/fitcons", "scores.fitcons = 4", "1:10001", {"score": 0.070013}),
        (
            "grch38-chr21-app/regulatory_features",
            'columns = { feature = "id", kind = "type", tissue = "active_in" }\n'
            'split.tissue = "|"\nvalues.kind.open_chromatin_region = "open_chromatin"',
            "21:25002787",
            {"kind": "open_chromatin", "tissue": "MM.1S"},
        ),
    ],
)
def test_bed_files_yield_mapped_fields(reference, path, toml, position, expected):
    track = open_toml_source(reference, f'path = "{path}.bed.gz"\n{toml}', "bed")
    records = query_entity(track, track.offers()[0].gives[0], f"{position}:A:G").records
    assert records.select(*expected).to_dicts() == [expected]
    assert track.check().row_count > 40


@pytest.mark.parametrize(
    ("name", "separator", "gene", "partner", "pmid"),
    [
        ("intact_filtered", ",", 1, 2, 3),
        ("dip_human_core_processed", "\t", 1, 2, 3),
        ("innatedb", ";", 1, 3, 5),
        ("matrixdb_core", ";", 1, 2, 3),
        ("mppi_human_rep", "|", 3, 7, 1),
    ],
)
def test_interaction_databases_yield_one_record_per_publication(
    shared, name, separator, gene, partner, pmid
):
    path = shared / f"data/evaluation/interaction_overlap/databases/{name}.csv.gz"
    toml = f"""path = "{path.name}"\ngives = "Interaction"\nseparator = "{separator}"
    columns = {{ gene = {gene}, partner = {partner}, pmid = {pmid} }}\n"""
    rows = [
        line.split(separator) for line in gzip.decompress(path.read_bytes()).decode().split("\n")
    ]
    if name.startswith("mppi"):
        toml += "header = true\nskip_ragged_rows = true"
        rows = [row for row in rows[1:] if len(row) <= 10]
    expected = {
        (row[gene - 1], row[partner - 1], f"pmid:{pubmed_id}")
        for row in rows
        if len(row) > 1 and row[gene - 1] and row[partner - 1]
        for pubmed_id in row[pmid - 1].strip().split(";")
        if pubmed_id.isdigit()
    }
    records = open_toml_source(path.parent, toml).read_all_records("Interaction")
    assert records["origins"].list.len().max() == 1
    pairs = records.select("gene", "partner", pl.col("origins").list.first())
    assert set(pairs.filter(pl.col("origins").str.contains(r":\d+$")).rows()) == expected
