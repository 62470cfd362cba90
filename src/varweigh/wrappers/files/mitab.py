"""The `mitab` source kind: molecular interactions from a PSI-MITAB file."""

from collections.abc import Sequence

import polars as pl

from varweigh.io.mitab import build_gene_records, build_interaction_records, read_gene_pairs
from varweigh.io.text import open_text
from varweigh.schema.provenance import About
from varweigh.wrappers.files.base import FileSourceSettings
from varweigh.wrappers.source import Offer, Reply, Request, Source


class MitabSource(Source[FileSourceSettings]):
    """A plain or gzipped MITAB file. It is streamed, so it may be a full database dump."""

    settings_model = FileSourceSettings

    def offers(self) -> Sequence[Offer]:
        return [
            Offer("interactions", "gene", ("Interaction",), self._query_interactions),
            # The file's aliases link a symbol to tables that are keyed by accession.
            Offer("names", "gene", ("Gene",), self._query_gene_names),
        ]

    def about(self) -> About:
        return About(title=f"Interactions in {self.settings.path.name}")

    def get_address(self) -> str:
        return str(self.settings.path)

    def _query_interactions(self, request: Request) -> Reply:
        return Reply(build_interaction_records(self._read_pairs(request.keys)))

    def _query_gene_names(self, request: Request) -> Reply:
        return Reply({"Gene": build_gene_records(self._read_pairs(request.keys), "a")})

    def _read_pairs(self, keys: pl.DataFrame) -> pl.DataFrame:
        with open_text(self.settings.resource) as reader:
            return read_gene_pairs(reader, keys)
