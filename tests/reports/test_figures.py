import pytest
from lxml import etree
from support.web import get_run_id, submit_form

STATISTICS = """SNP CHR BP A1 A2 BETA P
rs874100 22 20779822 C G 0.2 1e-12
rs1558170 22 20788242 G C 0.2 1e-10
rs882745 22 20784217 T C 0.1 0.5
"""


def download_figure(client, run_id, kind, **params):
    """Download a figure and parse it as strict XML."""
    return etree.fromstring(client.get(f"/runs/{run_id}/{kind}.svg", params=params).content)


def get_svg_texts(svg):
    return ["".join(text.itertext()) for text in svg.iter("{*}text")]


def test_locus_plot_shows_association_ld_score_and_genes(client):
    response = submit_form(client, text=STATISTICS, clump="true", ld="0.95")
    svg = download_figure(
        client, response.url.path[6:], "locus", region="chr22:20,770,000-20,800,000"
    )
    expected = {"Association, from the input", "Score", "← SCARF2", "r² to rs874100 in EUR"}
    assert expected <= set(get_svg_texts(svg))
    points = {
        circle.find("{*}title").text.partition(", ")[2]: circle
        for circle in svg.iterfind(".//{*}circle[{*}title]")
    }
    linked, weak = points["−log₁₀ p 10, r² 0.99"], points["−log₁₀ p 0.301"]
    assert float(linked.get("cx")) == pytest.approx(72 + 1008 * 18_242 / 30_000, abs=0.1)
    assert float(linked.get("cy")) < float(weak.get("cy"))
    assert (linked.get("fill"), weak.get("fill")) == ("#440154", "#fff")


def test_waterfall_draws_a_negative_total_left_of_zero(client):
    rules = "line own best\nrule common\n when Frequency\n weigh own -2\n"
    response = client.post("/api/rank", json={"inputs": ["rs874100"], "rules_text": rules})
    svg = download_figure(client, get_run_id(response), "waterfall", name="rs874100")
    total = svg.findall("{*}g/{*}rect")[-1]
    zero_x = next(float(text.get("x")) for text in svg.iter("{*}text") if text.text == "0")
    assert float(total.get("x")) + float(total.get("width")) == pytest.approx(zero_x, abs=0.11)


def test_waterfall_sums_to_score_and_graph_shows_reliabilities(client):
    rules = "extends functional\nline own best\nrule common\n when Frequency\n weigh own -1\n"
    response = client.post("/api/rank", json={"inputs": ["rs874100"], "rules_text": rules})
    svg = download_figure(client, get_run_id(response), "waterfall", name="rs874100")
    spans = [(float(r.get("x")), float(r.get("width"))) for r in svg.iterfind("{*}g/{*}rect")]
    (zero, up), (end, down), (start, total) = spans
    assert (start, start + total, end + down) == pytest.approx((zero, end, zero + up), abs=0.11)
    assert {"−0.90", f"{response.json()['results'][0]['score']:.2f}"} <= set(get_svg_texts(svg))
    labels = get_svg_texts(download_figure(client, get_run_id(response), "graph", name="rs874100"))
    # The beliefs are 0.9 for the allele, 0.8 for the consequence and 0.95 for the gene.
    assert [labels[labels.index(name) + 1] for name in ("rs874100", "Consequence", "SCARF2")] == [
        "0.90",
        "0.72",
        "0.68",
    ]
