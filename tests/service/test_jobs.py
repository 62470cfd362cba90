import gzip
import time

import pytest
from support.fake_ensembl import SERVICE
from support.fake_server import FakeServer
from support.web import get_run_id, run_server, wait_until

from varweigh.web import Limits

ONE_PER_SIZE_CLASS = dict.fromkeys(("small", "medium", "large"), 1)


def start_job(client, inputs):
    response = client.post("/api/rank?wait=0", json={"inputs": inputs})
    assert response.status_code == 202
    return response.headers["location"]


def wait_for_state(client, job_url, state):
    wait_until(lambda: client.get(job_url).json()["state"] == state)


def test_job_reports_progress_then_result(ensembl, tmp_path):
    with run_server(tmp_path, ensembl.mediator) as client:
        job_url = start_job(client, ["rs500", "rs501"])
        (source,) = wait_until(lambda: client.get(job_url).json()["sources"])
        assert (source["source"], source["done"], source["total"]) == ("ensembl", 0, 2)
        assert client.get(f"{job_url}/result").status_code == 202
        ensembl.release.set()
        wait_for_state(client, job_url, "done")
        assert client.delete(job_url).json()["state"] == "done"
        assert len(client.get(f"{job_url}/result").json()["results"]) == 2


def test_full_queue_does_not_block_small_job(ensembl, tmp_path):
    rsids = [f"rs{n}" for n in range(500, 800)]
    limits = Limits(running=ONE_PER_SIZE_CLASS, waiting=ONE_PER_SIZE_CLASS)
    with run_server(tmp_path, ensembl.mediator, limits=limits) as client:
        running = start_job(client, rsids)
        wait_until(lambda: ensembl.calls)
        waiting = start_job(client, rsids)
        wait_for_state(client, waiting, "waiting")
        rejected = client.post("/api/rank", json={"inputs": rsids})
        assert rejected.status_code == 429
        assert "1 can run and 1 can wait" in rejected.json()["error"]

        small_run_id = get_run_id(client.post("/api/rank", json={"inputs": ["rs10"]}))
        assert client.get(running).json()["state"] == "running"

        # Cancelling frees the slot, although the service has not responded.
        assert client.delete(running).json()["state"] == "cancelled"
        wait_for_state(client, waiting, "running")
        client.delete(waiting)
        assert client.get(f"{running}/result").status_code == 409
        ensembl.release.set()
    assert [directory.name for directory in tmp_path.iterdir()] == [small_run_id]


def test_jobs_share_rate_limit(tmp_path):
    with FakeServer(SERVICE) as service:
        mediator = {"config": {"sources": {"ensembl": service.settings}}}
        with run_server(tmp_path, mediator) as client:
            start_time = time.monotonic()
            job_urls = [start_job(client, [f"rs{50 * n}"]) for n in range(1, 11)]
            for job_url in job_urls:
                wait_for_state(client, job_url, "done")
    assert len(service.calls) >= 20
    assert service.calls[-1].time - start_time >= (len(service.calls) - 1) / SERVICE.rate
    assert not service.violations


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("rank", {"inputs": ["rs874100"] * 21}, "limit of 20"),
        ("rank", {"inputs": ["SCARF2"]}, "limit here is 20"),
        ("query", {"path": "SCARF2 -> Variant -> Qtl"}, "limit here is 20"),
        ("rank", {"inputs": ["rs874100"]}, "more than 600 rows"),
        ("explain", {"variant": "rs874100", "rules_text": "extends snpit"}, "more than 60 rows"),
        ("rank", {"text": "rs1\n" * 1000}, "limit of 0.002 MB"),
    ],
)
def test_request_over_limit_is_rejected(tmp_path, path, body, message):
    with run_server(tmp_path, limits=Limits(alleles=20, rule_rows=600, text_bytes=2000)) as client:
        response = client.post(f"/api/{path}", json=body)
    assert response.status_code == 413
    assert message in response.json()["error"]


def test_upload_limit_applies_to_plain_gzipped_and_chunked_bodies(tmp_path):
    lines = b"# a comment\n" * 5000
    with run_server(tmp_path, limits=Limits(upload_bytes=5000, unpacked_bytes=20_000)) as client:
        for content in (lines, gzip.compress(lines)):
            assert client.post("/api/rank/file", files={"file": ("a", content)}).status_code == 413
        request = client.build_request("POST", "/api/rank/file", files={"file": ("a", lines)})
        headers = {"content-type": request.headers["content-type"]}
        assert (
            client.post(request.url, content=iter([request.read()]), headers=headers).status_code
            == 413
        )


def test_full_store_rejects_new_runs_without_eviction(tmp_path):
    with run_server(tmp_path, limits=Limits(stored_bytes=10_000)) as client:
        run_id = get_run_id(client.post("/api/rank", json={}))
        assert "Delete some first" in client.post("/api/rank", json={}).json()["error"]
        assert client.delete(f"/api/runs/{run_id}").status_code == 204
        assert client.post("/api/rank", json={}).status_code == 200
