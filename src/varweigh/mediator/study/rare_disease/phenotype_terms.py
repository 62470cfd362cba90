"""Resolution of the patient's phenotypes, given as ids or names, to terms of the ontology."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Protocol, runtime_checkable

import polars as pl

from varweigh.errors import ConfigError, InputError
from varweigh.genomics.phenotypes import PhenotypeOntology
from varweigh.mediator.configuration.source_set import SourceSet

_ID_PATTERN = re.compile(r"(?i)\bHP[:_ ]?(\d{1,7})\b")
_MAX_NAME_PARTS = 6


@runtime_checkable
class OntologySource(Protocol):
    """A source that supplies its whole ontology, so that it never receives a patient's terms."""

    def get_ontology(self) -> PhenotypeOntology: ...


@dataclass(frozen=True, repr=False)
class PatientTerms:
    ontology: PhenotypeOntology
    terms: list[int]
    """Rows of `ontology.terms`, none of which is an ancestor of another."""


def find_ontology_source(source_set: SourceSet) -> OntologySource | None:
    sources = (source for _, source in sorted(source_set.sources.items()))
    return next((source for source in sources if isinstance(source, OntologySource)), None)


def load_patient_terms(
    source_set: SourceSet, texts: Sequence[str] | None
) -> tuple[PatientTerms | None, list[str]]:
    """Resolve `texts` with the run's ontology, and return a warning for each repair."""
    if not texts:
        return None, []
    if ontology_source := find_ontology_source(source_set):
        return resolve_terms(ontology_source.get_ontology(), texts)
    raise ConfigError(
        "Phenotypes require the ontology. Run `varweigh data install hpo`, or add a source of "
        'kind = "hpo" to --config, with the files ontology (hp.obo), annotations '
        "(phenotype.hpoa) and genes (genes_to_phenotype.txt)."
    )


def resolve_terms(
    ontology: PhenotypeOntology, texts: Sequence[str]
) -> tuple[PatientTerms, list[str]]:
    """Return the most specific phenotypes that `texts` name. An unknown name is an error."""
    terms, warnings = set(), []
    for text in (name for item in texts for name in _split_terms(ontology, item)):
        term, warning = _resolve_term(ontology, text)
        terms |= set() if term is None else {term}
        warnings += [warning] if warning else []
    if not terms:
        raise InputError(" ".join(["None of the terms is a current phenotype.", *warnings]))
    implied_terms = {int(a) for term in terms for a in ontology.get_ancestors(term) if a != term}
    return PatientTerms(ontology, sorted(terms - implied_terms)), warnings


def _find_alias(ontology: PhenotypeOntology, text: str) -> pl.DataFrame:
    return ontology.aliases.filter(alias=" ".join(text.lower().split()))


def _split_terms(ontology: PhenotypeOntology, text: str) -> Iterator[str]:
    """Split `text` at separators, except the commas within a term's name."""
    parts = [part.strip() for part in re.split(r"[,;\n]", text) if part.strip()]
    while parts:
        if numbers := _ID_PATTERN.findall(parts[0]):
            yield from (f"HP:{int(number):07}" for number in numbers)
            del parts[0]
            continue
        names = [
            (count, separator.join(parts[:count]))
            for count in range(min(len(parts), _MAX_NAME_PARTS), 1, -1)
            for separator in (", ", ",")
        ]
        known_names = (item for item in names if _find_alias(ontology, item[1]).height)
        count, name = next(known_names, (1, parts[0]))
        yield name
        del parts[:count]


def _resolve_term(ontology: PhenotypeOntology, text: str) -> tuple[int | None, str | None]:
    aliases = _find_alias(ontology, text)
    if aliases.is_empty():
        if _ID_PATTERN.fullmatch(text):
            return None, f"{text} is not in this HPO release, so it is ignored."
        names = get_close_matches(text[:100].capitalize(), ontology.terms["name"].to_list(), n=1)
        suggestion = f"Did you mean '{names[0]}'?" if names else "Give an id such as HP:0001250."
        raise InputError(f"'{text[:100]}' is not an HPO id or exact name. {suggestion}")
    _, term, is_obsolete = aliases.row(0)
    if term is None:
        return None, f"{text} is obsolete and has no replacement, so it is ignored."
    term_id, name, is_phenotype = ontology.terms.row(term)
    if not is_phenotype:
        return None, f"{term_id} ({name}) is not a phenotypic abnormality, so it is ignored."
    return term, f"{text} is obsolete, so {term_id} ({name}) is used." if is_obsolete else None
