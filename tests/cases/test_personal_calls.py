import pytest

from varweigh.testing import Loopback

PERSONAL_FILES = ["gatk_table.tsv", "gt_and_p.tsv", "lab_sheet.csv", "sites.vcf", "vep_tab.txt"]


@pytest.mark.parametrize("name", PERSONAL_FILES)
def test_personal_file_is_sent_only_with_consent(cli, shared, tmp_path, name):
    case, config = shared / "cases/consent", tmp_path / "web.toml"
    with Loopback(lambda call: {"results": []}) as server:
        text = (case / "web.toml").read_text().replace("../..", str(shared))
        config.write_text(text.replace("http://127.0.0.1:8765", server.url))
        assert "--consent" in cli("rank", case / name, "--config", config).err
        assert not server.calls
        cli("rank", case / name, "--config", config, "--consent")
        assert "949523" in server.calls[0].target


def test_uncalled_alleles_are_filtered(cli, shared):
    case = shared / "cases/uncalled-alleles"
    command = "rank", case / "sample.g.vcf", "--config", case / "config.toml", "--format", "tsv"
    rows = cli(*command, "--rules", "mendelian").rows
    assert {row["variant"] for row in rows if row["rank"]} == {"22:20073658:C:A", "22:20100133:G:A"}
    filtered_rows = [row for row in rows if row["status"] == "filtered"]
    assert {row["variant"]: (row["filter"], row["reason"]) for row in filtered_rows} == {
        "22:20073658:C:T": ("PASS", "no sample carries it"),
        "22:20097593:C:T": ("RefCall", "it failed FILTER (RefCall)"),
        "22:20097605:G:T": ("PASS", "no sample carries it"),
    }
    assert sum(bool(row["rank"]) for row in cli(*command, "--keep-filtered").rows) == 5
