import math

import polars as pl
import pytest
from support.tables import open_toml_source, query_entity


def query_statistics(tmp_path, *rows):
    names = ["variant", "study", "population", "frequency", "allele_number"]
    records = {"Frequency": pl.DataFrame([("1:1:A:G", *row) for row in rows], names, orient="row")}
    result = query_entity(
        open_toml_source(tmp_path, "", "selection"), "Selection", "1:1:A:G", records=records
    )
    return dict(result.records["populations", "value"].rows()), result.gaps


def compute_hudson_fst(p1, p2, n):
    numerator = (p1 - p2) ** 2 - p1 * (1 - p1) / (n - 1) - p2 * (1 - p2) / (n - 1)
    return numerator / (p1 * (1 - p2) + p2 * (1 - p1))


def test_selection_matches_fst_and_pbs_formulas(tmp_path):
    p = {"AFR": 0.1, "EAS": 0.2, "EUR": 0.9}
    values, _ = query_statistics(tmp_path, *(("s", name, p[name], 100) for name in p))
    t = {(a, b): -math.log(1 - compute_hudson_fst(p[a], p[b], 100)) for a in p for b in p}
    assert len(values) == 6
    assert values["AFR vs EUR"] == pytest.approx(compute_hudson_fst(0.1, 0.9, 100))
    assert values["EUR vs AFR,EAS"] == pytest.approx(
        (t["EUR", "AFR"] + t["EUR", "EAS"] - t["AFR", "EAS"]) / 2
    )


def test_selection_of_fixed_alleles_is_finite_or_absent(tmp_path):
    values, _ = query_statistics(
        tmp_path, (None, "AFR", 0.0, None), (None, "EAS", 0.0, None), (None, "EUR", 1.0, None)
    )
    assert values["AFR vs EUR"] == 1
    assert "AFR vs EAS" not in values
    assert 10 < values["EUR vs AFR,EAS"] < 12


def test_selection_does_not_pair_different_studies(tmp_path):
    values, gaps = query_statistics(
        tmp_path, ("one", "AFR", 0.1, 100), ("another", "EUR", 0.9, 100)
    )
    assert not values
    assert gaps["1:1:A:G"].startswith("no frequencies in two of")
