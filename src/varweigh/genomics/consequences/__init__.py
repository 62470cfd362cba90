"""Prediction of Sequence Ontology consequence terms from transcript models."""
