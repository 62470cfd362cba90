"""What the fit of the shipped weights must respect, because the labelled sets cannot teach it.

The sets are up to half pathogenic, and were sampled by class. A user's variants are nearly all
ordinary, and many have no score. Every number here is a judgement.
"""

from itertools import starmap
from math import inf

from varweigh.scoring.training.regression import CurveLimit

FIXED_RULES = (
    *("missense", "changes_length", "synonymous", "utr", "other_exonic", "near_gene", "intron"),
    *("regulatory", "truncating", "start_lost", "phylop_alone"),
)
"""Not fitted: set by judgement, mostly because sampling decides how a class falls in the sets."""

# An ordinary base earns what an unscored one does, and no low score can bury a QTL.
_NEUTRAL_SCORES = {"cadd": 3} | dict.fromkeys(("phylop", "phylop_zoonomia", "phylop_mammal"), 0)
_NEUTRAL_SCORES |= dict.fromkeys(("phylop_primate", "gerp"), 0)
_NEUTRAL_SCORES |= dict.fromkeys(("phastcons", "phastcons_mammal", "phastcons_primate"), 0)
_NONCODING = {
    rule: [CurveLimit(value, 0, 0), CurveLimit(-inf, -1)] for rule, value in _NEUTRAL_SCORES.items()
}
# Even the most conserved base earns only about as much as a damaging missense change.
_NONCODING["phylop_zoonomia"] += [
    CurveLimit(4, max_points=3.5),
    CurveLimit(7, max_points=5.5),
    CurveLimit(inf, max_points=7),
]

# The scores of a typical unselected missense change anchor the curves, as a missing score earns 0.
_TYPICAL_MISSENSE_SCORES = {
    # Medians over the missense changes of the NA12878 exome.
    **{"sift": 0.38, "polyphen": 0.001, "revel": 0.067, "cadd_missense": 8.7},
    # Medians over the common missense changes of `clinvar_vs_common`.
    **{"grantham": 58, "phylop_coding": 0.6, "gerp_coding": 1.8, "gerp_neutral_coding": 4.8},
    **dict.fromkeys(("phylop_mammal_coding", "phylop_primate_coding"), 0.4),
    **dict.fromkeys(
        ("phastcons_coding", "phastcons_mammal_coding", "phastcons_primate_coding"), 0.2
    ),
    # Medians over the negatives of `missense_clinvar` with REVEL below the exome's upper quartile.
    **{"mpc": 0.25, "primateai": 0.4, "mcap": 0.015, "cadd_raw_missense": 1.4},
    # The median over the negatives of `missense_swissvar`.
    "mutationassessor": 1.2,
}
# A benign score may about cancel a missense change, and no more. Typical conservation may earn up
# to a point, so an unscored change is never above a typical one.
_PROTEIN = {
    rule: [
        CurveLimit(value, 0, 1 if rule.endswith("_coding") else 0),
        CurveLimit(-inf, -3),
        CurveLimit(inf, max_points=12),
    ]
    for rule, value in _TYPICAL_MISSENSE_SCORES.items()
}
# Two sets carry CADD 1.0, which ran lower. These are the thresholds for 1.6 (Pejaver 2022).
_PROTEIN["cadd_missense"] += starmap(CurveLimit, {17.3: 0.75, 22.7: 1.5, 25.3: 3, 28.1: 4}.items())
_PROTEIN["phylop_coding"] += [CurveLimit(0.6, 0, 0), CurveLimit(4, 1.5)]
# An unscored frameshift counts as a stop at a typically conserved base.
_PROTEIN["phylop_loss"] = [CurveLimit(4, 0, 0), CurveLimit(-inf, -4), CurveLimit(inf, max_points=1)]
# The benign end of the curve must slope, because it ranks most real missense changes.
_PROTEIN["revel"] += [CurveLimit(0.15, 0.5), CurveLimit(0.3, 1.75)]

# ClinGen reads SpliceAI up to 0.1 as benign and from 0.2 as pathogenic (Walker 2023).
_EXONIC = [
    CurveLimit(0.1, max_points=0.5),
    CurveLimit(0.2, 1),
    CurveLimit(0.5, 4),
    CurveLimit(0.8, 6),
]
_INTRONIC = [
    CurveLimit(at, max_points=most) for at, most in {0.02: 0.5, 0.05: 2, 0.1: 5, 0.2: 8}.items()
]
_INTRONIC += [CurveLimit(1, max_points=13)]

LIMITS = _NONCODING | _PROTEIN
LIMITS |= dict.fromkeys(("splicing", "splicing_coding"), _EXONIC)
LIMITS |= dict.fromkeys(("spliceai_intronic", "pangolin_intronic"), _INTRONIC)
LIMITS["gerp_neutral"] = [CurveLimit(3, max_points=0.25)]
