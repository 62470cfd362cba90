"""The column types that a plug-in may return, and that the mediator also uses for encoded text."""

import polars as pl
import pytest
from support.synthetic_source import make_synthetic_config, make_synthetic_source

import varweigh
from varweigh.wrappers.source import Offer, Reply, Source

STOP, INTRON = "1:1022:G:A", "1:1070:A:G"
ALPHA_ACCESSION = "ENSG90000000001.3"


class EnumSource(Source):
    def offers(self):
        return [Offer("qtls", "allele", ("Qtl",), self.fetch_qtls)]

    def fetch_qtls(self, request):
        gene = pl.lit(ALPHA_ACCESSION, pl.Enum([ALPHA_ACCESSION]))
        return Reply({"Qtl": request.keys.select("key", gene=gene, p_value=1e-9)})


class EncodedLinkageSource(Source):
    def offers(self):
        return [Offer("ld", "allele", ("Linkage",), self.fetch_links, takes_encoded_keys=True)]

    def fetch_links(self, request):
        keys = request.keys.filter(key=STOP)
        return Reply({"Linkage": keys.select("key", proxy=pl.lit("rs6", pl.Categorical), r2=0.9)})


def rank_with_plugin(tiny, source_class, **options):
    config = make_synthetic_config(tiny, lab={"kind": f"{__file__}:{source_class.__name__}"})
    return varweigh.rank(STOP, config=config, **options)


def test_enum_column_of_genes_is_renamed(tiny):
    assert rank_with_plugin(tiny, EnumSource).graph["Qtl"]["gene"].to_list() == ["ALPHA"]


def test_categorical_proxy_is_resolved(tiny):
    result = rank_with_plugin(tiny, EncodedLinkageSource, ld=0.8)
    assert result.table["variant"].to_list() == [STOP, INTRON]


@pytest.mark.parametrize(("takes", "key"), [("rsid", "rs99"), ("allele", INTRON)])
def test_unknown_nested_field_is_ignored(tiny, takes, key):
    record = {"key": key, "chrom": "chr1", "pos": 1070, "ref": "A", "alt": "G", "raw": {"a": [1]}}
    config = make_synthetic_config(tiny, lab=make_synthetic_source(Variant=[record], takes=takes))
    result = varweigh.rank(key, config=config)
    assert not result.is_partial
    assert result.graph["Variant"]["reporters"].to_list() == ["known,lab"]
