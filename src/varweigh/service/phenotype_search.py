"""Search of an ontology's phenotypes by a partial name, synonym or id."""

import polars as pl

from varweigh.genomics.phenotypes import PhenotypeOntology

_MAX_TERMS = 10


def search_terms(ontology: PhenotypeOntology, text: str) -> pl.DataFrame:
    """Return `id name` of the terms with an alias that has every word of `text`, best first."""
    words, alias = text.lower().split(), pl.col("alias")
    has_words = pl.all_horizontal(
        bool(words), *(alias.str.contains(w, literal=True) for w in words)
    )
    aliases = ontology.aliases.drop_nulls("term").filter(has_words, ~pl.col("is_obsolete"))
    aliases = aliases.sort(~alias.str.starts_with(" ".join(words)), alias.str.len_chars(), alias)
    terms = ontology.terms[aliases["term"].unique(maintain_order=True)]
    return terms.filter("is_phenotype").select("id", "name").head(_MAX_TERMS)
