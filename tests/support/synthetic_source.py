"""A source whose records and failures are defined by its settings."""

import os
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from varweigh.wrappers.source import Offer, Remark, Reply, Settings, Source


class SyntheticSourceSettings(Settings):
    model_config = ConfigDict(defer_build=False)

    records: dict[str, list[dict[str, Any]]]
    takes: str = "allele"
    fails: list[str] | bool = False
    remote: bool = False
    fallback_for: str | None = None
    log: Path | None = None


class SyntheticSource(Source):
    settings_model = SyntheticSourceSettings

    def __init__(self, name, settings, environment):
        super().__init__(name, settings, environment)
        self.discloses_keys = self.has_request_cost = settings.remote

    def offers(self):
        settings = self.settings
        return [
            Offer(
                "all",
                settings.takes,
                tuple(settings.records),
                self.fetch_records,
                fallback_for=settings.fallback_for,
            )
        ]

    def fetch_records(self, request):
        keys, fails = request.keys["key"].to_list(), self.settings.fails
        if self.settings.log:
            with self.settings.log.open("a") as log:
                print(*keys, sep="\n", file=log)
            with self.settings.log.with_suffix(".pid").open("a") as log:
                print(os.getpid(), file=log)
        if fails is True:
            raise RuntimeError("synthetic failure")
        failed = [key for key in keys if key in (fails or ())]
        records = {
            entity: [row for row in rows if row["key"] in keys and row["key"] not in failed]
            for entity, rows in self.settings.records.items()
        }
        return Reply(records, [Remark(key, "failed", "timed out") for key in failed])


def make_synthetic_source(**settings):
    """Return a source's configuration. Capitalized keywords are entities, with their records."""
    records = {name: settings.pop(name) for name in list(settings) if name[0].isupper()}
    return {"kind": f"{__file__}:SyntheticSource", "records": records, **settings}


def make_synthetic_config(tiny, **extra_sources):
    sources = {
        "genes": {"kind": "gene-models", "path": tiny.genes},
        "known": {"kind": "sites", "path": tiny.sites},
    }
    return {"assembly": "GRCh38", "genome": tiny.genome, "sources": sources | extra_sources}
