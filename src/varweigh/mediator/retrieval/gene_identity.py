"""Gene identity by accession: one gene may have several symbols, and one symbol several genes."""

from collections.abc import Iterable

import polars as pl

from varweigh.mediator.retrieval.record_store import GENE_SPAN_SCHEMA, RecordStore
from varweigh.schema.entities import GENE_ACCESSIONS, Gene
from varweigh.schema.frames import cast_to_schema
from varweigh.schema.gene_ids import QUALIFIER_PATTERN, qualify_symbol, strip_qualifiers
from varweigh.schema.identifiers import parse_allele_id
from varweigh.schema.text_columns import decode_text, to_categorical

_ACCESSION_COLUMNS = dict.fromkeys(GENE_ACCESSIONS, pl.String)
_ID, _ENSEMBL_ID = pl.col("id"), pl.col("ensembl_id")


def build_gene_symbol_map(store: RecordStore) -> dict[str, str]:
    """Map each gene accession and alternative symbol to the id of the gene's node."""
    frames = [*store.records.get("Gene", ()), *store.gene_spans]
    return store.memoize("gene symbols", frames, lambda: _map_gene_symbols(store))


def _map_gene_symbols(store: RecordStore) -> dict[str, str]:
    genes = store.select_fields("Gene", belief=pl.Float64, id=pl.String, **_ACCESSION_COLUMNS)
    # The symbols in the alleles' consequences take precedence over those of other releases.
    has_span = _ID.is_in(store.get_gene_spans()["id"].implode())
    genes = genes.unique().sort(~has_span, -pl.col("belief"), "id", *GENE_ACCESSIONS)
    symbols: dict[str, str] = {}
    entrez_only_symbols: dict[str, str] = {}
    for name, ensembl_id, entrez_id, uniprot_id in genes.select("id", *GENE_ACCESSIONS).rows():
        if name in (accessions := (ensembl_id, entrez_id, uniprot_id)):
            continue
        # Releases rename genes. The Ensembl accession identifies ATP5J with ATP5PF.
        symbol = (
            symbols.get(ensembl_id)
            or (entrez_only_symbols if ensembl_id else symbols).get(entrez_id)
            or name
        )
        symbol = symbols.setdefault(name, symbol)
        for accession in filter(None, accessions):
            symbols.setdefault(accession, symbol)
        if entrez_id and not ensembl_id:
            entrez_only_symbols.setdefault(entrez_id, symbol)
    return {name: symbol for name, symbol in symbols.items() if name != symbol}


def build_gene_keys(genes: Iterable[str], store: RecordStore) -> pl.DataFrame:
    """Return request keys for `genes`, with the accessions and symbols that `store` has."""
    keys = pl.DataFrame({"subject": sorted(genes)}, schema={"subject": pl.String})
    subject, symbols = pl.col("subject"), build_gene_symbol_map(store) if keys.height else {}
    records = store.select_fields("Gene", id=pl.String, **_ACCESSION_COLUMNS)
    records = records.with_columns(subject=_ID.replace(symbols)).join(keys, "subject", "semi")
    has_span = _ENSEMBL_ID.is_in(store.get_gene_spans()["ensembl_id"].implode())
    identifiers = records.group_by("subject").agg(
        pl.coalesce(_ENSEMBL_ID.filter(has_span).min(), _ENSEMBL_ID.min()),
        pl.min("entrez_id", "uniprot_id"),
        symbols=strip_qualifiers(_ID).unique().sort(),
    )
    return keys.join(identifiers, on="subject", how="left", maintain_order="left").select(
        pl.when(subject.str.contains(QUALIFIER_PATTERN))
        .then(_ENSEMBL_ID)
        .otherwise(subject)
        .alias("key"),
        pl.all(),
    )


