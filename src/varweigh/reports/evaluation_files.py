"""Write the tables and plots of an evaluation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from varweigh.formats.outputs.tables import write_table
from varweigh.io.atomic_write import write_atomically
from varweigh.reports.evaluation_plots import Curve, plot_precision_recall, plot_roc
from varweigh.scoring.training.evaluation import Evaluation


def write_evaluation(
    evaluation: Evaluation, output_directory: Path, protect: Sequence[Path] = ()
) -> None:
    """Write four TSV tables and two PNG plots, never overwriting a path in `protect`."""
    for name in ("metrics", "classes", "leaves", "scores"):
        with write_atomically(output_directory / f"{name}.tsv", protect) as stream:
            write_table(getattr(evaluation, name), stream, "tsv")
    roc_curves, precision_recall_curves = [], []
    rows = evaluation.metrics.select("ranking", "kind", "auroc", "auprc")
    for name, kind, auroc, auprc in rows.iter_rows():
        curve = evaluation.curves[name]
        roc_curves.append(Curve(name, kind, curve.false_positive_rate, curve.sensitivity, auroc))
        precision = np.r_[curve.precision[0], curve.precision]
        precision_recall_curves.append(Curve(name, kind, curve.sensitivity, precision, auprc))
    with write_atomically(output_directory / "roc.png", protect) as stream:
        plot_roc(roc_curves, stream)
    with write_atomically(output_directory / "precision_recall.png", protect) as stream:
        plot_precision_recall(precision_recall_curves, stream)
