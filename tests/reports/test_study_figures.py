import numpy as np
import polars as pl
import pytest
from lxml import html

import varweigh
from varweigh.example import FAMILY
from varweigh.reports.figure_catalog import build_figure
from varweigh.reports.figures.manhattan import build_manhattan_plot
from varweigh.reports.figures.pedigree import build_pedigree_layout
from varweigh.reports.html import report

RELATIVES = """synthetic child father mother 2 2
synthetic cousin uncle aunt 1 0
synthetic aunt 0 0 2 1
synthetic mother 0 0 2 1
synthetic father grandfather grandmother 1 1
synthetic uncle grandfather grandmother 1 1
synthetic grandfather 0 0 1 1
synthetic grandmother 0 0 2 1
"""


@pytest.fixture(scope="module")
def family_result():
    config = FAMILY / "config.toml"
    return varweigh.rank(FAMILY / "trio.vcf", config=config, ped_text=RELATIVES, hpo=["Ataxia"])


def test_pedigree_has_generations_in_rows_and_partners_adjacent(family_result):
    layout = build_pedigree_layout(family_result, ["1:1000:C:T"])
    rows = {}
    for member in sorted(layout.members, key=lambda member: (member.y, member.x)):
        rows.setdefault(member.y, []).append(member.person.sample)
    assert list(rows.values()) == [
        ["grandfather", "grandmother"],
        ["mother", "father", "uncle", "aunt"],
        ["child", "cousin"],
    ]
    calls = {m.person.sample: m.calls[0]["call"] for m in layout.members if m.calls}
    assert calls == {"child": "0/1", "father": "0/1", "mother": "0/0"}


def test_family_report_has_genes_pedigrees_terms_and_filters(family_result):
    page = html.fromstring(report(family_result))
    assert page.xpath("//*[@id='genes']//tbody/tr[1]/td/b/text()") == ["SYN1"]
    assert "Ataxia" in page.xpath("//table[@class='matches']//th/text()")
    assert page.xpath("//svg[@class='pedigree']") and page.xpath("//*[@id='filters']")


def test_family_gene_names_the_effect_of_its_alleles(family_result):
    page = html.fromstring(report(family_result))
    (effect, *_) = page.xpath("//*[@id='genes']//tbody/tr[1]//small/text()")
    row = family_result.explain(family_result.genes["alleles"][0][0])[0].row
    assert effect.startswith(row.consequence.removesuffix("_variant").replace("_", " "))
    assert page.xpath("//*[@class='card gene']//dd/text()")[0] == effect


def test_graph_shows_the_most_significant_of_equally_reliable_records(tmp_path):
    rows = [f"1:100:A:G,GENE{exponent},1e-{exponent}" for exponent in range(1, 21)]
    (tmp_path / "qtls.csv").write_text("\n".join(["variant,gene,p_value", *rows]))
    source = {"kind": "table", "path": tmp_path / "qtls.csv", "gives": "Qtl"}
    source["columns"] = {name: name for name in ("variant", "gene", "p_value")}
    result = varweigh.rank("1:100:A:G", config={"sources": {"qtls": source}})
    layout = varweigh.plot(result, "graph", variant="1:100:A:G").layout
    genes = {box.text for box in layout.boxes if box.entity == "Gene"}
    assert genes == {f"GENE{exponent}" for exponent in range(7, 21)}


def test_manhattan_orders_chromosomes_and_draws_unresolved_rows(tmp_path):
    rows = ["X 500 A G 0.5", "10 500 A G 0.1", "2 500 A G 0.01", "22 20779822 C G 1e-12"]
    (tmp_path / "gwas.txt").write_text("\n".join(["CHR BP A1 A2 P", *rows]))
    plot = build_manhattan_plot(varweigh.rank(tmp_path / "gwas.txt", example=True, clump=True))
    assert [name for name, _ in plot.x_ticks] == ["2", "10", "22", "X"]
    assert [len(layer) for layer in plot.layers] == [1, 2, 1]
    assert [lead["name"] for lead in plot.leads] == ["1: SCARF2"]


def test_colocalization_plot_derives_p_values_and_shows_h4(tmp_path):
    positions = np.arange(1, 201) * 1000
    beta = 0.2 * np.exp(-abs(positions - 100_000) / 5000)
    traits = pl.DataFrame(
        {"chrom": "1", "pos": positions, "ref": "A", "alt": "G", "beta": beta, "se": 0.02}
    )
    qtls = traits.with_columns(gene=pl.lit("A"))
    qtls.write_csv(tmp_path / "qtls.csv")
    source = {"kind": "table", "path": tmp_path / "qtls.csv", "gives": "Qtl"}
    source["columns"] = {name: name for name in qtls.columns}
    result = varweigh.rank(traits, config={"sources": {"qtls": source}}, clump=True)
    figure = build_figure(result, pl.DataFrame(), "colocalization")
    assert len(figure.layout.points) == result.rows["rank"].count()
    assert "H4 = 1," in figure.to_svg()
