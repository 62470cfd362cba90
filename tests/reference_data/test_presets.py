"""Each preset reads its file as published: a real excerpt, or a synthetic file where noted."""

import io
import os
import re
from pathlib import Path

import polars as pl
import pytest
from support.mirror import build_tar, build_zip, compress_bgzf

from varweigh.errors import ConfigError, VarweighError
from varweigh.mediator.blocking import run_blocking
from varweigh.mediator.core import Mediator
from varweigh.reference_data.catalogue import load_catalogue
from varweigh.reference_data.listing import format_download_size

GNOMAD_V4 = "gnomad-v4.1-exomes/gnomad.exomes.v4.1.sites.chr21.slice.vcf.bgz"


@pytest.fixture
def excerpts(shared):
    return shared / "data/public-files"


def fetch_records(preset, path, key, entity, assembly="GRCh38", settings=(), **options):
    source = {"preset": preset, "path": str(path), **dict(settings)}
    mediator = Mediator({"assembly": assembly, "sources": {"it": source}}, local=True, **options)
    return run_blocking(mediator.retrieve_graph([key], [entity])).graph[entity]


def get_scores(records):
    return dict(records.select("method", "score").rows())


@pytest.mark.parametrize(
    ("preset", "path", "assembly", "allele", "expected"),
    [
        (
            "alphamissense",
            "alphamissense/grch38/alphamissense.tsv.gz",
            "GRCh38",
            "21:10541128:C:A",
            {"alphamissense": 0.0985},
        ),
        (
            "alphamissense",
            "alphamissense/grch37/alphamissense.tsv.gz",
            "GRCh37",
            "21:14982691:G:C",
            {"alphamissense": 0.1834},
        ),
        ("revel", "revel/revel.tsv.gz", "GRCh38", "21:13610370:G:C", {"revel": 0.055}),
        ("revel", "revel/revel.tsv.gz", "GRCh37", "21:14982691:G:C", {"revel": 0.055}),
        (
            "cadd",
            "cadd/small_CADD.tsv.gz",
            "GRCh37",
            "1:10001:T:C",
            {"cadd": 1.165, "cadd_raw": -0.642756},
        ),
        (
            "spliceai",
            "spliceai/spliceai_21_scores_raw_snv_-v1.3-.vcf.gz",
            "GRCh37",
            "21:10862624:G:A",
            {"spliceai": 0.02},
        ),
    ],
)
def test_score_presets(excerpts, preset, path, assembly, allele, expected):
    records = fetch_records(preset, excerpts / path, allele, "Prediction", assembly)
    assert get_scores(records) == expected
    assert records["commercial"].all() == (preset == "alphamissense")


def test_preset_detects_the_assembly_of_its_file(excerpts):
    path = excerpts / "alphamissense/grch37/alphamissense.tsv.gz"
    config = {"sources": {"it": {"preset": "alphamissense", "path": str(path)}}}
    assert Mediator(config, local=True).sources["it"].settings.assembly == "GRCh37"


def test_unindexed_file_is_indexed_in_the_cache(excerpts, tmp_path):
    path = tmp_path / "AlphaMissense_hg19.tsv.gz"
    path.write_bytes((excerpts / "alphamissense/grch37/alphamissense.tsv.gz").read_bytes())
    records = fetch_records("alphamissense", path, "21:14982691:G:C", "Prediction", "GRCh37")
    assert records.select("score", "label").rows() == [(0.1834, "likely_benign")]
    assert list(tmp_path.iterdir()) == [path]


def test_revel_as_a_zipped_csv(tmp_path):
    text = (
        "chr,hg19_pos,grch38_pos,ref,alt,aaref,aaalt,REVEL,Ensembl_transcriptid\n"
        "1,100,900,G,A,D,N,0.1,ENST1;ENST2\n1,200,.,G,A,D,N,0.2,ENST1\n1,300,800,G,A,D,N,0.3,ENST1\n"
    )
    (path := tmp_path / "revel.zip").write_bytes(build_zip({"revel_with_transcript_ids": text}))
    assert get_scores(fetch_records("revel", path, "1:800:G:A", "Prediction")) == {"revel": 0.3}


