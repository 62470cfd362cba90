"""A minimal web source and its fake service: rsN has score N, and rs0 has no score."""

from support.fake_server import ServiceSpec

from varweigh.testing import ask, open_source
from varweigh.wrappers.runtime.web import Limits, WebSource
from varweigh.wrappers.source import Request
from varweigh.wrappers.validation import build_key_frame

KEYS = [f"rs{number}" for number in range(1, 41)]


class MinimalSource(WebSource):
    limits = Limits(rate=400, connections=3)

    def offers(self):
        options = {"batch": 10, "varies": ("population",)}
        return [self.offer("scores", "rsid", ["Prediction"], self.fetch_scores, **options)]

    def params(self):
        return {"api_key": key} if (key := self.secret("MINIMAL_TOKEN")) else {}

    async def fetch_scores(self, batch):
        batch.release = "7"
        for record in (await batch.post("/scores", json=batch.keys)).data:
            batch.seen(record["id"])
            if record["score"]:
                fields = {
                    "method": "minimal",
                    "score": record["score"],
                    "label": record.get("label"),
                }
                batch.add("Prediction", record["id"], **fields)


MINIMAL_SERVICE = ServiceSpec(
    rate=400,
    batch=10,
    get_keys=lambda call: call.json,
    build_response=lambda call, keys: [
        {"id": key, "score": int(key[2:])} for key in reversed(keys)
    ],
)


def query_scores(server, keys=KEYS, environment=None, source_class=MinimalSource, **settings):
    settings = getattr(server, "settings", {"url": server.url}) | settings
    return ask(open_source(source_class, environment, **settings), "scores", keys)


def get_outcomes(result):
    return set(result.outcomes.values())


def build_request(keys, **options):
    return Request(build_key_frame("rsid", keys), "GRCh38", frozenset({"Prediction"}), **options)
