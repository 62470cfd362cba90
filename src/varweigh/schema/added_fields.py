"""The fields that release 0.1 lacks, whose names its rules and filters may use as bare words.

As a value, such a word stays text, and as a premise it stays the relation of that name. A field
that is added to one of these models must be listed here.
"""

ADDED_ENTITY_FIELDS = {
    "Consequence": frozenset(
        {
            *("exon", "intron", "hgvs_c", "mane", "minor_transcript", "escapes_nmd"),
            *("protein_fraction_lost", "loftee", "loftee_filter", "alternative_term"),
        }
    ),
    "Frequency": frozenset({"filter", "absent", "max_frequency"}),
    "ClinicalAssertion": frozenset({"kind"}),
    "Qtl": frozenset({"lead"}),
    "RegulatoryFeature": frozenset({"relative_score"}),
}

ADDED_TEXT_COLUMNS = frozenset(
    {
        *("exon", "intron", "hgvs_c", "filter", "genotype", "disease", "credible_set"),
        *("posterior_method", "frequency_filter", "max_frequency_population"),
    }
)
"""The columns of the ranked table. A word that is compared with text can name no other type."""
