"""A null in place of the records is a failure, and is not cached."""

from varweigh.testing import Loopback


def test_null_reply_is_partial_and_not_cached(shared, cli, tmp_path):
    text = (shared / "cases" / "null-reply" / "web.toml").read_text()
    config = tmp_path / "web.toml"
    with Loopback(lambda call: {"results": None, "error": "quota exceeded"}) as server:
        text = text.replace("http://127.0.0.1:8765", server.url)
        config.write_text(text.replace("../..", str(shared)))
        for run_count in (1, 2):
            invocation = cli("rank", "1:949523:C:T", "--config", config, "--format", "tsv")
            (row,) = invocation.rows
            assert (invocation.status, row["status"]) == (3, "partial")
            assert "quota exceeded" in row["reason"] + invocation.err
            assert len(server.calls) == run_count
