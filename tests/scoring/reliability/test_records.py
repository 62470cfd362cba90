import pytest

from varweigh.schema.graph import Graph
from varweigh.scoring.reliability import compute_record_reliability


def compute_reliabilities(seeds=("v",), variants=("v",), **observations):
    """Return reliabilities keyed by record id, or by `(entity, row index)` for observations."""
    entities = {
        "Variant": [{"id": name, "belief": 0.9} for name in variants],
        "Gene": [{"id": name, "belief": 0.95} for name in "GH"],
        "Transcript": [{"id": f"t{n}"} for n in range(20)],
    }
    graph = Graph.from_records(entities | observations)
    values = compute_record_reliability(graph, seeds)
    assert values["exact"].all()
    assert values["node"].to_list() == list(range(1, graph.size))
    by_node = dict(values.select("node", "value").iter_rows())
    return {
        row.get("id", (entity, index)): by_node[row["node"]]
        for entity, frame in graph.records.items()
        for index, row in enumerate(frame.iter_rows(named=True))
    }


def make_consequence(transcript=0, belief=0.8, variant="v", gene="G"):
    references = {"variant": variant, "gene": gene, "transcript": f"t{transcript}"}
    return references | {"term": "intron_variant", "belief": belief}


def test_beliefs_and_joins_multiply_along_a_path():
    values = compute_reliabilities(Consequence=[make_consequence() | {"join": 0.5}])
    assert values["v"] == 0.9
    assert values["Consequence", 0] == pytest.approx(0.9 * 0.5 * 0.8)
    assert values["G"] == pytest.approx(0.9 * 0.5 * 0.8 * 0.95)
    assert values["H"] == 0


def test_transcripts_of_one_gene_form_one_path():
    values = compute_reliabilities(
        Consequence=[make_consequence(n, 0.8 - n / 100) for n in range(20)]
    )
    assert values["G"] == pytest.approx(
        compute_reliabilities(Consequence=[make_consequence()])["G"]
    )
    assert values["t10"] == values["Consequence", 10] == pytest.approx(0.9 * 0.7)


def test_only_independent_study_increases_reliability():
    qtl = {"variant": "v", "gene": "G", "study": "A", "belief": 0.8}
    assert compute_reliabilities(Qtl=[qtl, qtl | {"belief": 0.6}])["G"] == pytest.approx(
        0.9 * 0.8 * 0.95
    )
    assert compute_reliabilities(Qtl=[qtl, qtl | {"study": "B"}])["G"] == pytest.approx(
        0.9 * 0.96 * 0.95
    )


def test_superseded_record_has_no_out_edges():
    old = {"variant": "v", "gene": "G", "significance": "benign", "superseded": True}
    values = compute_reliabilities(ClinicalAssertion=[old])
    assert (values["ClinicalAssertion", 0], values["G"]) == (0.9, 0)


def test_alleles_are_independent_paths_to_genes():
    alleles = [f"v{n}" for n in range(3000)]
    records = [make_consequence(0, 0.001, allele, gene) for allele in alleles for gene in "GH"]
    values = compute_reliabilities(alleles, alleles, Consequence=records)
    assert values["G"] == pytest.approx(0.95 * (1 - (1 - 0.9 * 0.001) ** 3000))
    assert values["t0"] == pytest.approx(1 - (1 - 0.9 * (1 - 0.999**2)) ** 3000)


def test_cycle_does_not_increase_seed_gene_reliability():
    both_ways = [{"gene": a, "partner": b, "belief": 0.5} for a, b in ("GH", "HG")]
    values = compute_reliabilities(["G"], Interaction=both_ways)
    assert (values["v"], values["G"], values["H"]) == (0, 0.95, pytest.approx(0.95 * 0.5 * 0.95))


def test_empty_graph_and_zero_belief():
    assert compute_record_reliability(Graph.from_records({}), []).is_empty()
    assert compute_reliabilities(Consequence=[make_consequence(belief=0.0)])["G"] == 0
