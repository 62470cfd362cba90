"""End-to-end ranking on the synthetic genome, with synthetic sources."""

import pytest
from support.synthetic_genome import format_vcf
from support.synthetic_source import make_synthetic_config, make_synthetic_source

import varweigh
from varweigh.errors import ConfigError, InputError, LimitError, SourceError, UsageError
from varweigh.mediator.execution import partitions
from varweigh.mediator.results.explanation_text import format_explanation

STOP, MISSENSE, INTRON, FAR = "1:1022:G:A", "1:1017:C:T", "1:1070:A:G", "1:25000:A:C"
REVEL = {"key": MISSENSE, "method": "revel", "score": 0.95}
PATHOGENIC = {"key": MISSENSE, "significance": "pathogenic", "stars": 2, "upstream": "clinvar"}


@pytest.fixture
def rank(tiny):
    def rank_inputs(inputs="ALPHA", sources=None, **options):
        return varweigh.rank(inputs, config=make_synthetic_config(tiny, **sources or {}), **options)

    return rank_inputs


def get_scores(result):
    return dict(result.table.drop_nulls("variant").select("variant", "score").rows())


def test_table_is_sorted_by_score_and_includes_every_input(rank):
    table = rank(["rs6", "rs4", "rs99", "1:1016:A:C", "rs3"]).table
    assert table.select("rank", "input", "consequence", "status").rows() == [
        (1, "rs4", "stop_gained", "ranked"),
        (2, "rs3", "missense_variant", "ranked"),
        (3, "rs3", "missense_variant", "ranked"),
        (4, "rs6", "intron_variant", "ranked"),
        (None, "rs99", None, "not_found"),
        (None, "1:1016:A:C", None, "refused"),
    ]


@pytest.mark.parametrize(
    ("name", "rsids"),
    [
        ("alpha", {"rs2", "rs3", "rs4", "rs5", "rs6"}),
        ("chr1:1,016-1,017", {"rs2", "rs3"}),
        ("1:1017", {"rs3"}),
        ("1:510:ACA:A", {"rs1"}),
        ("NC_000001.11:g.511_512del", {"rs1"}),
        ("NC_000001.11:1021:G:A", {"rs4"}),
    ],
)
def test_input_notations_resolve_to_alleles(rank, name, rsids):
    assert set(rank(name).table["rsid"]) == rsids


def test_pairs_are_oriented_by_genome(rank, tmp_path):
    text = "chrom pos effect_allele other_allele beta p\n1 1016 T C 0.5 0.1\n1 1022 T C 0.5 0.1\n"
    text += "1 1070 G A 0.5 0.1\n1 1017 A T 0.5 0.1\n"
    (tmp_path / "s.txt").write_text(text)
    assert set(rank(tmp_path / "s.txt").table.select("variant", "beta", "status").rows()) == {
        ("1:1016:T:C", -0.5, "ranked"),
        (STOP, 0.5, "ranked"),
        (INTRON, 0.5, "ranked"),
        (None, None, "refused"),
    }


def test_duplicate_records_do_not_change_scores(rank):
    single_source = rank(
        sources={"a": make_synthetic_source(Prediction=[REVEL], ClinicalAssertion=[PATHOGENIC])}
    )
    copy = make_synthetic_source(
        Prediction=[REVEL, REVEL], ClinicalAssertion=[PATHOGENIC], belief=0.5
    )
    for method in ("evidence", "logical", "probabilistic", "combined"):
        with_duplicates = rank(
            sources={
                "a": make_synthetic_source(Prediction=[REVEL], ClinicalAssertion=[PATHOGENIC]),
                "b": copy,
            },
            method=method,
        )
        assert get_scores(with_duplicates) == get_scores(single_source.rescore(method=method))
    assert with_duplicates.graph["Prediction"].select("reporters", "belief").rows() == [
        ("a,b", 0.85)
    ]


def test_scores_are_independent_of_order_batch_and_partitions(rank, monkeypatch):
    sources = {
        "a": make_synthetic_source(Prediction=[REVEL]),
        "b": make_synthetic_source(ClinicalAssertion=[PATHOGENIC]),
    }
    names = [f"rs{n}" for n in range(1, 8)]
    unpartitioned = rank(names, sources)
    assert rank(names[::-1], dict(reversed(sources.items()))).table.equals(unpartitioned.table)
    assert get_scores(rank(MISSENSE, sources))[MISSENSE] == get_scores(unpartitioned)[MISSENSE]
    monkeypatch.setattr(partitions, "MAX_PARTITION_SIZE", 3)
    partitioned = rank(names, sources)
    assert partitioned.table.equals(unpartitioned.table)
    with pytest.raises(UsageError, match="keep=True"):
        partitioned.explain("rs3")


