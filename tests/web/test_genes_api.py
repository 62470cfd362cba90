"""The gene table and gene explanations over HTTP."""

REQUEST = {"inputs": ["rs12628193"], "ld": 0.8, "by": "gene"}
RULES = """extends genes
line shortlist best
rule shortlisted about Gene g
  when Gene with id = ZNF74
  weigh shortlist +10
"""


def test_rank_and_explain_genes_with_custom_gene_rules(client):
    response = client.post("/api/rank?format=tsv", json=REQUEST | {"gene_rules_text": RULES})
    assert response.text.splitlines()[1].startswith("1\tZNF74\t")
    run_url = response.headers["content-location"]
    (explanation,) = client.get(f"{run_url}/explain", params={"variant": "ZNF74"}).json()["genes"]
    assert explanation["terms"][-1]["label"].startswith("shortlisted")
    assert client.get(run_url).json()["loci"][0]["gene"] == "ZNF74"
    assert "Best gene" in client.get(run_url.removeprefix("/api")).text
