"""Gene ranking and the locus summary, on two synthetic signals."""

import itertools
import math

import polars as pl
import pytest

import varweigh
from varweigh.errors import RuleError
from varweigh.mediator.execution import partitions
from varweigh.mediator.study.association import locus_batches
from varweigh.reports.html import report

FIRST, SECOND, THIRD = "1:1000000:A:G", "1:1040000:C:T", "2:5000000:G:A"
TABLES = {
    "signals": f"""variant pip credible_set
        {FIRST} 0.7 a
        {SECOND} 0.3 a
        {THIRD} 1.0 b""",
    "genes": """id ensembl_id biotype chrom start end strand
        NEAR ENSG01 protein_coding 1 990000 1010000 1
        CODING ENSG02 protein_coding 1 1030000 1060000 -1
        TARGET ENSG03 protein_coding 1 1200000 1210000 1
        DISTANT ENSG04 protein_coding 1 1600000 1610000 1
        OUTSIDE ENSG05 protein_coding 1 3000000 3010000 1
        Y_RNA ENSG06 misc_RNA 1 999990 1000090 1
        Y_RNA ENSG07 misc_RNA 2 5100000 5100100 1
        OTHER ENSG08 protein_coding 2 4990000 5010000 1""",
    "consequences": f"""variant gene term
        {FIRST} NEAR intron_variant
        {SECOND} CODING missense_variant
        {THIRD} OTHER intron_variant""",
    "links": f"""variant gene kind tissue
        {FIRST} TARGET promoter liver
        {FIRST} TARGET enhancer liver""",
    "screen": """gene z
        DISTANT 5""",
}
ENTITIES = {"genes": "Gene", "consequences": "Consequence", "links": "RegulatoryFeature"}
SCREEN_RULES = """extends genes
line screen best
rule screen about Gene g
  when Screen s
  weigh screen along s.z 0: 0 5: +12
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("signals")
    for name, text in TABLES.items():
        lines = ("\t".join(line.split()) + "\n" for line in text.splitlines())
        (directory / f"{name}.tsv").write_text("".join(lines))
    return directory


@pytest.fixture(scope="module")
def rank(directory):
    def rank_signals(entities=ENTITIES, copies=(), **options):
        sources = {
            name: {
                "kind": "table",
                "path": directory / f"{name}.tsv",
                "gives": entity,
                "columns": {column: column for column in TABLES[name].split("\n")[0].split()},
            }
            for name, entity in (entities | {"screen": "Screen"}).items()
        }
        config = {
            "assembly": "GRCh38",
            "sources": sources | {f"{name}_copy": sources[name] for name in copies},
            "entities": {"Screen": {"about": "gene", "fields": {"z": "number"}}},
        }
        return varweigh.rank(directory / "signals.tsv", config=config, **options)

    return rank_signals


@pytest.fixture(scope="module")
def result(rank):
    return rank()


def get_links(result):
    return result.gene_ranking.rank_batch(result.gene_ranking.alleles).links


def get_score(result, gene):
    return result.genes.filter(gene=gene, locus=1)["score"].item()


def test_each_locus_lists_every_gene_within_reach(result):
    genes = dict(result.genes.group_by("locus").agg("gene").rows())
    assert genes[1][0] == "CODING"
    assert sorted(genes[1]) == ["CODING", "DISTANT", "NEAR", "TARGET", "Y_RNA"]
    assert genes[2] == ["OTHER", "Y_RNA"]
    totals = result.genes.group_by("locus").agg(pl.sum("probability"))
    assert totals["probability"].to_list() == pytest.approx([1, 1])
    assert get_score(result, "Y_RNA") < get_score(result, "NEAR") / 4


def test_score_equals_brute_force_reliability(result):
    links = get_links(result).filter("counted", gene="TARGET")
    expected = 0
    for variant, posterior in ((FIRST, 0.7), (SECOND, 0.3)):
        effects = links.filter(variant=variant)["effect"]
        for states in itertools.product([False, True], repeat=len(effects)):
            factors = (p if is_up else 1 - p for p, is_up in zip(effects, states, strict=True))
            expected += posterior * math.prod(factors) * any(states)
    assert links["line"].n_unique() >= 4
    assert get_score(result, "TARGET") == pytest.approx(expected)


def test_explained_paths_add_up_to_the_score(result):
    (explanation,) = result.explain_gene("coding")
    assert [term.variant for term in explanation.terms] == [SECOND, FIRST]
    assert sum(term.value for term in explanation.terms) == pytest.approx(explanation.row.score)
    assert "protein change" in explanation.terms[0].details[0]


def test_duplicate_source_changes_no_score(rank, result):
    assert rank(copies=["links", "consequences"]).genes.equals(result.genes)


def test_tissue_weights_links(result):
    liver, brain = (result.rescore(tissue=tissue) for tissue in ("liver", "brain"))
    assert get_score(brain, "TARGET") < get_score(liver, "TARGET") / 2
    assert get_score(brain, "NEAR") == get_score(liver, "NEAR")


def test_gene_score_table_and_saved_run(rank, result, tmp_path):
    (tmp_path / "screen.rules").write_text(SCREEN_RULES)
    screened = rank(gene_rules=tmp_path / "screen.rules")
    assert get_score(screened, "DISTANT") > 100 * get_score(result, "DISTANT")
    assert screened.rows.equals(result.rows)
    for name in ("saved.run", "saved.json", "saved.xml"):
        screened.write(tmp_path / name)
        loaded = varweigh.load(tmp_path / name)
        assert loaded.genes.equals(screened.genes)
        assert loaded.loci.equals(screened.loci)


def test_partitions_change_no_gene(rank, result, monkeypatch):
    monkeypatch.setattr(partitions, "MAX_PARTITION_SIZE", 2)
    monkeypatch.setattr(locus_batches, "BATCH_SIZE", 1)
    partitioned = rank()
    assert partitioned.retained_evidence is None
    assert partitioned.genes.equals(result.genes)
    assert partitioned.explain_gene("TARGET") == result.explain_gene("TARGET")


def test_consequences_locate_genes_without_coordinates(rank):
    genes = rank({"consequences": "Consequence"}).genes
    assert genes["gene"].to_list() == ["CODING", "NEAR", "OTHER"]


def test_locus_summary(result, tmp_path):
    assert result.loci.select("locus", "lead", "set_size", "variant", "gene").rows() == [
        (1, FIRST, 2, SECOND, "CODING"),
        (2, THIRD, 1, THIRD, "OTHER"),
    ]
    result.write(tmp_path / "result.xlsx")
    sheets = pl.read_excel(tmp_path / "result.xlsx", sheet_id=0)
    assert list(sheets) == ["varweigh", "loci", "genes"]
    assert sheets["loci"]["gene"].to_list() == ["CODING", "OTHER"]
    assert "Best gene" in report(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "genes"}, "--gene-rules"),
        ({"gene_rules": "functional"}, "links it to no gene"),
        ({"gene_rules_text": "extends genes\nrule promoter\nweigh promoter +2"}, "outside 0 to 1"),
        ({"gene_rules_text": "extends genes\nline qtl blend"}, "must be 'best'"),
    ],
)
def test_unsuitable_rules_are_rejected(result, options, message):
    with pytest.raises(RuleError, match=message):
        result.rescore(**options)


def test_without_signals_a_gene_scores_as_its_best_allele(cli):
    result = varweigh.rank(example=True, by="gene")
    assert result.genes.columns == ["rank", "gene", "score", "evidence", "alleles"]
    assert result.genes.row(0)[1:3] == ("SCARF2", result.table["score"].max())
    assert result.loci.is_empty()
    assert "its best allele's" in cli("explain", "SCARF2", "--example").out


def test_colocalization_links_the_whole_signal(result):
    graph = result.graph
    test = {"variant": SECOND, "gene": "DISTANT", "locus": 1, "method": "coloc_abf"}
    records = {**graph.records, "Colocalization": [test | {"probability": 0.99}]}
    extended = type(graph).from_records(records, graph.lookups, catalogue=graph.catalogue)
    colocalized = type(result).from_graph(result.run, result.ranker, result.entries, extended)
    links = get_links(colocalized).filter(rule="colocalized")
    assert sorted(links["variant"]) == [FIRST, SECOND]
    assert get_score(colocalized, "DISTANT") > get_score(colocalized, "TARGET")
