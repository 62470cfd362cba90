import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.random_genes import write_random_genes

import varweigh
from varweigh.genomics.consequences import predictor


@pytest.mark.parametrize("seed", range(3))
def test_copied_consequences_equal_those_predicted_for_each_allele(seed, tmp_path, monkeypatch):
    config, alleles = write_random_genes(tmp_path, seed, 1000)

    def predict_records():
        records = varweigh.rank(alleles, config=config).graph["Consequence"]
        return records.drop("node", "origins").sort(pl.all())

    copied = predict_records()
    monkeypatch.setattr(predictor, "find_representatives", lambda _, rows, __: np.unique(rows))
    assert_frame_equal(copied, predict_records())
