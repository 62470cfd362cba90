"""Ensembl's REST service: the Variant Effect Predictor, regions, genes and LD."""

from varweigh.wrappers.services.ensembl.source import Ensembl

__all__ = ["Ensembl"]
