"""End-to-end tests in Chromium. A console error, a dialog or an external request fails a test."""

import re

import pytest
from support.browser import download, get_variant_names
from support.synthetic_genome import format_vcf
from support.web import get_run_id, run_server


@pytest.mark.parametrize("input_method", ["paste", "upload"])
def test_rank_sort_explain_edit_and_download(page, client, input_method):
    page.goto(str(client.base_url))
    if input_method == "paste":
        page.get_by_label("Paste variants").fill("rs882745\nrs874100")
    else:
        vcf = format_vcf(
            [("22", 20779822, ".", "G", "C", "."), ("22", 20784217, ".", "C", "T", ".")]
        )
        file = {"name": "input.vcf", "mimeType": "text/plain", "buffer": vcf.encode()}
        page.get_by_label("Or upload a file").set_input_files(file)
    page.get_by_role("button", name="Rank").click()
    assert get_variant_names(page) == ["rs874100", "rs882745"]
    page.locator("#rows").get_by_role("link", name="Rank").click()
    page.wait_for_selector("[aria-sort=descending]")
    assert get_variant_names(page) == ["rs882745", "rs874100"]

    page.locator("#rows").get_by_role("link", name="rs874100").click()
    assert "p.Ala819Gly" in page.locator(".proof").first.inner_text()
    assert "Points for rs874100" in download(page, "Download SVG of the waterfall")
    page.get_by_role("link", name="missense", exact=True).click()

    page.wait_for_selector("#check .for")
    editor = page.get_by_label("Rules", exact=True)
    rules = editor.input_value()
    assert rules[editor.evaluate("text => text.selectionStart") :].startswith("rule missense\n")
    weight = re.search(r"rule missense\n(?:.*\n)*?\s*weigh +(.*)", rules).span(1)
    editor.evaluate("(text, span) => text.setSelectionRange(...span)", list(weight))
    page.keyboard.insert_text("conseq -3")
    assert "Did you mean 'consequence'" in page.locator("#check .bad").inner_text()
    for _ in " -3":
        page.keyboard.press("ArrowLeft")
    page.keyboard.insert_text("uence")
    editor.press("Control+Enter")
    assert "1 → 2" in page.locator("#moves tr", has_text="rs874100").inner_text()

    page.get_by_role("link", name="See the new ranking").click()
    assert get_variant_names(page) == ["rs882745", "rs874100"]
    page.locator("summary", has_text="Download").click()
    if input_method == "paste":
        assert download(page, "TSV").splitlines()[1].startswith("1\trs882745")
    else:
        assert re.search(r"20784217\t.*VW_RANK=1;", download(page, "Annotated VCF"))


def test_markup_is_escaped(page, markup_mediator, markup, tmp_path):
    def assert_markup_is_escaped():
        assert markup in page.locator("main").text_content()
        assert not page.locator("#injected, img, [href^=javascript]").count()

    with run_server(tmp_path / "runs", markup_mediator) as client:
        page.goto(str(client.base_url))
        page.get_by_label("Paste variants").fill(f"1:100:A:G\n{markup.replace(' ', '/')}")
        page.get_by_label("Tissue", exact=True).fill(markup)
        file = {"name": markup, "mimeType": "text/plain", "buffer": b"1:200:A:G\n"}
        page.get_by_label("Or upload a file").set_input_files(file)
        page.get_by_role("button", name="Rank").click()
        assert get_variant_names(page) == ["1:100:A:G", "1:200:A:G"]
        assert markup.replace(" ", "/") in page.locator("#rows").inner_text()
        assert_markup_is_escaped()
        run_id = page.url.rpartition("/")[2]
        report = tmp_path / "report.html"
        report.write_bytes(client.get(f"/api/runs/{run_id}?format=html").content)
        for path in (
            f"/runs/{run_id}/variant?name=1:100:A:G",
            f"/?again={run_id}",
            "/runs",
            "/sources",
        ):
            page.goto(f"{client.base_url}{path}")
            assert_markup_is_escaped()
        page.goto(f"{client.base_url}/runs/{run_id}/rules")
        page.get_by_label("Rules", exact=True).fill(f"extends {markup}")
        page.locator("#check .bad", has_text="<img").wait_for()
        assert_markup_is_escaped()
    page.goto(report.as_uri())
    assert_markup_is_escaped()
    assert page.evaluate("getComputedStyle(document.body).margin") == "0px"


