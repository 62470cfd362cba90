"""The import paths, attributes and keyword parameters that release 0.1.0 documents."""

import inspect
from pkgutil import resolve_name

import networkx as nx
import pytest

import varweigh

EXPORTS = {
    "varweigh": "rank load query priors reliability Mediator Result VarweighError __version__",
    "varweigh.errors": "VarweighError UsageError InputError ConfigError RuleError LimitError "
    "SourceError OutputError",
    "varweigh.example": "CONFIG VARIANTS",
    "varweigh.testing": "open_source ask Loopback recorded Response",
    "varweigh.rules": "load_rules parse_rules derive run_examples idle_rules reweigh RuleSet",
    "varweigh.web": "create_app Settings Limits report",
    "varweigh.formats.inputs": "read_inputs read_text",
    "varweigh.schema.provenance": "About",
    "varweigh.wrappers.source": "Source Reply Offer",
    "varweigh.wrappers.runtime.web": "Batch Limits WebSettings WebSource Busy Rejected Down Crowd",
    "varweigh.mediator.tasks.priors": "priors gather_priors",
    "varweigh.mediator.tasks.query": "query answer_query",
    "varweigh.mediator.tasks.evaluate": "evaluate Labels",
    "varweigh.mediator.tasks.calibrate": "calibrate Labels",
    "varweigh.scoring.evidence": "weigh",
    "varweigh.scoring.paper": "logical probabilistic combined",
    "varweigh.scoring.contexts": "by_context rank_moves",
    "varweigh.scoring.overlap": "Report combine",
    "varweigh.scoring.priors": "Gaussian inclusion_probability",
}
CLASS_ATTRIBUTES = {
    "varweigh:Mediator": "rank",
    "varweigh:Result": "explain rescore write save",
    "varweigh.scoring.priors:Gaussian": "tempered updated",
    "varweigh.wrappers.runtime.web:WebSource": "url limits description offers offer "
    "settings_model headers params secret inspect find_release revision",
    "varweigh.wrappers.runtime.web:Batch": "get post pages add seen remark",
}
PARAMETERS = {
    "varweigh:rank": "inputs config",
    "varweigh:load": "path",
    "varweigh:query": "text config",
    "varweigh:priors": "genes config",
    "varweigh:reliability": "graph source targets trials seed",
    "varweigh:Mediator": "config example assembly offline refresh without local commercial consent",
    "varweigh:Mediator.rank": "inputs columns sheet keep explain scheduler",
    "varweigh:Result.explain": "variant",
    "varweigh:Result.write": "path",
    "varweigh:Result.save": "path",
    "varweigh.formats.inputs:read_inputs": "allow_files",
    "varweigh.rules:load_rules": "catalogue allow_files",
    "varweigh.rules:parse_rules": "text catalogue name allow_files",
    "varweigh.rules:derive": "rule_set graph engine max_rows",
    "varweigh.rules:run_examples": "rule_set",
    "varweigh.rules:idle_rules": "rule_set offered",
    "varweigh.rules:reweigh": "rule_set weighings prior",
    "varweigh.web:Settings": "mediator limits",
    "varweigh.web:Limits": "alleles",
    "varweigh.web:create_app": "settings",
    "varweigh.web:report": "result",
    "varweigh.testing:ask": "source offer keys",
    "varweigh.testing:recorded": "folder url",
    "varweigh.wrappers.runtime.web:Limits": "rate connections",
    "varweigh.wrappers.runtime.web:Crowd": "keys bases",
    "varweigh.wrappers.runtime.web:WebSource.offer": "name takes gives fetch batch varies crowd",
    "varweigh.wrappers.runtime.web:Batch.remark": "key outcome reason",
    "varweigh.mediator.tasks.priors:gather_priors": "mediator genes model",
    "varweigh.mediator.tasks.query:answer_query": "mediator text allow_files",
    "varweigh.mediator.tasks.evaluate:evaluate": "mediator",
    "varweigh.mediator.tasks.calibrate:calibrate": "mediator",
    "varweigh.scoring.evidence:weigh": "graph derivation context",
    "varweigh.scoring.overlap:Report": "publication",
    "varweigh.scoring.priors:inclusion_probability": "baseline",
}
# These go through **options, so only a call shows that they are accepted.
RANK_OPTIONS = [
    {"method": "combined", "formula": 3},
    {"rules": "mendelian", "engine": "polars", "top": 1, "where": "score > 0"},
    {"tissue": "liver", "species": "human", "condition": "none", "assay": "eQTL", "hard": True},
    {"ld": 0.8, "population": "EUR", "where": ["score > 0"], "without": ["geuvadis"]},
    {"keep": True, "without": "geuvadis"},
    {"explain": ["rs874100"]},
]