def add_accessions(keys: pl.DataFrame, store: RecordStore) -> pl.DataFrame:
    """Fill the null accessions of gene `keys` from the genes that they resolved to in `store`."""
    genes = store.select_fields("Gene", id=pl.String, **_ACCESSION_COLUMNS)
    accessions = store.get_matches().join(genes, on="id").drop("id").group_by("key").min()
    return keys.join(accessions, on="key", how="left", maintain_order="left").select(
        pl.coalesce(name, f"{name}_right") if name in GENE_ACCESSIONS else name
        for name in keys.columns
    )


def drop_homonyms(genes: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    """Drop the `genes` that share only a symbol with a key whose accession also has a record."""
    if "ensembl_id" not in genes.columns:
        return genes
    keys = keys.unique("key")
    requested_id = pl.col("key").replace_strict(keys["key"], keys["ensembl_id"], default=None)
    is_requested = _ENSEMBL_ID.cast(pl.String) == requested_id
    return genes.filter((is_requested | ~is_requested.any().over("key")).fill_null(True))


def extract_gene_spans(genes: pl.DataFrame, subjects: pl.DataFrame, source: str) -> pl.DataFrame:
    """Return the spans of `genes`. A gene without coordinates takes its allele's position.

    `subjects` maps each `key` to its allele, in `subject`.
    """
    spans = cast_to_schema(Gene, genes).with_columns(genes["key"], source=pl.lit(source))
    spans = spans.drop_nulls("ensembl_id")
    unlocated = spans.filter(pl.col("start").is_null())
    if unlocated.height:
        chrom, pos = parse_allele_id(pl.col("subject"))[:2]
        unlocated = decode_text(unlocated).join(decode_text(subjects), on="key")
        unlocated = unlocated.with_columns(chrom, start=pos, end=pos)
    frames = (spans.drop_nulls("start"), unlocated)
    return pl.concat(frame.select(GENE_SPAN_SCHEMA.names()) for frame in frames).unique()


def qualify_shared_symbols(store: RecordStore) -> None:
    """Qualify, in place, each symbol under which one source reports several genes.

    An observation of an allele then references the nearest gene that has the symbol.
    """
    spans = store.memoize("shared symbols", store.gene_spans, lambda: _find_shared_symbols(store))
    if spans.is_empty():
        return
    spans = spans.with_columns(qualified_id=qualify_symbol(_ID, _ENSEMBL_ID))
    qualified_id = qualify_symbol(_ID, _ENSEMBL_ID)
    is_shared = _ID.is_in(spans["id"].implode()) & _ENSEMBL_ID.is_in(spans["ensembl_id"].implode())
    store.records["Gene"] = [
        frame.with_columns(id=pl.when(is_shared).then(qualified_id).otherwise(_ID))
        for frame in store.records["Gene"]
    ]
    for entity, frames in store.records.items():
        if frames and {"variant", "gene"} <= set(frames[0].columns):
            store.records[entity] = [_assign_nearest_genes(frame, spans) for frame in frames]


def _find_shared_symbols(store: RecordStore) -> pl.DataFrame:
    repeated = store.get_gene_spans().filter(_ID.is_duplicated())
    return repeated.filter((_ENSEMBL_ID.n_unique().over("source", "id") > 1).any().over("id"))


def _assign_nearest_genes(observations: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    indexed = observations.select("variant", id="gene").with_row_index()
    ambiguous = decode_text(indexed.filter(_ID.is_in(spans["id"].implode())))
    if ambiguous.is_empty():
        return observations
    pos = pl.col("pos")
    distance = pl.max_horizontal(pl.col("start") - pos, pos - pl.col("end"), 0)
    nearest = (
        ambiguous.with_columns(parse_allele_id(pl.col("variant"))[:2])
        .join(spans, on=["id", "chrom"])
        .sort(distance, "qualified_id")
        .unique("index", keep="first")
        .sort("index")
    )
    genes = to_categorical(observations["gene"])
    codes = nearest["qualified_id"].cast(genes.dtype).to_physical()
    codes = genes.to_physical().clone().scatter(nearest["index"], codes)
    return observations.with_columns(codes.cat.to(genes.dtype))
