import csv
import io
import json
import logging

from support.web import get_run_id, run_server

from varweigh.example import FAMILY

PHENOPACKET = {"phenotypicFeatures": [{"type": {"id": "HP:9000004"}}]}


def test_phenotypes_apply_through_the_api_and_reach_no_log(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    fields = {
        "ped_text": (FAMILY / "trio.ped").read_text(),
        "phenopacket_text": json.dumps(PHENOPACKET),
        "hpo": "Cataract",
        "panel_genes": "SYN1\nSYN2",
        "by": "gene",
    }
    files = {"file": ("trio.vcf", (FAMILY / "trio.vcf").read_text())}
    with run_server(tmp_path, {"config": FAMILY / "config.toml"}) as client:
        response = client.post("/api/rank/file?format=tsv", data=fields, files=files)
        rows = list(csv.DictReader(io.StringIO(response.text), delimiter="\t"))
        assert [(row["gene"], row["disease_id"]) for row in rows] == [
            ("SYN1", "SYNTHETIC:1"),
            ("SYN2", ""),
        ]
        assert client.get(f"/runs/{get_run_id(response)}").status_code == 200
        assert 'name="hpo"' in client.get("/?study=family").text
    assert "9000004" not in caplog.text
    assert "Cataract" not in caplog.text
