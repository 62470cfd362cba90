import json
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import networkx as nx
import pytest
from lxml import etree
from support.synthetic_source import make_synthetic_config, make_synthetic_source

import varweigh
from varweigh.errors import InputError, UsageError
from varweigh.formats.outputs.json_codec import build_json_schema
from varweigh.formats.outputs.xml_codec import build_xml_schema
from varweigh.mediator.results.comparison import diff_documents
from varweigh.mediator.results.exports import read_document

MISSENSE = "1:1017:C:T"


@pytest.fixture(scope="module")
def result(tiny, tmp_path_factory):
    lab = make_synthetic_source(
        Qtl=[
            {
                "key": MISSENSE,
                "gene": "BETA",
                "neg_log_p": 400.5,
                "tissue": '<b>"liver"\n&',
                "origins": ["pmid:1"],
            }
        ],
        Screen=[{"key": MISSENSE, "effect": 0.1 + 0.2, "hit": True}],
    )
    rules = tmp_path_factory.mktemp("rules") / "lab.rules"
    rules.write_text(
        "extends functional\nline screen best\nrule hit\n when Screen s\n weigh screen +1\n"
    )
    config = make_synthetic_config(tiny, lab=lab) | {
        "entities": {"Screen": {"fields": {"effect": "number", "hit": "flag"}}}
    }
    return varweigh.rank(["ALPHA", "rs99"], config=config, rules=rules)


@pytest.mark.parametrize("format", ["json", "xml", "run"])
def test_result_round_trips(result, tmp_path, format):
    result.write(tmp_path / "out", format)
    assert read_document(tmp_path / "out") == result.to_document()
    assert varweigh.load(tmp_path / "out").to_document() == result.to_document()


def test_json_validates_against_schema(result, tmp_path):
    result.write(tmp_path / "out.json")
    data, schema = (
        json.loads((tmp_path / "out.json").read_text()),
        build_json_schema(result.graph.catalogue),
    )
    jsonschema.validate(data, schema)
    data["records"]["Consequence"][0]["term"] = "nonsense"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, schema)


def test_xml_validates_against_schema(result, tmp_path):
    result.write(tmp_path / "out.xml")
    xsd, xml = (
        etree.XMLSchema(etree.XML(build_xml_schema(result.graph.catalogue))),
        etree.parse(tmp_path / "out.xml"),
    )
    xsd.assertValid(xml)
    xml.find("records/Variant").set("pos", "far")
    assert not xsd.validate(xml)


def test_graph_exports_to_networkx_and_graphml(result, tmp_path):
    network = result.to_networkx()
    (qtl,) = (node for node, entity in network.nodes(data="entity") if entity == "Qtl")
    assert varweigh.reliability(network, 0)[qtl].value == pytest.approx(0.9 * 0.8)
    result.write(tmp_path / "out.graphml")
    loaded_network = nx.read_graphml(tmp_path / "out.graphml")
    assert (len(loaded_network), loaded_network.size()) == (len(network), network.size())
    assert {int(node): data for node, data in loaded_network.nodes.items()} == dict(network.nodes)
    assert sorted(
        (int(tail), int(head), data["p"], data["field"])
        for tail, head, data in loaded_network.edges(data=True)
    ) == sorted((*ends, data["p"], data["field"]) for *ends, data in network.edges(data=True))
    assert loaded_network.nodes[str(qtl)]["tissue"] == '<b>"liver"\n&'


def test_load_treats_unfetched_entity_as_unknown(result, tmp_path):
    result.save(tmp_path / "a.run")
    (tmp_path / "new.rules").write_text(
        "line n best\nrule new\n when Consequence c\n unless Citation p\n weigh n +1\n"
    )
    rescored = varweigh.load(tmp_path / "a.run", rules=tmp_path / "new.rules")
    assert rescored.table["score"].max() == 0
    assert "never requested Citation" in rescored.warnings[-1]
    with pytest.raises(UsageError, match="--ld changes what is fetched"):
        varweigh.load(tmp_path / "a.run", ld=0.5)


def test_diff_reports_changed_evidence(result):
    changes = diff_documents(result.to_document(), result.rescore(rules="functional").to_document())
    assert changes["variant"][0] == MISSENSE
    assert changes["because"][0] == "hit (lab) 0.8 to 0.0"
    assert diff_documents(result.to_document(), result.to_document()).is_empty()


def test_load_rejects_damaged_file_and_newer_format(result, tmp_path):
    result.save(path := tmp_path / "a.run")
    content = path.read_bytes()
    middle = len(content) // 2
    for damaged in (
        b"",
        b"{}",
        b"<a",
        content[:middle],
        content[:middle] + b"\0" * 200 + content[middle + 200 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            varweigh.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", '{"format": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        varweigh.load(path)


def test_load_reproduces_format_1_results():
    path = Path(__file__).with_name("format1.run")
    saved = read_document(path).tables["results"]
    loaded = varweigh.load(path).to_document().tables["results"]
    assert saved["rsid"][0] == "rs874100"
    # The run shows the pseudogene RNU6-225P here, and a protein-coding gene is now preferred.
    saved[1, "gene"], saved[1, "transcript"] = "SCARF2", "ENST00000405555"
    saved[1, "consequence"] = "downstream_gene_variant"
    derived_columns = ("max_frequency", "max_frequency_population")
    assert loaded.drop(derived_columns).equals(saved.drop(derived_columns))


CONCURRENT_READ_SCRIPT = """
import faulthandler, io, sys, threading, varweigh
from varweigh.formats.outputs.json_codec import write_json

document, done = varweigh.rank("SCARF2", example=True).to_document(), threading.Event()

def read_records():
    while not done.is_set():
        sum(frame.height for frame in document.records.values())

faulthandler.dump_traceback_later(60, exit=True)
sys.setswitchinterval(1e-5)
threading.Thread(target=read_records).start()
for _ in range(20):
    write_json(document, io.BytesIO())
done.set()
"""


def test_write_json_with_concurrent_reader_does_not_deadlock():
    # A deadlock here holds the GIL, so only another process could report it.
    process = subprocess.run(
        [sys.executable, "-c", CONCURRENT_READ_SCRIPT], capture_output=True, check=False
    )
    assert process.returncode == 0, process.stderr.decode()
