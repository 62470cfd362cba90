"""Reactome, which is declared in reactome.toml."""

from pathlib import Path

from varweigh.wrappers.runtime.web import Batch
from varweigh.wrappers.templated.bundled import BundledService


class Reactome(BundledService):
    definition_path = Path(__file__).with_suffix(".toml")

    async def find_release(self, batch: Batch) -> str:
        return str(int((await batch.get("/data/database/version", format="text")).data))
