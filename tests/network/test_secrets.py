"""Redaction of API keys and passwords."""

import logging

from support.minimal_source import MinimalSource, query_scores

from varweigh.testing import Loopback, Response, ask, open_source
from varweigh.wrappers.source import Environment


def test_secrets_are_redacted_from_reasons_logs_addresses_and_cache(tmp_path, monkeypatch, caplog):
    token = "s3cr3t/t0ken+value"
    monkeypatch.setenv("MINIMAL_TOKEN", token)
    caplog.set_level(logging.DEBUG)

    def echo_token(call):
        assert call.params["api_key"] == token
        if "rs2" in call.json:
            return Response(f"bad request {call.target} {token}", 400)
        return [{"id": "rs1", "score": 1, "label": token}]

    with Loopback(echo_token) as server:
        url = server.url.replace("//", "//me:hunter2hunter2@") + "?k=in-the-query"
        source = open_source(MinimalSource, Environment(cache=tmp_path), url=url)
        result = ask(source, "scores", ["rs1", "rs2"])
        cached = query_scores(server, ["rs1"], Environment(cache=tmp_path, offline=True), url=url)
    assert source.get_address() == server.url
    assert cached.values("Prediction", "label") == {"[hidden]"}
    assert "HTTP Request" in caplog.text
    for secret in ("s3cr3t", "hunter2"):
        assert secret not in repr(result) + caplog.text
        assert secret.encode() not in (tmp_path / "answers.sqlite").read_bytes()
