"""gnomAD's in-silico scores, which its API and its VCF files both carry."""

SCORE_METHODS = {
    "revel_max": "revel",
    "spliceai_ds_max": "spliceai",
    "pangolin_largest_ds": "pangolin",
    "phylop": "phylop_zoonomia",
    "sift_max": "sift",
    "polyphen_max": "polyphen",
}
"""`Prediction.method` by gnomAD's name. CADD is omitted, as its name differs between the two."""

RESTRICTED_LICENCES = {
    "cadd": "non-commercial",
    "revel": "non-commercial",
    "spliceai": "CC BY-NC 4.0",
}
"""The licence of each method that forbids commercial use."""