def list_missing_attributes(value, names):
    return [name for name in names.split() if not hasattr(value, name)]


@pytest.mark.parametrize(("path", "names"), (EXPORTS | CLASS_ATTRIBUTES).items())
def test_names_exist(path, names):
    assert list_missing_attributes(resolve_name(path), names) == []


@pytest.mark.parametrize(("path", "names"), PARAMETERS.items())
def test_parameters_exist(path, names):
    assert set(names.split()) <= set(inspect.signature(resolve_name(path)).parameters)


@pytest.mark.parametrize("options", RANK_OPTIONS, ids="-".join)
def test_rank_accepts_options(options):
    assert varweigh.rank("rs874100", example=True, **options).table.height


def test_rank_accepts_clump_options(tmp_path):
    path = tmp_path / "statistics.tsv"
    path.write_text("marker\tP\nrs874100\t1e-20\n")
    options = {"clump_p1": 1e-8, "clump_p2": 0.01, "clump_r2": 0.2, "clump_kb": 100}
    result = varweigh.rank(path, example=True, clump=True, columns={"rsid": "marker"}, **options)
    assert "rs874100" in result.table["rsid"]


def test_result_attributes():
    result = varweigh.rank("rs874100", example=True)
    assert list_missing_attributes(result, "table counts is_partial warnings graph") == []
    assert result.graph["Qtl"].height
    assert isinstance(result.to_networkx(), nx.Graph)
    (explanation,) = result.explain("rs874100")
    assert list_missing_attributes(explanation, "findings records lookups model_dump") == []
    assert explanation.findings[0].rule == "missense"


def test_query_attributes():
    result = varweigh.query("rs874100 -> Consequence -> Gene", example=True, allow_files=False)
    assert list_missing_attributes(result, "table graph is_partial") == []
    assert {"answer", "node"} <= set(result.table.columns)


def test_priors_attributes(tmp_path):
    path = tmp_path / "pathways.tsv"
    path.write_text("gene\tpathway\nGENE1\tP1\nGENE2\tP1\n")
    columns = {"gene": "gene", "pathway": "pathway"}
    source = {"kind": "table", "path": str(path), "gives": "PathwayMembership", "columns": columns}
    config = {"sources": {"pathways": source}}
    result = varweigh.priors(["GENE1", "GENE2"], config=config, tissue="LCL", offline=True)
    assert list_missing_attributes(result, "table units reports weights warnings") == []


def test_reliability_attributes():
    result = varweigh.reliability(nx.Graph([("s", "t", {"p": 0.5})]), "s")["t"]
    assert (result.value, result.exact, result.error) == (0.5, True, 0)


def test_input_attributes():
    submission = resolve_name("varweigh.formats.inputs:read_text")(
        "rs874100\n", max_rows=10, max_bytes=1000
    )
    assert list_missing_attributes(submission, "understood rows") == []


def test_combine_attributes():
    overlap = resolve_name("varweigh.scoring.overlap")
    reports = [overlap.Report("one", 5, publication="pmid:1")]
    assert overlap.combine(0.2, reports).probability == pytest.approx(5 / 9)


def test_evaluation_attributes(tmp_path):
    variants = varweigh.rank("SCARF2", example=True).table["variant"]
    path = tmp_path / "labels.tsv"
    rows = [f"{variant}\t{index % 2}\n" for index, variant in enumerate(variants)]
    path.write_text("variant\tlabel\n" + "".join(rows))
    module = resolve_name("varweigh.mediator.tasks.evaluate")
    mediator = varweigh.Mediator(example=True)
    evaluation, _ = module.evaluate(mediator, module.Labels(path))
    assert list_missing_attributes(evaluation, "metrics classes leaves scores") == []


def test_batch_attributes_and_keywords():
    web, testing = resolve_name("varweigh.wrappers.runtime.web"), resolve_name("varweigh.testing")

    class ScoreSource(web.WebSource[web.WebSettings]):
        description = resolve_name("varweigh.schema.provenance:About")(title="lab", release="1")

        def offers(self):
            return [self.offer("scores", "allele", ["Prediction"], self.fetch_scores)]

        async def fetch_scores(self, batch):
            assert list_missing_attributes(batch, "keys rows assembly population min_r2") == []
            await batch.get("/{}", "part", accept=(404,), format="text")
            page = await batch.post("/scores", json={"ids": batch.keys})
            batch.add("Prediction", batch.keys[0], method="cadd", score=page.data["cadd"])

    with testing.Loopback(lambda call: {"cadd": 20}) as server:
        source = testing.open_source(ScoreSource, url=server.url)
        testing.ask(source, "scores", ["22:20779822:G:C"])
    assert len(server.calls) == 2
