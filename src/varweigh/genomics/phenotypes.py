"""A phenotype ontology with disease annotations, and the match of a patient's terms to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

ROOT_TERM = "HP:0000118"
"""Phenotypic abnormality. Terms outside it, such as modes of inheritance, are not phenotypes."""


@dataclass(frozen=True, eq=False, repr=False)
class PhenotypeOntology:
    """Compiled tables. `term`, `ancestor` and `disease` are rows of `terms` and `diseases`."""

    terms: pl.DataFrame
    """`id name is_phenotype`, for the current terms."""
    aliases: pl.DataFrame
    """`alias term is_obsolete`: case-folded ids, names and exact synonyms. `term` may be null."""
    ancestors: pl.DataFrame
    """`term ancestor` within `ROOT_TERM`, sorted. A term is its own ancestor."""
    diseases: pl.DataFrame
    """`id name`."""
    annotations: pl.DataFrame
    """`disease term frequency origins`, for the phenotypes that are present."""
    profiles: pl.DataFrame
    """`ancestor disease frequency`, sorted: the highest frequency of a term or its descendants."""
    links: pl.DataFrame
    """`symbol entrez_id disease name mode`, where `disease` is an id."""

    @cached_property
    def _profile_offsets(self) -> NDArray[Any]:
        terms = np.arange(self.terms.height + 1)
        return np.searchsorted(self.profiles["ancestor"].to_numpy(), terms)

    @cached_property
    def _is_annotated(self) -> NDArray[Any]:
        diseases = self.annotations["disease"].to_numpy()
        return np.bincount(diseases, minlength=self.diseases.height) > 0

    @cached_property
    def _information(self) -> NDArray[Any]:
        """-ln of the share of the diseases that have each term or a descendant."""
        disease_counts = np.diff(self._profile_offsets).clip(1)
        return np.asarray(np.log(max(self._is_annotated.sum(), 1) / disease_counts))

    def get_ancestors(self, term: int) -> NDArray[Any]:
        start, end = np.searchsorted(self.ancestors["term"].to_numpy(), [term, term + 1])
        return self.ancestors["ancestor"].to_numpy()[start:end]

    def match_term(self, term: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return for each disease the ln likelihood ratio of `term`, and the ancestor that gave it.

        A disease shows `term` as often as it shows an ancestor, times the share of that ancestor's
        diseases that have `term`. The best ancestor counts, and the ratios average 1 over diseases.
        """
        ratios = np.ones(self.diseases.height)
        shared_terms = np.full(self.diseases.height, -1)
        diseases, frequencies = (
            self.profiles[name].to_numpy() for name in ("disease", "frequency")
        )
        for ancestor in self.get_ancestors(term):
            rows = slice(*self._profile_offsets[ancestor : ancestor + 2])
            values = frequencies[rows] * np.exp(self._information[ancestor])
            is_better = values > ratios[diseases[rows]]
            ratios[diseases[rows][is_better]] = values[is_better]
            shared_terms[diseases[rows][is_better]] = ancestor
        return np.log(ratios / ratios[self._is_annotated].mean()), shared_terms

    def compute_coverage(self, terms: Sequence[int]) -> NDArray[Any]:
        """Return the share of each disease's information that `terms` match, by Resnik similarity.

        A disease without annotations has NaN.
        """
        patient_information = np.zeros(self.terms.height)
        for term in terms:
            ancestors = self.get_ancestors(term)
            patient_information[ancestors] = self._information[ancestors]
        similarity = np.zeros(self.terms.height)
        descendants, ancestors = (column.to_numpy() for column in self.ancestors)
        np.maximum.at(similarity, descendants, patient_information[ancestors])
        diseases, annotated_terms, frequencies = (
            self.annotations[name].to_numpy() for name in ("disease", "term", "frequency")
        )
        matched, total = (
            np.bincount(diseases, frequencies * values[annotated_terms], self.diseases.height)
            for values in (similarity, self._information)
        )
        return np.where(self._is_annotated, matched / total.clip(1e-9), np.nan)

    def match_diseases(
        self, terms: Sequence[int], disease_ids: pl.Series
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Match `terms` to the annotated diseases among `disease_ids`.

        Returns `disease log_ratio term_count coverage`, and the fields of `PhenotypeMatch`.
        """
        is_requested = self.diseases["id"].is_in(disease_ids.implode()).to_numpy()
        rows = np.flatnonzero(is_requested & self._is_annotated)
        results = [self.match_term(term) for term in terms]
        log_ratios, shared_terms = (
            np.stack(arrays)[:, rows] for arrays in zip(*results, strict=True)
        )
        totals = pl.DataFrame(
            {
                "disease": self.diseases["id"].gather(rows),
                "log_ratio": log_ratios.sum(axis=0),
                "coverage": self.compute_coverage(terms)[rows],
            }
        ).with_columns(term_count=len(terms))
        patient_terms, shared = np.repeat(terms, rows.size), shared_terms.ravel()
        is_related = (shared >= 0) & (log_ratios.ravel() > 0)
        kinds = np.where(shared == patient_terms, 2, is_related)
        matches = pl.DataFrame(
            {
                "disease": self.diseases["id"].gather(np.tile(rows, len(terms))),
                "phenotype": self.terms["id"].gather(patient_terms),
                "name": self.terms["name"].gather(patient_terms),
                "match": pl.Series(["none", "related", "exact"]).gather(kinds),
                "shared_term": self.terms["name"].extend_constant(None, 1).gather(shared),
                "log_ratio": log_ratios.ravel(),
            }
        )
        return totals, matches