def test_gnomad_scores_follow_their_licences(excerpts):
    arguments = ("gnomad", excerpts / GNOMAD_V4, "21:5031911:G:C")
    free_scores = {"pangolin": 0.0, "phylop_zoonomia": -1.713}
    assert get_scores(fetch_records(*arguments, "Prediction")) == free_scores | {"cadd": 0.358}
    assert get_scores(fetch_records(*arguments, "Prediction", commercial=True)) == free_scores
    assert fetch_records(*arguments, "Frequency", commercial=True).height > 1


@pytest.mark.parametrize(
    ("preset", "path", "assembly", "allele", "expected"),
    [
        ("gnomad", GNOMAD_V4, "GRCh38", "21:5031911:G:C", 2.37358e-06),
        (
            "gnomad",
            "gnomad-v2.1-exomes/gnomad-exomes.1.vcf.bgz",
            "GRCh37",
            "1:55505599:C:G",
            1.11546e-05,
        ),
        (
            "gnomad-genomes",
            "gnomad-v4.0-genomes/gnomad-genomes.Y.vcf.bgz",
            "GRCh38",
            "Y:2781554:G:A",
            9.37822e-05,
        ),
        (
            "1000genomes",
            "1000g-high-coverage/1000GP.chr22.vcf.gz",
            "GRCh38",
            "22:16570065:A:G",
            2 / 6404,
        ),
    ],
)
def test_frequency_presets(excerpts, preset, path, assembly, allele, expected):
    records = fetch_records(preset, excerpts / path, allele, "Frequency", assembly)
    pooled = records.filter(pl.col("study").ne_missing("gnomAD joint"), population="ALL")
    assert pooled["frequency"].item() == pytest.approx(expected, 1e-3)


def test_commercial_excludes_a_restricted_preset(excerpts):
    source = {"preset": "cadd", "path": str(excerpts / "cadd/small_CADD.tsv.gz")}
    assert not Mediator({"sources": {"it": source}}, commercial=True, local=True).sources


def test_constraint_uses_the_canonical_ensembl_transcript(excerpts):
    path = excerpts / "gnomad-constraint/gnomad.v4.1.1.constraint_metrics_reduced.first60.tsv"
    records = fetch_records("gnomad-constraint", path, "ADNP", "Constraint")
    expected = [("loeuf", 0.10777), ("missense_z", 2.2719), ("pli", 1.0)]
    assert sorted(records.select("metric", "value").rows()) == expected


def test_dbsnp(excerpts):
    path = excerpts / "dbsnp/dbsnp.brca1.vcf.bgz"
    records = fetch_records("dbsnp", path, "rs80357446", "Variant", "GRCh37")
    assert sorted(records["id"]) == ["17:41267746:C:A", "17:41267746:C:T"]


@pytest.mark.parametrize(
    ("preset", "path", "allele", "gene"),
    [
        ("mane", "mane/MANE.GRCh38.v1.5.slice.ensembl_genomic.gtf.gz", "15:40161221:A:G", "BUB1B"),
        ("gencode", "gencode/chr21_gencode.gtf", "21:10538724:A:G", "TPTE"),
    ],
)
def test_gene_model_presets(excerpts, preset, path, allele, gene):
    assert gene in fetch_records(preset, excerpts / path, allele, "Consequence")["gene"]


def test_phylop(excerpts):
    path = excerpts / "phylop/hg38.phyloP100way.brca1.bw"
    records = fetch_records("phylop", path, "17:43047705:T:A", "Prediction")
    assert records["method"].to_list() == ["phylop"]


def test_re2g(excerpts):
    path = excerpts / "encode-re2g/e2g_sample.bed"
    records = fetch_records("re2g", path, "1:778466:A:G", "RegulatoryFeature")
    expected = ("enhancer", "LINC00115", "head of caudate nucleus", 0.751259766516668)
    assert expected in records.select("kind", "gene", "tissue", "score").rows()


