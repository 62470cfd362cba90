"""`evaluate` and `calibrate` on simulated variants with known true weights."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import varweigh
from varweigh.cli.app import create_app
from varweigh.errors import ConfigError, InputError, OutputError, UsageError
from varweigh.mediator.tasks.calibrate import build_sample, calibrate
from varweigh.mediator.tasks.evaluate import evaluate
from varweigh.mediator.tasks.labelled import Labels
from varweigh.rules import parse_rules
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.scoring.training.calibration import fit_weights
from varweigh.scoring.training.regression import CurveLimit

VARIANT_COUNT = 9000  # The standard error of a fitted weight is then under 0.1 points.
CONFIG = """
assembly = "GRCh38"
[sources.scores]
kind = "table"
path = "variants.tsv"
gives = "Consequence"
belief = 1.0
columns = { chrom = "chrom", pos = "pos", ref = "ref", alt = "alt", term = "term" }
scores = { phylop = "phylop" }
[sources.verdicts]
kind = "table"
path = "variants.tsv"
gives = "ClinicalAssertion"
columns = { chrom = "chrom", pos = "pos", ref = "ref", alt = "alt", significance = "verdict" }
constants = { stars = 3, upstream = "clinvar" }
"""
INITIAL_RULES = """
line consequence best
line conservation blend
rule missense
  when Consequence with term = missense_variant
  weigh consequence +0.5
rule stop
  when Consequence with term = stop_gained
  weigh consequence +7
  because "Too rare here to fit"
rule phylop
  when Prediction p with method = phylop
  weigh conservation along p.score -2: -0.1  0: 0  2: +0.1
  expect Prediction(method = phylop, score = 2) gives +0.1
