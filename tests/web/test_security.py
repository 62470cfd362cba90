import pytest
from support.web import run_server

from varweigh.errors import ConfigError
from varweigh.web import Settings

TOKEN = "a-token-for-these-tests"
GENOTYPES = (
    "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tme\n"
    "1\t1022\t.\tG\tA\t.\t.\t.\tGT\t0/1\n"
)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000"}, 200),
        ({"host": "[::1]:8000", "origin": "http://[::1]:8000"}, 200),
        ({"host": "other.example"}, 400),
        ({"host": "localhost.other.example"}, 400),
        ({"host": "192.0.2.1"}, 400),
        ({"host": "["}, 400),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, headers, status):
    response = client.post("/api/rules/check", json={"text": "extends snpit"}, headers=headers)
    assert response.status_code == status
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_token_is_accepted_as_header_or_query_parameter(tmp_path):
    with run_server(tmp_path, token=TOKEN, hosts=["lab.example"]) as client:
        for path in ("/", "/api/sources", "/openapi.json", "/runs", "/?token=wrong"):
            assert client.get(path).status_code == 401
        assert client.get("/api/health").status_code == 200
        assert client.get("/", headers={"authorization": "Bearer wrong"}).status_code == 401
        for host, status in {"lab.example": 200, "192.0.2.1:80": 200, "other.example": 400}.items():
            headers = {"authorization": f"Bearer {TOKEN}", "host": host}
            assert client.get("/api/sources", headers=headers).status_code == status
        redirect = client.get("/runs", params={"token": TOKEN})
        assert redirect.headers["location"] == "/runs"
        assert TOKEN not in redirect.headers["set-cookie"]
        assert client.get("/runs").status_code == 200


@pytest.mark.parametrize("settings", [{"token": "short"}, {"hosts": ["lab.example"]}])
def test_settings_reject_short_or_missing_token(settings):
    with pytest.raises(ConfigError, match="token"):
        Settings(**settings)


def test_request_cannot_read_server_files(client, tmp_path):
    list_path, rules = tmp_path / "list.txt", tmp_path / "private.rules"
    list_path.write_text("rs874100\n")
    rules.write_text("extends functional\n")
    for name in (str(list_path), "-"):
        for body in ({"inputs": [name]}, {"text": name}):
            response = client.post("/api/rank", json=body)
            assert "22:20779822" not in response.text
            assert (
                response.status_code == 422 or response.json()["results"][0]["status"] == "refused"
            )
    assert "22:20779822" not in client.post("/api/explain", json={"variant": str(list_path)}).text
    invalid_requests = [
        ("rank", {"rules": str(rules)}),
        ("rank", {"rules_text": f'extends "{rules}"'}),
        ("query", {"path": f"{list_path} -> Variant"}),
        *(("rank", {field: str(rules)}) for field in ("config", "profile", "scheduler", "engine")),
    ]
    assert {
        client.post(f"/api/{path}", json=body).status_code for path, body in invalid_requests
    } == {422}
    assert client.post("/api/rules/check", json={"text": f"extends {rules}"}).json()["mistakes"]
    assert client.delete("/api/runs/%2E%2E").status_code == 404


def test_request_cannot_enable_excluded_source(tmp_path):
    with run_server(tmp_path, {"example": True, "without": ["geuvadis"]}) as client:
        document = client.post("/api/rank", json={"without": ["elements"]}).json()
    assert not {"Qtl", "RegulatoryFeature"} & document["records"].keys()


def test_genotype_input_is_not_sent_without_consent(ensembl, tiny, tmp_path):
    files = {"file": ("me.vcf", GENOTYPES)}
    genes = {"kind": "table", "path": tmp_path / "own.tsv", "gives": "Consequence"}
    genes["columns"] = {name: name for name in ("variant", "gene", "term")}
    genes["path"].write_text("variant\tgene\tterm\n1:1022:G:A\tALPHA\tstop_gained\n")
    config = {"genome": tiny.genome, "sources": {"ensembl": ensembl.settings, "own": genes}}
    with run_server(tmp_path / "runs", {"config": config}) as client:
        rejected = client.post("/api/rank/file", files=files, data={"without": "own"})
        assert "Nothing was sent" in rejected.json()["error"]
        # The gene location lookup for the plot must not disclose the gene name either.
        for arguments in (
            {"url": "/api/rank/file", "files": files},
            {"url": "/api/rank", "json": {"text": GENOTYPES}},
        ):
            assert client.post(**arguments).headers["varweigh-partial"] == "true"
        assert not ensembl.calls
        client.post("/api/rank/file", files=files, data={"consent": "true"})
    request_bodies = b"".join(call.body for call in ensembl.calls)
    assert b"1022" in request_bodies
    assert b"0/1" not in request_bodies
