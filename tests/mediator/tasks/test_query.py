import json

import pytest
from support.synthetic_source import make_synthetic_source

from varweigh.errors import ConfigError, InputError, LimitError, RuleError
from varweigh.mediator.tasks.query import query

LEAD, NEAR, FAR = "1:10:A:G", "1:20:C:T", "1:30:G:A"


def make_qtl(variant, gene, tissue="Liver", **fields):
    return {"key": variant, "gene": gene, "tissue": tissue, "study": "S"} | fields


def make_linkage(variant, proxy, r2):
    return {"key": variant, "proxy": proxy, "r2": r2}


PAIRS = [("A1", "B1"), ("B1", "C1"), ("B1", "A1"), ("C1", "D1")]
SOURCES = {
    "ld": make_synthetic_source(
        belief=1.0,
        Linkage=[
            make_linkage(LEAD, NEAR, 0.9),
            make_linkage(LEAD, FAR, 0.5),
            make_linkage(NEAR, LEAD, 0.9),
        ],
    ),
    "lab": make_synthetic_source(
        belief=0.5,
        Qtl=[
            make_qtl(LEAD, "OWN"),
            make_qtl(NEAR, "A1"),
            make_qtl(NEAR, "B1", "Lung"),
            make_qtl(FAR, "A1"),
            make_qtl(FAR, "C1"),
        ],
    ),
    "atlas": make_synthetic_source(
        belief=0.8, copied_from="gtex", Qtl=[make_qtl(NEAR, "B1", "Lung")]
    ),
    "genes": make_synthetic_source(
        belief=1.0,
        Consequence=[
            {"key": LEAD, "gene": "OWN", "transcript": f"T{n}", "term": "intron_variant"}
            | {"confidence": 0.6}
            for n in range(20)
        ],
    ),
    "pairs": make_synthetic_source(
        takes="gene",
        belief=0.5,
        Interaction=[{"key": a, "gene": a, "partner": b} for a, b in PAIRS],
    ),
}
VARIANT_BELIEF, GENE_BELIEF = 0.9, 0.95


def run_query(text, sources=SOURCES, **options):
    return query(text, config={"assembly": "GRCh38", "sources": sources}, **options)


def get_reliabilities(text, **options):
    return dict(run_query(text, **options).table["answer", "reliability"].rows())


def test_path_through_proxies_reaches_genes():
    result = run_query(
        f"{LEAD} -> Linkage with r2 >= 0.8 -> Variant -> Qtl with tissue = liver -> Gene"
    )
    (row,) = result.table.to_dicts()
    assert (row["rank"], row["entity"], row["answer"], row["exact"]) == (1, "Gene", "A1", True)
    assert row["reliability"] == pytest.approx(
        VARIANT_BELIEF * 0.9 * VARIANT_BELIEF * 0.5 * GENE_BELIEF
    )
    assert row["paths"] == [
        f"{LEAD} -> Linkage({NEAR}, r2 0.9; ld) -> {NEAR} -> Qtl(A1, Liver, S; lab) -> A1"
    ]
    assert not result.is_partial


def test_parallel_paths_combine_reliabilities():
    result = run_query(
        f"{LEAD} -> linkage WITH r2 ≥ 0.4 → variant -> QTL with tissue = liver -> gene"
    )
    near, far = (r2 * VARIANT_BELIEF * 0.5 for r2 in (0.9, 0.5))
    assert result.table["answer"].to_list() == ["A1", "C1"]
    assert result.table["reliability"][0] == pytest.approx(
        VARIANT_BELIEF * (near + far - near * far) * GENE_BELIEF
    )
    assert [NEAR in path for path in result.table["paths"][0]] == [True, False]


def test_r2_lower_bound_is_passed_to_source():
    text = "rs12628193 -> Linkage {} -> Variant"
    strict, loose, typed, option = (
        query(text.format(condition), example=True, **options)
        for condition, options in [
            ("", {}),
            ("with r2 >= 0.5", {}),
            ("with 0.5 <= r2 and population = EUR", {}),
            ("", {"ld": 0.5}),
        ]
    )
    assert strict.table.height < loose.table.height == typed.table.height == option.table.height
    assert strict.notices == ["LD proxies are those with r2 >= 0.8 in EUR."]


def test_node_in_two_steps_does_not_shorten_path():
    result = get_reliabilities(f"{LEAD}, {NEAR} -> Linkage with r2 > 0.8 -> Variant -> Qtl -> Gene")
    assert result["OWN"] == pytest.approx(VARIANT_BELIEF * 0.9 * VARIANT_BELIEF * 0.5 * GENE_BELIEF)


def test_transcripts_of_one_gene_count_as_one_path():
    assert get_reliabilities(f"{LEAD} -> Consequence -> Gene") == {
        "OWN": pytest.approx(VARIANT_BELIEF * 0.6 * GENE_BELIEF)
    }
    assert get_reliabilities(f"{LEAD} -> Consequence -> Variant") == {
        LEAD: pytest.approx(VARIANT_BELIEF * 0.6)
    }
    result = run_query(f"{LEAD} -> Consequence -> Transcript", paths=1).table
    assert result.height == 20
    assert all(f"{name}, intron" in paths[0] for name, paths in result["answer", "paths"].rows())


@pytest.mark.parametrize(
    ("names", "genes"),
    [("lab", ["A1", "B1"]), ("atlas", ["B1"]), ("GTEx", ["B1"]), ("atlas, ld", ["B1"])],
)
def test_step_filters_by_source_or_upstream(names, genes):
    assert sorted(get_reliabilities(f"{NEAR} -> Qtl from {names} -> Gene")) == genes


