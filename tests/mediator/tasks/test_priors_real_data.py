import pytest
from polars.testing import assert_frame_equal

from varweigh.mediator.tasks.priors import priors

COMPARED_COLUMNS = ["gene", "partner", "claim", "probability", "mean", "variance", "evidence"]
LAYOUTS = {
    "intact_filtered": (",", 1, 2, 3),
    "dip_human_core_processed": ("\t", 1, 2, 3),
    "innatedb": (";", 1, 3, 5),
    "matrixdb_core": (";", 1, 2, 3),
    "mppi_human_rep": ("|", 3, 7, 1),
}
GENES = ["O14862", "Q9ULZ3", "P04637", "P05109", "O15232", "Q99836", "BRCA2", "P37173"]


@pytest.fixture(scope="module")
def data_directory(shared):
    return shared / "data/evaluation/interaction_overlap"


@pytest.fixture(scope="module")
def tables(data_directory):
    return {
        name: {
            "kind": "table",
            "path": data_directory / f"databases/{name}.csv.gz",
            "gives": "Interaction",
            "separator": separator,
            "skip_ragged_rows": True,
            "header": name == "mppi_human_rep",
            "columns": dict(zip(("gene", "partner", "pmid"), columns, strict=True)),
            "constants": {"species": "human"},
        }
        for name, (separator, *columns) in LAYOUTS.items()
    }


def build_mitab_sources(data_directory, pattern):
    paths = sorted(data_directory.glob(f"mitab/{pattern}"))
    return {path.name.split(".")[0]: {"kind": "mitab", "path": path} for path in paths}


def test_publication_in_three_databases_counts_once(tables):
    units = priors(["O14862", "Q9ULZ3"], config={"sources": tables}).units
    units = units.filter(gene="O14862", partner="Q9ULZ3")
    assert units["unit"].to_list() == [
        f"pmid:{n}" for n in (19158675, 19158676, 21575908, 24237704)
    ]
    assert units["sources"][1].to_list() == [
        "dip_human_core_processed",
        "innatedb",
        "intact_filtered",
    ]
    assert units["log_ratio"].n_unique() == 1


def test_duplicate_database_does_not_change_priors(data_directory, tables):
    sources = tables | build_mitab_sources(data_directory, "*")
    once = priors(GENES, config={"sources": sources}, partners=True)
    assert set(once.units["sources"].explode()) == set(sources)
    # Duplicate half of the sources at a time, under names that sort first and last.
    for prefix, half in (("0", list(sources)[::2]), ("z", list(sources)[1::2])):
        duplicates = {prefix + name: sources[name] for name in half}
        twice = priors(GENES, config={"sources": sources | duplicates}, partners=True)
        assert set(twice.units["sources"].explode()) == {*sources, *duplicates}
        assert_frame_equal(
            twice.table[COMPARED_COLUMNS], once.table[COMPARED_COLUMNS], check_exact=True
        )


@pytest.mark.parametrize(("gene", "shared_papers"), [("brca2", True), ("P37173", False)])
def test_shared_publication_warning(data_directory, gene, shared_papers):
    result = priors(gene, config={"sources": build_mitab_sources(data_directory, f"{gene}_*")})
    assert result.table.height > 10
    assert any("same publication" in warning for warning in result.warnings) == shared_papers
