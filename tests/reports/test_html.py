import gzip

from lxml import html

import varweigh
from varweigh.reports.html import build_report, report


def test_report_is_self_contained_with_valid_anchors(cli, tmp_path):
    result = cli("rank", "--example", "--top", "3", "--format", "html")
    page = html.fromstring(result.out)
    assert len(page.xpath("//table[@id='rows']/tbody/tr")) == len(page.xpath("//article")) == 3
    assert "← SCARF2" in page.text_content()
    assert not page.xpath("//script | //*[@src] | //form")
    links = {link for link in page.xpath("//@href") if not link.startswith(("https:", "data:"))}
    assert links <= {f"#{id}" for id in page.xpath("//@id")}
    cli("rank", "--example", "--top", "3", "-o", tmp_path / "a.html.gz", "--save", tmp_path / "run")
    assert gzip.decompress((tmp_path / "a.html.gz").read_bytes()).decode() == result.out
    assert cli("rank", "--from", tmp_path / "run", "-o", tmp_path / "b.html").status == 0
    assert (tmp_path / "b.html").read_text() == report(varweigh.load(tmp_path / "run"))


def test_report_names_command_line_options():
    page = report(varweigh.rank("rs874100", example=True, where="score > 99"))
    assert "fails --where score" in page


def test_report_without_ranked_rows_shows_reasons():
    assert "is not an rsID" in report(varweigh.rank("what?", example=True))


async def test_build_report_plots_genes_located_by_mediator():
    mediator = varweigh.Mediator(example=True)
    result = await mediator.rank("rs874100")
    assert "← SCARF2" in await build_report(result, mediator)
    assert "← SCARF2" not in await build_report(result)