def test_partitioned_run_retains_evidence_for_explain(rank, monkeypatch):
    names, sources = (
        [f"rs{n}" for n in range(1, 8)],
        {"a": make_synthetic_source(Prediction=[REVEL])},
    )
    unpartitioned = rank(names, sources)
    monkeypatch.setattr(partitions, "MAX_PARTITION_SIZE", 3)
    partitioned = rank(names, sources, explain=["rs3"])
    assert [
        format_explanation(explanation, show_rank=True)
        for explanation in partitioned.explain("rs3")
    ] == [
        format_explanation(explanation, show_rank=True)
        for explanation in unpartitioned.explain("rs3")
    ]
    for operation in (lambda: partitioned.explain("rs2"), partitioned.to_document):
        with pytest.raises(UsageError, match="keep=True"):
            operation()
    assert rank(names, explain=["rs999"]).explain("rs999")[0].row.status == "not_found"


def test_run_above_graph_limit_is_saved_rescored_and_explained(rank, monkeypatch, tmp_path):
    names = [f"rs{n}" for n in range(1, 8)]
    sources = {"a": make_synthetic_source(Prediction=[REVEL])}
    expected = rank(names, sources)
    monkeypatch.setattr(partitions, "MAX_RETAINED_ALLELES", 3)
    monkeypatch.setattr(partitions, "MAX_PARTITION_SIZE", 8)
    partitioned = rank(names, sources, keep=True)
    assert len(partitioned.partitions) == 2
    partitioned.save(tmp_path / "large.run")
    loaded = varweigh.load(tmp_path / "large.run")
    assert loaded.table.equals(expected.table)
    assert loaded.rescore(rules="gwas").table.equals(expected.rescore(rules="gwas").table)
    for name in ("rs3", "rs7"):
        assert format_explanation(loaded.explain(name)[0], show_rank=True) == format_explanation(
            expected.explain(name)[0], show_rank=True
        )
    with pytest.raises(LimitError, match="limited to 3 alleles"):
        loaded.write(tmp_path / "large.json")
    with pytest.raises(LimitError, match="limited to 3 alleles"):
        rank(names, sources, require_graph=True)


def test_without_excludes_copies_of_source(rank):
    sources = {
        "mine": make_synthetic_source(ClinicalAssertion=[PATHOGENIC], copied_from="clinvar"),
        "hub": make_synthetic_source(ClinicalAssertion=[PATHOGENIC], Prediction=[REVEL]),
    }
    for name in ("mine", "clinvar"):
        graph = rank(sources=sources, without=name).graph
        assert (graph["ClinicalAssertion"].height, graph["Prediction"].height) == (0, 1)
    with pytest.raises(ConfigError, match="Did you mean 'mine'"):
        rank(sources=sources, without="mien")


def test_commercial_excludes_non_commercial_records(rank):
    sources = {
        "a": make_synthetic_source(
            Prediction=[REVEL | {"commercial": False}, REVEL | {"method": "sift"}]
        )
    }
    assert rank(sources=sources, commercial=True).graph["Prediction"]["method"].to_list() == [
        "sift"
    ]


def test_failure_marks_only_affected_rows(rank):
    result = rank(sources={"flaky": make_synthetic_source(Prediction=[REVEL], fails=[STOP])})
    assert result.is_partial
    assert result.table.filter(status="partial").select("variant", "reason").rows() == [
        (STOP, "could not ask flaky (timed out)")
    ]


def test_gene_failure_propagates_to_alleles(rank):
    sources = {"c": make_synthetic_source(takes="gene", Constraint=[], fails=True)}
    table = rank([STOP, "1:1070:A:G"], sources, rules="mendelian").table
    assert set(table["status"]) == {"partial"}
    assert "synthetic failure" in table["reason"][0]


def test_failed_source_does_not_satisfy_unless(rank, tmp_path):
    rules = tmp_path / "new.rules"
    rules.write_text(
        "line n best\nrule new\n when Consequence c\n unless Citation p\n weigh n +1\n"
    )
    result = rank(
        [STOP, INTRON], {"lit": make_synthetic_source(Citation=[], fails=[STOP])}, rules=rules
    )
    assert get_scores(result) == {INTRON: pytest.approx(0.8), STOP: 0}
    assert "Citation" in result.explain(STOP)[0].undecided[0]