"""


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    data_directory, random = tmp_path_factory.mktemp("labelled"), np.random.default_rng(0)
    missense, phylop = random.random(VARIANT_COUNT) < 0.4, random.uniform(-2, 2, VARIANT_COUNT)
    odds = 0.25 * 2.08 ** (3 * missense + phylop)
    label = random.random(VARIANT_COUNT) < odds / (1 + odds)
    columns = {
        "chrom": np.arange(VARIANT_COUNT) % 6 + 1,
        "pos": np.arange(VARIANT_COUNT) + 1,
        "ref": "A",
        "alt": "G",
    }
    columns |= {"term": np.where(missense, "missense_variant", "intron_variant"), "phylop": phylop}
    columns |= {"label": label * 1, "verdict": np.where(label, "pathogenic", "benign")}
    pl.DataFrame(columns).write_csv(data_directory / "variants.tsv", separator="\t")
    (data_directory / "lab.toml").write_text(CONFIG)
    (data_directory / "start.rules").write_text(INITIAL_RULES)
    return data_directory


def run_evaluation(data_directory, labels, **mediator_options):
    return evaluate(
        varweigh.Mediator(data_directory / "lab.toml", **mediator_options), labels, resamples=20
    )


def invoke_cli(data_directory, *arguments):
    arguments = [*map(str, arguments), "--config", str(data_directory / "lab.toml")]
    return CliRunner().invoke(create_app(), arguments, catch_exceptions=False)


def test_evaluate_writes_metrics_for_methods_and_baselines(data_directory, tmp_path):
    result = invoke_cli(
        data_directory,
        "evaluate",
        data_directory / "variants.tsv",
        "-o",
        tmp_path,
        "--resamples",
        50,
    )
    assert result.exit_code == 0 and "Not used as evidence: clinical verdicts" in result.stderr
    metrics = pl.read_csv(tmp_path / "metrics.tsv", separator="\t")
    auroc = dict(metrics.select("ranking", "auroc").iter_rows())
    assert set(auroc) == {
        *("evidence", "logical", "probabilistic", *(f"combined {n}" for n in range(1, 6))),
        *("phylop alone", "consequence alone", "random"),
    }
    assert 0.47 < auroc["random"] < 0.53 < auroc["phylop alone"] < auroc["evidence"] < 0.9
    assert metrics.select(pl.col("auroc").is_between("low", "high").all()).item()
    classes = pl.read_csv(tmp_path / "classes.tsv", separator="\t")
    assert classes["consequence alone"].to_list() == [0.5, 0.5]
    assert classes["positive"].sum() + classes["negative"].sum() == VARIANT_COUNT
    for plot in ("roc.png", "precision_recall.png"):
        assert (tmp_path / plot).read_bytes().startswith(b"\x89PNG")


def test_evaluate_without_upstream_excludes_derived_sources(data_directory):
    def compute_auroc(**mediator_options):
        labels = Labels(data_directory / "variants.tsv", clinical=True)
        return (
            run_evaluation(data_directory, labels, **mediator_options)[0].curves["evidence"].auroc
        )

    assert compute_auroc(without="clinvar") < 0.9 < 0.99 < compute_auroc()


def test_evaluate_reads_label_lists_and_reports_invalid_rows(data_directory, tmp_path):
    (tmp_path / "yes.txt").write_text("1:1:A:G\n2:2:A:G\n3:3:A:G\nrs1\n")
    (tmp_path / "no.txt").write_text("3:3:A:G\n4:4:A:G\n4:4:A:G\n9:9:A:G\n")
    labels = Labels(positives=tmp_path / "yes.txt", negatives=tmp_path / "no.txt")
    evaluation, labelled = run_evaluation(data_directory, labels)
    assert evaluation.scores["label"].to_list() == [True, True, False, False]
    assert "both labels, such as 3:3:A:G" in labelled.warnings[-1]
    assert "name no allele, such as rs1" in labelled.warnings[-2]


def test_evaluate_reads_table_with_preamble_and_text_labels(data_directory, tmp_path):
    text = "My list\n\nvariant;Class\n1:1:A:G;Likely pathogenic\n\n2:2:A:G;BENIGN\n3:3:A:G;\n"
    (tmp_path / "list.csv").write_text(text)
    evaluation, labelled = run_evaluation(data_directory, Labels(tmp_path / "list.csv", "class"))
    assert evaluation.scores.select("site", "label").rows() == [
        *(("1:1:A:G", True), ("2:2:A:G", False))
    ]
    assert "have no label" in labelled.warnings[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variant\tlabel\n1:1:A:G\t1\n2:2:A:G\tmaybe\n", "line 3: 'maybe' is not a label"),
        ("variant\tlabels\n1:1:A:G\t1\n", "no column 'label'. Did you mean 'labels'"),
        ("variant\tlabel\n1:1:A:G\t1\n2:2:A:G\t1\n", "Both classes are needed"),
    ],
)
def test_evaluate_rejects_invalid_labels(data_directory, tmp_path, text, message):
    (tmp_path / "list.tsv").write_text(text)
    with pytest.raises(InputError, match=message):
        run_evaluation(data_directory, Labels(tmp_path / "list.tsv"))


def test_evaluate_rejects_positives_without_negatives(data_directory):
    with pytest.raises(UsageError, match="or both --positives and --negatives"):
        run_evaluation(data_directory, Labels(positives=data_directory / "variants.tsv"))


def run_calibration(data_directory, table=None, **options):
    labels = Labels(table or data_directory / "variants.tsv")
    options = {"rules": data_directory / "start.rules", "folds": 2} | options
    return calibrate(varweigh.Mediator(data_directory / "lab.toml"), labels, **options)


def test_calibrate_recovers_true_weights_in_loadable_file(data_directory, tmp_path):
    arguments = (
        "--rules",
        data_directory / "start.rules",
        "--folds",
        2,
        "-o",
        tmp_path / "lab.rules",
    )
    assert (
        invoke_cli(
            data_directory, "calibrate", data_directory / "variants.tsv", *arguments
        ).exit_code
        == 0
    )
    assert (tmp_path / "lab.calibration.png").read_bytes().startswith(b"\x89PNG")
    scheme = parse_rules((tmp_path / "lab.rules").read_text(), EntityRegistry()).scheme
    missense, stop, phylop = scheme.weighings
    assert missense.points == pytest.approx(3, abs=0.3) and missense.because.startswith("Fitted")
    assert [points for _, points in phylop.curve] == pytest.approx([-2, 0, 2], abs=0.3)
    assert (stop.points, stop.because) == (7, "Too rare here to fit")
    assert scheme.prior == pytest.approx(0.2, abs=0.03)
    ranked = varweigh.rank(
        "1:1:A:G", config=data_directory / "lab.toml", rules=tmp_path / "lab.rules"
    )
    assert 0 < ranked.table["probability"].item() < 1


def test_held_out_score_is_independent_of_same_chromosome_labels(data_directory, tmp_path):
    rows = pl.read_csv(data_directory / "variants.tsv", separator="\t")
    flipped_rows = rows.with_columns(label=pl.col("label") ^ (pl.col("chrom") == 1).cast(int))
    flipped_rows.write_csv(tmp_path / "flipped.tsv", separator="\t")
    original, flipped = (
        run_calibration(data_directory, table).held_out
        for table in (None, tmp_path / "flipped.tsv")
    )
    assert original.filter(chrom="1")["score"].equals(flipped.filter(chrom="1")["score"])
    assert not original["score"].equals(flipped["score"])
    assert original["probability"].mean() == pytest.approx(original["label"].mean(), abs=0.02)


def test_calibrate_preserves_fixed_weights_and_curve_direction(data_directory, tmp_path):
    (tmp_path / "wrong.rules").write_text(
        INITIAL_RULES.replace("-0.1  0: 0  2: +0.1", "+1  0: 0  2: -1")
    )
    calibration = run_calibration(
        data_directory, rules=tmp_path / "wrong.rules", keep=["consequence"]
    )
    missense, _, phylop = parse_rules(calibration.text, EntityRegistry()).scheme.weighings
    low, middle, high = (points for _, points in phylop.curve)
    assert (calibration.fitted_rules, missense.points) == (["phylop"], 0.5)
    assert 0.1 > low > middle > high > -0.1


async def test_fit_weights_respects_and_records_curve_limits(data_directory, tmp_path):
    (rules_path := tmp_path / "start.rules").write_text(INITIAL_RULES)
    mediator = varweigh.Mediator(next(data_directory.glob("*.toml")))
    _, sample, _ = await build_sample(mediator, Labels(data_directory / "variants.tsv"), rules_path)
    limits = {"phylop": [CurveLimit(-np.inf, min_points=-0.5), CurveLimit(0, 0, 0)]}
    phylop = next(w for w in fit_weights([sample], limits=limits).weighings if w.rule == "phylop")
    low, middle, high = (points for _, points in phylop.curve)
    assert (low, middle) == pytest.approx((-0.5, 0), abs=0.015) and high > 1.5
    assert "within limits" in phylop.because


def test_calibrate_rejects_insufficient_data_and_invalid_options(data_directory, tmp_path):
    rows = pl.read_csv(data_directory / "variants.tsv", separator="\t")
    for subset, message in ((rows.filter(chrom=1), "one chromosome"), (rows.head(40), "No rule")):
        subset.write_csv(tmp_path / "few.tsv", separator="\t")
        with pytest.raises(InputError, match=message):
            run_calibration(data_directory, tmp_path / "few.tsv")
    with pytest.raises(ConfigError, match="Did you mean 'phylop'"):
        run_calibration(data_directory, keep=["philop"])
    with pytest.raises(OutputError, match="Cannot overwrite the input"):
        invoke_cli(
            data_directory,
            "calibrate",
            data_directory / "variants.tsv",
            "-o",
            data_directory / "variants.tsv",
        )
