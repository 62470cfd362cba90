"""LitVar2, which is declared in litvar.toml."""

from pathlib import Path

from varweigh.wrappers.templated.bundled import BundledService


class LitVar(BundledService):
    definition_path = Path(__file__).with_suffix(".toml")