def test_fallback_source_receives_only_failed_keys(rank, tmp_path):
    fallback = make_synthetic_source(Prediction=[REVEL], fallback_for="main", log=tmp_path / "log")
    result = rank(
        sources={
            "main": make_synthetic_source(Prediction=[REVEL], fails=[MISSENSE]),
            "fallback": fallback,
        }
    )
    assert (tmp_path / "log").read_text().split() == [MISSENSE]
    assert result.graph["Prediction"]["source"].to_list() == ["fallback"]


def test_unneeded_source_is_not_queried(rank, tmp_path):
    result = rank(
        sources={"lit": make_synthetic_source(Citation=[], remote=True, log=tmp_path / "log")}
    )
    assert not (tmp_path / "log").exists()
    assert "lit" not in result.graph.sources


def test_rsid_level_evidence_has_rsid_match(rank):
    hits = [{"key": "rs3", "p_value": 1e-9}, {"key": "rs3", "p_value": 1e-10, "alt": "G"}]
    graph = rank(
        "1:1017:C:G", {"gwas": make_synthetic_source(takes="rsid", Association=hits)}
    ).graph
    assert set(graph["Association"].select("neg_log_p", "match").rows()) == {
        (9, "rsid"),
        (10, "allele"),
    }
    graph = rank(MISSENSE, {"gwas": make_synthetic_source(takes="rsid", Association=hits)}).graph
    assert graph["Association"]["match"].to_list() == ["rsid"]


def test_gene_accessions_map_to_symbols(rank):
    qtl = {"key": FAR, "gene": "ENSG90000000002.7", "p_value": 1e-20}
    assert (
        "BETA (eQTL"
        in rank(FAR, {"q": make_synthetic_source(Qtl=[qtl])}).table["candidate_genes"][0]
    )


def test_proxies_are_ranked_with_lead_associations(rank):
    links = [
        {"key": INTRON, "proxy": MISSENSE, "r2": 0.9},
        {"key": MISSENSE, "proxy": INTRON, "r2": 0.9},
    ]
    sources = {
        "ld": make_synthetic_source(Linkage=links),
        "gwas": make_synthetic_source(Association=[{"key": INTRON, "p_value": 1e-30}]),
    }
    result = rank("rs6", sources, ld=0.8, rules="functional", sort="score")
    assert result.table.select("input", "rsid", "r2").rows() == [
        ("rs6", "rs3", 0.9),
        ("rs6", "rs6", None),
    ]
    assert get_scores(result)[MISSENSE] > get_scores(rank(MISSENSE, sources))[MISSENSE]
    as_lead = rank(MISSENSE, sources, ld=0.8, rules="functional")
    assert get_scores(result)[MISSENSE] == get_scores(as_lead)[MISSENSE]
    with pytest.raises(ConfigError, match="source of LD"):
        rank("rs6", ld=0.8)


def test_clumping_reports_every_row(rank, tmp_path):
    (tmp_path / "s.txt").write_text("rsid p\nrs6 1e-9\nrs4 1e-3\nrs2 1e-3\nrs5 0.5\nrs7 1e-8\n")
    sources = {"ld": make_synthetic_source(Linkage=[{"key": INTRON, "proxy": STOP, "r2": 0.9}])}
    result = rank(tmp_path / "s.txt", sources, clump=True)
    assert result.table.select("locus", "rank", "rsid").rows()[:3] == [
        (1, 1, "rs6"),
        (1, 2, "rs4"),
        (2, 1, "rs7"),
    ]
    assert result.counts == {"ranked": 3, "filtered": 2}
    assert result.explain("rs5")[0].row.reason == "not clumped: p is not below 0.01"
    with pytest.raises(InputError, match="p-values"):
        rank("rs6", clump=True)


@pytest.mark.parametrize(
    ("condition", "expected"), [("frequency < 0.1", True), ('gene = "frequency"', False)]
)
def test_filter_requires_frequency_only_if_it_reads_the_column(rank, tmp_path, condition, expected):
    rules = tmp_path / "any.rules"
    rules.write_text("line n best\nrule any\n when Consequence c\n weigh n +1\n")
    assert ("Frequency" in rank(STOP, rules=rules, where=condition).ranker.entities) is expected


