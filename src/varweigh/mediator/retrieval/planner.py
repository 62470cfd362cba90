"""Selection of the source offers that provide the required entities."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from varweigh.schema.entities import INPUT_ENTITIES
from varweigh.schema.provenance import KeyKind
from varweigh.wrappers.source import Offer, Source

DESCRIPTIVE_ENTITIES = frozenset({"Variant", "Gene", "Transcript", "Trait", "Pathway"})
"""Entities that any observation can reference. They are accepted from every response."""


@dataclass(frozen=True)
class PlanStep:
    source: Source[Any]
    offer: Offer
    entities: frozenset[str]

    @property
    def observations(self) -> frozenset[str]:
        """The `entities` that are observations in the source's registry."""
        return frozenset(filter(self.source.environment.catalogue.get_subject_field, self.entities))

    @property
    def resolves_alleles(self) -> bool:
        """Whether the step resolves rsIDs, HGVS names or regions to alleles."""
        return "Variant" in self.offer.gives and self.offer.takes in ("rsid", "hgvs", "region")

    @property
    def uses_encoded_text(self) -> bool:
        """Whether its keys and records may be encoded. Proxies are resolved as plain text."""
        return self.offer.takes_encoded_keys and "Linkage" not in self.entities


class QueryPlan:
    """Requests `required_entities`, and `optional_entities` where that needs no costly request."""

    def __init__(
        self,
        sources: Mapping[str, Source[Any]],
        required_entities: Iterable[str],
        optional_entities: Iterable[str] = (),
    ) -> None:
        self.sources = sources
        # Sorted, so that the order of sources in a configuration changes no byte of a result.
        self._offers = [(s, offer) for _, s in sorted(sources.items()) for offer in s.offers()]
        declared_entities = {
            name for source in sources.values() for name in source.environment.catalogue.declared
        }
        self.required_entities = self._add_dependencies(frozenset(required_entities)) - (
            INPUT_ENTITIES - declared_entities
        )
        self.optional_entities = frozenset(optional_entities)

    def _add_dependencies(self, entities: frozenset[str]) -> frozenset[str]:
        """Return `entities` with all entities that their offers need, transitively."""
        dependencies = {
            entity
            for _, offer in self._offers
            if entities & set(offer.gives)
            for entity in offer.needs
        }
        return (
            entities
            if dependencies <= entities
            else self._add_dependencies(entities | dependencies)
        )

    def replan(self, entities: Iterable[str]) -> QueryPlan:
        """Return a plan for `entities` over the same sources."""
        return QueryPlan(self.sources, entities)

    def restrict(self, steps: Iterable[PlanStep]) -> QueryPlan:
        """Return a copy of this plan that has only `steps`."""
        plan = copy(self)
        plan._offers = [(step.source, step.offer) for step in steps]
        return plan

    def _build_step(self, source: Source[Any], offer: Offer) -> PlanStep:
        requested_entities = self.required_entities | self.optional_entities
        unrequested_entities = set(offer.gives) - requested_entities
        excluded = filter(source.environment.catalogue.get_subject_field, unrequested_entities)
        return PlanStep(source, offer, frozenset(offer.gives).difference(excluded))

    def _get_steps(self, kind: KeyKind) -> list[PlanStep]:
        return [
            self._build_step(source, offer) for source, offer in self._offers if offer.takes == kind
        ]

    def get_resolution_steps(self, kind: KeyKind) -> list[PlanStep]:
        """Return the steps that resolve keys of `kind` to alleles.

        A costly source also returns its observations, which saves a request. A file is read again.
        """
        return [
            step
            if step.source.has_request_cost
            else PlanStep(step.source, step.offer, frozenset({"Variant"}))
            for step in self._get_steps(kind)
            if step.resolves_alleles and not step.offer.is_prefetch
        ]

    def get_prefetch_steps(self, kind: KeyKind) -> list[PlanStep]:
        return [s for s in self._get_steps(kind) if s.offer.is_prefetch and self._should_execute(s)]

    def get_gene_resolution_steps(self) -> list[PlanStep]:
        """Return the steps that provide gene accessions and coordinates, requesting only `Gene`."""
        steps = [step for step in self._get_steps("gene") if "Gene" in step.offer.gives]
        descriptive_steps = [
            step for step in steps if set(step.offer.gives) <= DESCRIPTIVE_ENTITIES
        ]
        local_steps = [
            step
            for step in steps
            if step not in descriptive_steps and not step.source.has_request_cost
        ]
        return [
            PlanStep(step.source, step.offer, frozenset({"Gene"}))
            for step in descriptive_steps + local_steps or steps
        ]

    def get_gene_region_steps(self) -> list[PlanStep]:
        """Return the steps that list the genes of a region."""
        return [step for step in self._get_steps("region") if step.offer.gives == ("Gene",)]

    def get_observation_steps(self, kind: KeyKind) -> list[PlanStep]:
        return [
            step
            for step in self._get_steps(kind)
            if not step.resolves_alleles and self._should_execute(step)
        ]

    def _should_execute(self, step: PlanStep) -> bool:
        observations = step.observations
        skipped = set(step.source.settings.skip) if step.source.has_request_cost else set()
        if observations & skipped and not (observations - skipped) & self.required_entities:
            return False
        if not observations - {"Linkage"} and step.offer.takes == "allele":
            # A purely descriptive offer provides rsIDs, and a Linkage offer provides proxies.
            gives = set(step.offer.gives)
            return bool(observations) or ("Variant" in gives and gives <= DESCRIPTIVE_ENTITIES)
        return bool(
            observations & self.required_entities if step.source.has_request_cost else observations
        )

    def get_unavailable_entities(self) -> frozenset[str]:
        """Return the required entities that no source offers."""
        return self.required_entities - {
            entity for _, offer in self._offers for entity in offer.gives
        }
