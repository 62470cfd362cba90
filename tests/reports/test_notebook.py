import os
import sys
from pathlib import Path

import pytest
from lxml import etree, html

import varweigh
from varweigh.errors import ConfigError, UsageError
from varweigh.example import FAMILY

NOTEBOOK = Path(__file__).parents[2] / "docs/example.ipynb"
MARKUP = "<u>SYN1</u>"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """The example family, with markup as a gene symbol and as an input."""
    path = tmp_path_factory.mktemp("family") / "trio.vcf"
    path.write_text((FAMILY / "trio.vcf").read_text().replace("SYN1", MARKUP))
    return varweigh.rank(path, config=FAMILY / "config.toml", ped=FAMILY / "trio.ped")


def test_markup_is_displayed_as_text(result):
    explanations, genes = result.explain("1:1000:C:T"), result.explain_gene(MARKUP)
    for value in (result, result.table, result.genes, explanations, *explanations, genes, *genes):
        fragment = html.fromstring(value._repr_html_())
        assert MARKUP in fragment.text_content()
        assert not fragment.xpath("//u")
    figure = etree.fromstring(varweigh.plot(result, "graph", variant="1:1000:C:T")._repr_svg_())
    assert MARKUP in "".join(figure.itertext())
    assert not figure.xpath("//*[local-name() = 'u']")


def test_locus_plot_has_exons_with_a_mediator(tiny):
    result, mediator = (
        varweigh.rank("1:1017:C:T", config=tiny.config),
        varweigh.Mediator(tiny.config),
    )
    assert 'class="exons"' not in varweigh.plot(result).to_svg()
    assert 'class="exons"' in varweigh.plot(result, mediator=mediator).to_svg()


def test_to_pandas_converts_the_named_table(result):
    pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    assert list(result.to_pandas().columns) == result.table.columns
    assert list(result.to_pandas("genes")["score"]) == result.genes["score"].to_list()


@pytest.mark.parametrize("module", ["pandas", "pyarrow"])
def test_to_pandas_names_the_missing_extra(result, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=r"\[pandas\]"):
        result.to_pandas()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [({"kind": "locs"}, "'locus'"), ({"locus": 99}, "99"), ({"kind": "waterfall"}, "variant")],
)
def test_invalid_figure_gets_a_message(result, arguments, expected):
    with pytest.raises(UsageError, match=expected):
        varweigh.plot(result, **arguments)


def test_figure_is_written_in_the_format_of_its_suffix(result, tmp_path):
    figure = varweigh.plot(result, "pedigree", gene=MARKUP)
    figure.write(tmp_path / "pedigree.PDF")
    assert (tmp_path / "pedigree.PDF").read_bytes().startswith(b"%PDF")
    with pytest.raises(UsageError, match="must end in"):
        figure.write(tmp_path / "pedigree.gif")


def test_example_notebook_displays_both_jobs(tmp_path, monkeypatch):
    nbformat, nbclient, *_ = map(
        pytest.importorskip, ("nbformat", "nbclient", "ipykernel", "pandas", "pyarrow")
    )
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    _, *cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in cells:
        (output,) = cell.outputs
        if "plot(" in cell.source:
            assert etree.fromstring(output.data["image/svg+xml"]).tag.endswith("svg")
        else:
            assert ("SYN1" if "family" in cell.source else "SCARF2") in output.data["text/html"]
