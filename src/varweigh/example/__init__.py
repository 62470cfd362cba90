"""The bundled example: the SCARF2 locus on GRCh37. README.md here credits its sources."""

from pathlib import Path

CONFIG = Path(__file__).with_name("config.toml")
VARIANTS = Path(__file__).with_name("variants.txt")
"""What is ranked when no input is given."""
FAMILY = Path(__file__).with_name("family")
"""The directory of a synthetic trio and a synthetic ontology."""
STATISTICS = Path(__file__).with_name("synthetic_gwas.tsv")
"""Simulated summary statistics, which `clump` ranks when no input is given."""