@pytest.mark.parametrize(
    ("name", "allele", "beta", "posterior"),
    [
        ("QTD000584.credible_sets.tsv", "1:10000458:T:C", 0.139135, 0.01707),
        ("QTS000001.credible_set.parquet", "X:149476821:T:C", -0.73291, 0.05566),
    ],
)
def test_eqtl_catalogue(excerpts, name, allele, beta, posterior):
    path, settings = excerpts / "eqtl-catalogue" / name, {"constants": {"tissue": "blood"}}
    record = fetch_records("eqtl-catalogue", path, allele, "Qtl", settings=settings)
    assert record.select("beta", "posterior").row(0) == pytest.approx((beta, posterior), 1e-3)
    assert record["tissue"].to_list() == ["blood"]


def test_gwas_catalog(excerpts):
    path = excerpts / "gwas-catalog/gwas_catalog_slice.tsv"
    records = fetch_records("gwas-catalog", path, "21:33760786:C:T", "Association")
    assert sorted(records["neg_log_p"].round()) == [19, 68, 78, 91]
    assert "Red cell distribution width" in records["trait"]


def test_unbalanced_quote_does_not_join_rows(excerpts, tmp_path):
    text = (excerpts / "gwas-catalog/gwas_catalog_slice.tsv").read_text()
    text = text.replace("\tRed blood cell", '\t"Red blood cell')
    (path := tmp_path / "catalog.zip").write_bytes(build_zip({"associations.tsv": text}))
    assert fetch_records("gwas-catalog", path, "21:33760786:C:T", "Association").height == 4


def build_gtex_archive():
    row = {"variant_id": "chr1_100_A_G_b38", "phenotype_id": "ENSG1.2", "gene_name": "ALPHA"}
    pl.DataFrame([row | {"pip": 0.5, "afc": -1.5}]).write_parquet(stream := io.BytesIO())
    return build_tar({"susie/Whole_Blood.v10.eQTLs.SuSiE_summary.parquet": stream.getvalue()})


