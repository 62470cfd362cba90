"""Gene panels in the forms that people save, from synthetic files."""

import json

import pytest

from varweigh.errors import InputError
from varweigh.formats.inputs.panel import read_panel

GENES = [
    {"entity_name": symbol, "confidence_level": level}
    for symbol, level in (("SYN1", "3"), ("SYN2", "3"), ("SYN3", "2"))
]
PANEL = {"id": 1, "name": "Synthetic panel", "genes": GENES}


@pytest.mark.parametrize(
    "text",
    [
        "sep=,\nSYN1\nSYN2\n",
        "['SYN1', 'SYN2']",
        '[\n "SYN1",\n "SYN2"\n]',
        "Epilepsy genes\nGene\nSYN1\nSYN2\n",
        "Epilepsy genes\nSYN1\nSYN2\n",
        "Epilepsy gene panel\nSYN1\nSYN2\n",
        "HCM PANEL (v2.1)\nSigned off in May\n\nSYN1\nSYN2\n",
        "Epilepsy\nSYN1\nSYN2\n",
        "Early onset epilepsy\nSYN1, SYN2\n",
        json.dumps([PANEL], indent=1),
        "\n" + json.dumps(PANEL),
    ],
)
def test_forms_give_the_same_symbols(tmp_path, text):
    (path := tmp_path / "panel.txt").write_text(text)
    assert read_panel(path) == ["SYN1", "SYN2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Name,Note\nSYN1,known\n", "no gene column"),
        ("1 10 SYN1\n2 10 SYN2\n", "no gene column"),
        ("SYN1\tAR\nSYN2\tAD\n", "no gene column"),
        (f"// exported\n{json.dumps(PANEL)}", "not PanelApp's JSON.*line 1"),
    ],
)
def test_other_values_are_not_read_as_symbols(tmp_path, text, message):
    (path := tmp_path / "panel.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_panel(path)


def test_skipped_title_is_reported(tmp_path, caplog):
    (path := tmp_path / "panel.txt").write_text("MET pathway panel\nSYN1 SYN2\nSYN3\n")
    assert read_panel(path) == ["SYN1", "SYN2", "SYN3"]
    assert "'MET pathway panel'" in caplog.text