def test_observations_can_be_answers():
    table = run_query(f"{NEAR} -> Qtl").table
    assert table["entity", "detail", "sources"].rows() == [
        ("Qtl", "B1, Lung, S", "atlas,lab"),
        ("Qtl", "A1, Liver, S", "lab"),
    ]


def test_gene_start_retrieves_partner_interactions():
    assert get_reliabilities("A1 -> Interaction -> Gene") == {
        "B1": pytest.approx(GENE_BELIEF * 0.5 * GENE_BELIEF)
    }
    assert list(
        get_reliabilities("A1 -> Interaction -> Gene -> Interaction -> Gene with id != A1")
    ) == ["C1"]


@pytest.mark.parametrize(
    ("depth", "genes"),
    [(1, ["A1"]), (2, ["A1", "B1"]), (4, ["A1", "B1", "C1"]), (6, ["A1", "B1", "C1", "D1"])],
)
def test_expansion_respects_depth(depth, genes):
    expected = {gene: GENE_BELIEF * (0.5 * GENE_BELIEF) ** hops for hops, gene in enumerate(genes)}
    assert get_reliabilities(f"A1 -> *{depth} -> Gene") == pytest.approx(expected)


def test_expansion_includes_all_entities_and_paths():
    assert set(run_query(f"{LEAD} -> *2").table["entity"]) == {
        *("Variant", "Gene", "Transcript", "Linkage", "Qtl", "Consequence")
    }
    assert get_reliabilities(f"{LEAD} -> *2 -> Gene")["OWN"] == pytest.approx(
        VARIANT_BELIEF * 0.8 * GENE_BELIEF
    )
    assert get_reliabilities(f"{LEAD} -> *2 from lab -> Gene")["OWN"] == pytest.approx(
        VARIANT_BELIEF * 0.5 * GENE_BELIEF
    )


def test_filtered_start_node_adds_no_reliability():
    result = get_reliabilities(f"{LEAD} {NEAR} -> Variant with pos = 10 -> *2 -> Variant")
    assert result[NEAR] == pytest.approx(VARIANT_BELIEF * 0.9 * VARIANT_BELIEF)


@pytest.mark.parametrize("start", ["SCARF2", "22:20,779,000-20,780,000"])
def test_gene_and_region_starts_expand_to_alleles(start):
    text = f"{start} -> Consequence with term = missense_variant -> Variant"
    assert "rs874100" in query(text, example=True).table["detail"]


def test_empty_result_names_step_with_quoted_arrow():
    result = run_query(f"{LEAD} -> Qtl with tissue = 'a -> b' -> Gene")
    assert result.table.is_empty()
    assert result.notices == ["No record fits the step 'Qtl with tissue = 'a -> b''."]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (LEAD, RuleError, "and then steps"),
        ("-> Qtl", RuleError, "and then steps"),
        (f"{LEAD} -> Qtl ->", RuleError, "Cannot read the step ''"),
        (f"{LEAD} -> Qtl where x", RuleError, "Cannot read the step"),
        (f"{LEAD} -> Qtll", RuleError, "Did you mean 'Qtl'"),
        (f"{LEAD} -> Qtl with tisue = x", RuleError, "Did you mean 'tissue'"),
        (f"{LEAD} -> Linkage -> Qtl", RuleError, "between them: Variant"),
        (f"{LEAD} -> Linkage -> Trait", RuleError, "It leads to: Variant"),
        (f"{LEAD} -> Gene", RuleError, "does not lead straight to Gene"),
        (f"{LEAD} -> *2 with x = 1", RuleError, "no fields to test"),
        (f"{LEAD} -> Qtl from labb", RuleError, "Did you mean 'lab'"),
        (f"{LEAD} -> Citation", ConfigError, "No source gives Citation"),
        ("NOPE -> Interaction", InputError, "No source knows a gene named NOPE"),
        (f"{LEAD} -> *9", LimitError, "depth of 8"),
        (LEAD + " -> Qtl -> Variant" * 9, LimitError, "16 steps"),
    ],
)
def test_invalid_query_raises_error(text, error, message):
    with pytest.raises(error, match=message):
        run_query(text)


def test_file_start_requires_allow_files(tmp_path):
    path = tmp_path / "my list.txt"
    path.write_text(f"{LEAD}\n")
    assert list(get_reliabilities(f"'{path}' -> Qtl -> Gene")) == ["OWN"]
    with pytest.raises(InputError) as error_info:
        run_query(f"'{path}' -> Qtl -> Gene", allow_files=False)
    assert LEAD not in str(error_info.value)


def test_query_command_output_formats(cli, tmp_path):
    arguments = ("query", "--example", "rs12628193 -> Linkage -> Variant -> Qtl -> Gene")
    answers = json.loads(cli(*arguments, "--format", "json").out)
    rows = cli(*arguments, "--format", "tsv").rows
    assert [row["paths"].split(" | ") for row in rows] == [row["paths"] for row in answers]
    result = cli(*arguments, "--top", "1")
    assert result.status == 0
    assert result.out.startswith(f"  1  Gene  {answers[0]['answer']}  reliability")
    assert cli(*arguments, "--paths", "0").status == 2


def test_failed_lookup_marks_result_partial(cli, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(
        f'[sources.lab]\nkind = "{make_synthetic_source()["kind"]}"\nfails = ["{NEAR}"]\n'
        f'records.Qtl = [{{ key = "{LEAD}", gene = "OWN" }}]'
    )
    result = cli("query", f"{LEAD} {NEAR} -> Qtl -> Gene", "--config", config, "--format", "tsv")
    assert (result.status, [row["answer"] for row in result.rows]) == (3, ["OWN"])
    assert "Could not ask lab for 1 of 2" in result.err