@pytest.mark.parametrize(
    ("preset", "name", "content", "entity", "expected"),
    [
        (
            "ccres",
            "cCREs.bed",
            b"chr1\t99\t100\tEH38D1\tEH38E1\tpELS\nchr1\t100\t200\tEH38D2\tEH38E2\tPLS\n",
            "RegulatoryFeature",
            {"kind": "enhancer", "feature": "EH38E1"},
        ),
        (
            "abc",
            "abc.txt.gz",
            compress_bgzf(
                "chr\tstart\tend\tTargetGene\tABC.Score\tCellType\nchr1\t99\t100\tALPHA\t0.2\tliver\n"
            ),
            "RegulatoryFeature",
            {"gene": "ALPHA", "score": 0.2, "tissue": "liver"},
        ),
        (
            "gtex",
            "gtex.tar",
            build_gtex_archive(),
            "Qtl",
            {"gene": "ALPHA", "posterior": 0.5, "beta": -1.5, "tissue": "Whole_Blood"},
        ),
        (
            "eqtl-catalogue-sumstats",
            "all.tsv",
            b"chromosome\tposition\tref\talt\tgene_id\tpvalue\tbeta\tse\n1\t100\tA\tG\tENSG1\t1e-9\t0.6\t0.1\n",
            "Qtl",
            {"beta": 0.6, "p_value": 1e-9},
        ),
        (
            "gnomad-constraint-v2",
            "by_gene.txt.bgz",
            compress_bgzf("gene\tpLI\tmis_z\toe_lof_upper\nALPHA\tNA\tNA\t0.3\n"),
            "Constraint",
            {"metric": "loeuf", "value": 0.3},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_presets_on_synthetic_files(tmp_path, preset, name, content, entity, expected):
    (tmp_path / name).write_bytes(content)
    key = "ALPHA" if entity == "Constraint" else "1:100:A:G"
    assembly = "GRCh37" if preset == "abc" else "GRCh38"
    records = fetch_records(preset, tmp_path / name, key, entity, assembly)
    assert records.select(expected.keys()).to_dicts() == [expected]


@pytest.mark.parametrize(
    ("preset", "text"),
    [
        ("abc", "CHR,Start,END,Target Gene,abc_score,Cell Type\n1.0,99.0,100.0,ALPHA,0.2,liver\n"),
        ("ccres", "chr1\t99\t1,000\tEH38D1\tEH38E1\tpELS\n"),
        (
            "re2g",
            "chr\tstart\tend\tname\tisSelfPromoter\tTargetGene\tScore\tCellType\n"
            "chr1\t99\t100\tE1\tfalse\tALPHA\t0.2\tliver\n",
        ),
    ],
    ids=["abc", "ccres", "re2g"],
)
def test_preset_reads_a_resaved_file(tmp_path, preset, text):
    (path := tmp_path / "copy.txt").write_text(text)
    assembly = "GRCh37" if preset == "abc" else "GRCh38"
    records = fetch_records(preset, path, "1:100:A:G", "RegulatoryFeature", assembly)
    assert records["kind"].to_list() == ["enhancer"]


def test_column_may_be_named_like_its_alias(tmp_path):
    (path := tmp_path / "revel.csv").write_text(
        "chr,hg19_pos,grch38_pos,ref,alt,revel\n1,1,9,G,A,0.3"
    )
    assert get_scores(fetch_records("revel", path, "1:9:G:A", "Prediction")) == {"revel": 0.3}


def test_constraint_accepts_a_spreadsheet_boolean(tmp_path):
    header = "gene,gene_id,canonical,lof.oe_ci.upper,lof.pLI,mis.z_score"
    (path := tmp_path / "copy.csv").write_text(f"{header}\nALPHA,ENSG1,TRUE,0.3,NA,NA\n")
    assert fetch_records("gnomad-constraint", path, "ALPHA", "Constraint")["value"].item() == 0.3


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "has no rows"), ("chr1\t99\t1.2E+07\tD\tE\tPLS\n", r"`end` is not an integer.*1.2E")],
)
def test_conversion_names_the_invalid_value(tmp_path, text, message):
    (path := tmp_path / "cCREs.bed").write_text(text)
    with pytest.raises(VarweighError, match=message):
        fetch_records("ccres", path, "1:100:A:G", "RegulatoryFeature")


def test_preset_without_path_uses_the_catalogue_address():
    config = {"sources": {"it": {"preset": "gnomad"}}}
    source = Mediator(config, assembly="GRCh37", offline=True).sources["it"]
    assert source.get_address().endswith("gnomad.exomes.r2.1.1.sites.{chrom}.vcf.bgz")
    assert (source.discloses_keys, source.settings.release) == (True, "gnomAD 2.1.1")


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("revell", "Did you mean 'revel'"),
        ("revel", "varweigh data install revel --assembly GRCh38"),
    ],
)
def test_preset_errors(preset, message):
    with pytest.raises(ConfigError, match=message):
        _ = Mediator({"sources": {"it": {"preset": preset}}}, local=True).sources


def test_manual_lists_the_catalogue(tmp_path):
    catalogue, page = load_catalogue(tmp_path), Path(__file__).parents[2] / "docs/data.md"
    table = "| Name | Data | Bundle | GRCh38 | GRCh37 | Licence |\n|---|---|---|---|---|---|\n"
    for name, dataset in catalogue.datasets.items():
        bundles = ", ".join(bundle for bundle, names in catalogue.bundles.items() if name in names)
        sizes = (format_download_size(dataset.select_files(a)) for a in ("GRCh38", "GRCh37"))
        cells = (f"`{name}`", dataset.title, bundles, *sizes, dataset.licence)
        table += f"| {' | '.join(cells)} |\n"
    expected = re.sub(r"\| Name \| Data \|.*\n(\|.*\n)*", lambda _: table, page.read_text())
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(expected)
    assert page.read_text() == expected


def test_original_of_a_converted_file_is_protected_from_outputs(excerpts):
    path = excerpts / "revel/revel.tsv.gz"
    config = {"sources": {"it": {"preset": "revel", "path": str(path)}}}
    assert path in Mediator(config, local=True).files