def test_filter_counts_by_condition(rank):
    result = rank([f"rs{n}" for n in range(2, 8)], where=["gene = ALPHA", "frequency < 0.1"], top=2)
    assert result.filter_counts == {
        "fails --where frequency < 0.1": 2,
        "fails --where gene = ALPHA": 1,
    }
    assert result.counts == {"ranked": 4, "filtered": 3}
    assert result.table.height == 2
    assert result.explain("rs5")[0].row.reason == "unknown whether frequency < 0.1"
    assert result.explain("rs1")[0].row.reason == "No input led to it."


@pytest.fixture
def exome(tmp_path):
    text = format_vcf([("1", 1017, ".", "C", "T", ".\tGT\t0/1")]).replace(
        "INFO", "INFO\tFORMAT\tchild"
    )
    (tmp_path / "exome.vcf").write_text(text)
    return tmp_path / "exome.vcf"


def test_genotyped_variants_require_consent(rank, exome, tmp_path):
    sources = {"web": make_synthetic_source(Prediction=[REVEL], remote=True, log=tmp_path / "log")}
    assert "--consent" in rank(exome, sources).table["reason"][0]
    assert not rank(exome, sources, local=True).is_partial
    with pytest.raises(ConfigError, match="Nothing was sent"):
        varweigh.rank(exome, config={"sources": sources})
    assert not (tmp_path / "log").exists()
    assert not rank(exome, sources, consent=True).is_partial
    assert (tmp_path / "log").read_text().split() == [MISSENSE]


def test_all_sources_failing_raises_source_error():
    with pytest.raises(SourceError, match=r"(?s)web: RuntimeError: synthetic failure.*--example"):
        varweigh.rank(
            STOP, config={"sources": {"web": make_synthetic_source(Prediction=[], fails=True)}}
        )


def test_invalid_response_is_a_failure(rank):
    result = rank(
        STOP, {"invalid": make_synthetic_source(Consequence=[{"key": STOP, "term": "nonsense"}])}
    )
    assert "unknown term 'nonsense'" in result.table["reason"][0]


def test_other_assembly_is_resolved_by_rsid_or_rejected(rank, tmp_path):
    (row,) = rank("NC_000001.10:g.1022G>A").table.to_dicts()
    assert (row["status"], row["reason"][:15]) == ("refused", "it is on GRCh37")
    (tmp_path / "old.vcf").write_text(
        format_vcf([("1", 5, "rs4", "G", "A", ".")], "##contig=<ID=1,length=249250621>")
    )
    assert rank(tmp_path / "old.vcf").table["variant"].to_list() == [STOP]
    with pytest.raises(InputError, match="declares assembly GRCh37"):
        rank(tmp_path / "old.vcf", assembly="hg38")


def test_invalid_options_raise_named_errors(rank):
    with pytest.raises(LimitError, match="6 alleles"):
        rank(max_alleles=5)
    with pytest.raises(ConfigError, match="Did you mean 'tissue'"):
        rank(tisue="liver")
    with pytest.raises(UsageError, match="frequency"):
        rank(where="frequncy < 1")


async def test_rank_runs_inside_event_loop(rank):
    assert rank(STOP).table["rsid"].to_list() == ["rs4"]


def test_finding_points_sum_to_score(rank):
    sources = {
        "a": make_synthetic_source(Prediction=[REVEL, REVEL | {"method": "sift", "score": 0.9}])
    }
    for method in ("evidence", "logical", "probabilistic", "combined"):
        (explanation,) = rank(sources=sources, method=method).explain("chr1-1017-C-T")
        assert sum(finding.points for finding in explanation.findings) == pytest.approx(
            explanation.row.score
        )
        assert all(finding.counted or finding.reason for finding in explanation.findings)


def test_gene_input_includes_external_qtls(rank):
    qtls = [
        {"key": FAR, "gene": "ENSG90000000001", "p_value": 1e-20},
        {"key": "1:500:TCA:T", "gene": "ALPHA", "p_value": 0.2},
    ]
    sources = {"q": make_synthetic_source(Qtl=qtls)}
    external_qtls = rank("ALPHA", sources).table.drop_nulls("reason")
    assert external_qtls.select("input", "rsid", "reason").rows() == [
        ("ALPHA", "rs7", "outside ALPHA, but a QTL for it")
    ]
    assert rank("BETA", sources).counts == {"not_found": 1}