def test_keyboard_navigation_in_narrow_viewport(page, client):
    def move_focus_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"the Tab key does not reach {selector}")

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(str(client.base_url))
    move_focus_to("#text")
    page.keyboard.type("rs874100")
    move_focus_to("button.primary")
    page.keyboard.press("Enter")
    assert get_variant_names(page) == ["rs874100"]
    move_focus_to("#rows tbody a")
    page.keyboard.press("Enter")
    page.wait_for_selector(".score-summary")

    run_id = get_run_id(client.post("/api/rank", json={}))
    pages = ("", "/variant?name=rs874100", "/rules")
    for path in (
        "/",
        "/runs",
        "/query",
        "/sources",
        "/docs",
        *(f"/runs/{run_id}{p}" for p in pages),
    ):
        page.goto(f"{client.base_url}{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        find_unlabelled_fields = (
            "fields => fields.filter(f => !f.labels.length && !f.ariaLabel).map(f => f.name)"
        )
        assert not page.locator("input:not([type=hidden]), select, textarea").evaluate_all(
            find_unlabelled_fields
        )


def test_gwas_pages_show_their_lead_and_whole_numbers_in_narrow_viewport(page, client):
    run_url = f"{client.base_url}/runs/{get_run_id(client.post('/api/rank', json={'clump': True}))}"
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(run_url)
    assert 0 < page.locator(".manhattan .lead").bounding_box()["x"] < 360
    page.goto(f"{run_url}/gene?name=SCARF2")
    count_lines = """values => values.map(value => {
        const range = new Range();
        range.selectNodeContents(value);
        return range.getClientRects().length;
    })"""
    assert set(page.locator(".term > b").evaluate_all(count_lines)) == {1}


def test_waterfall_groups_small_bars_and_blends_a_line(page, client):
    rules = "line mixed blend\n" + "".join(
        f"line line{n} best\nrule single{n}\n when Variant\n weigh line{n} +1\n" for n in range(17)
    )
    rules += "rule high\n when Variant\n weigh mixed +8\nrule low\n when Variant\n weigh mixed +4\n"
    rules = rules.replace("Variant", "Consequence with term = missense_variant")
    response = client.post("/api/rank", json={"inputs": ["rs874100"], "rules_text": rules})
    page.goto(f"{client.base_url}/runs/{get_run_id(response)}/variant?name=rs874100")
    bars = page.locator(".waterfall > g")
    assert bars.count() == 17
    assert "4 smaller findings" in bars.nth(15).text_content()
    points = [float(bar.locator("text").last.text_content()) for bar in bars.all()]
    assert sum(points[:-1]) == pytest.approx(points[-1], abs=0.05)
    assert "× share 0.50" in page.locator(".finding", has_text="Rule high").inner_text()


def test_editor_protects_edits_and_explains_idle_rules(page, client):
    request = {"inputs": ["rs874100"], "rules_text": "extends functional\n"}
    run_url = f"{client.base_url}/runs/{get_run_id(client.post('/api/rank', json=request))}"
    page.goto(f"{run_url}/rules#rule-missense")
    page.locator("#rule-missense").wait_for(state="visible")
    editor = page.get_by_label("Rules", exact=True)
    editor.fill("extends functionl")
    editor.press("Control+Enter")
    page.get_by_role("alert").wait_for()
    rules = "extends functional\nrule mine\n when Qtl with tissue = LCLL\n weigh qtl +1\n"
    editor.fill(rules)
    page.locator("#check .warn", has_text="Did you mean 'LCL'").wait_for()
    assert not page.get_by_role("alert").count()
    with page.expect_download() as download_info:
        page.get_by_role("button", name="Download").click()
    assert download_info.value.path().read_text() == rules
    editor.press_sequentially("#")
    with page.expect_event("dialog") as dialog_info:
        page.reload()
    assert dialog_info.value.type == "beforeunload"
