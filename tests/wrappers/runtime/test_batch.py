"""Request construction."""

from support.minimal_source import MinimalSource, query_scores

from varweigh.testing import Loopback


def test_batch_encodes_key_as_one_path_segment():
    class PathKeySource(MinimalSource):
        async def fetch_scores(self, batch):
            await batch.get("/a/{}/b", batch.key, params={"q": batch.key})
            batch.seen(batch.key)

    unsafe_key = "../x?y=1&z#{0}\r\nHost: é%41"
    with Loopback(lambda call: []) as server:
        result = query_scores(server, [unsafe_key, ".."], source_class=PathKeySource, batch=1)
    (call,) = server.calls
    assert (call.path, call.params, call.target.count("/")) == (
        f"/a/{unsafe_key}/b",
        {"q": unsafe_key},
        3,
    )
    assert result.outcomes == {unsafe_key: "nothing_there", "..": "failed"}
