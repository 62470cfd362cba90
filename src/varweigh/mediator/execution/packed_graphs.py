"""The evidence of one partition in compressed form: a saved run that holds only a graph."""

import io

import polars as pl

from varweigh._version import __version__
from varweigh.formats.outputs.archive import read_archive, write_archive
from varweigh.schema.document import TABLE_MODELS, Document, build_frame
from varweigh.schema.graph import Graph
from varweigh.schema.results import RankingOptions, RunMetadata


def pack_graph(graph: Graph, alleles: pl.Series) -> bytes:
    """Serialize `graph` and the ids of the `alleles` that it was fetched for."""
    run = RunMetadata(varweigh=__version__, assembly=graph.assembly, configuration="{}")
    tables = {name: build_frame(model, []) for name, model in TABLE_MODELS.items()}
    tables["inputs"] = alleles.to_frame("variant")
    document = Document.from_graph(run, RankingOptions(), graph, **tables)
    write_archive(document, buffer := io.BytesIO())
    return buffer.getvalue()


def unpack_graph(packed_graph: bytes) -> tuple[Graph, pl.Series]:
    document = read_archive(io.BytesIO(packed_graph))
    return document.to_graph(), document.tables["inputs"]["variant"]
