"""IntAct. Responses are synthetic, except those from `load_response`."""

import pytest
from support.services import MockService, make_response_sequence

from varweigh.testing import Response
from varweigh.wrappers.services.intact import IntAct

BRCA1 = {"key": "BRCA1", "uniprot_id": "P38398"}


def test_intact_orients_rows_to_queried_gene(load_response):
    reply = load_response("intact/psicquic_tab25_brca1_trimmed")
    result = MockService(IntAct, reply).query("interactions", BRCA1)
    assert result.values("Interaction", "gene") == {"BRCA1"}
    assert len(result.values("Interaction", "partner")) > 3
    assert ["pmid:17525340"] in [record["origins"] for record in result["Interaction"]]


def test_intact_parses_species_and_host(load_response):
    service = MockService(IntAct, load_response("intact/psicquic_tab27_brca1_one_row_trimmed"))
    result = service.query("interactions", BRCA1)
    assert result.values("Interaction", "species", "condition") == {("human", "host: yeast")}
    assert (service.calls[0].path, service.calls[0].params["format"]) == (
        "/query/id:P38398",
        "tab27",
    )


def format_mitab(*pmids):
    interactors = "uniprotkb:P00001\tuniprotkb:P38398\t-\t-\t"
    interactors += "uniprotkb:B(gene name)\tuniprotkb:BRCA1(gene name)"
    trailing_columns = "taxid:9606(human)\ttaxid:9606(human)\t-\t-\t-\t-"
    return "".join(f"{interactors}\t-\t-\tpubmed:{pmid}\t{trailing_columns}\n" for pmid in pmids)


def test_intact_reads_all_pages():
    service = MockService(
        IntAct, make_response_sequence(format_mitab(*range(1, 501)), format_mitab(501))
    )
    assert len(service.query("interactions", BRCA1)["Interaction"]) == 501
    assert [call.params["firstResult"] for call in service.calls] == ["0", "500"]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("", "nothing_there"),
        (format_mitab(1, 2)[:-20], "failed"),
        (Response(format_mitab(1), headers={"X-PSICQUIC-Count": "2"}), "failed"),
        ("Service unavailable", "failed"),
    ],
)
def test_intact_empty_and_malformed_response_outcomes(reply, outcome):
    assert MockService(IntAct, reply).query("interactions", BRCA1).outcomes == {"BRCA1": outcome}


def test_intact_sends_only_valid_accessions():
    service = MockService(IntAct, "")
    result = service.query("interactions", "LINC1", {"key": "A", "uniprot_id": "P38398 OR *"})
    assert (set(result.outcomes.values()), service.calls) == ({"not_covered"}, [])
