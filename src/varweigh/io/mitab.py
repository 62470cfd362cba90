"""Parser for molecular interactions in PSI-MITAB 2.5 to 2.8."""

from collections.abc import Iterable

import polars as pl

from varweigh.errors import SourceError
from varweigh.io.lines import LineReader
from varweigh.schema.entities import GENE_ACCESSIONS
from varweigh.schema.identifiers import UNIPROT_PATTERN

# An interactor first, taxa in columns 10 and 11, and 15 columns or more.
_RECORD_PATTERN = (
    r'(?i)^ *(-|[^\t:]+:[^\t]*)(\t[^\t]*){8}(\t[ "]*(-|taxid:[^\t]*)? *){2}(\t[^\t]*){4}'
)
_HUMAN_TAXON = "9606"
_SPECIES_BY_TAXON = {
    _HUMAN_TAXON: "human",
    "10090": "mouse",
    "10116": "rat",
    "7955": "zebrafish",
    "7227": "fly",
    "6239": "worm",
    "4932": "yeast",
    "559292": "yeast",
    "-1": "in vitro",
    "-2": "in vitro",
}
# Interaction types that imply neither direct contact nor a shared complex.
_KIND_PATTERNS = {
    "genetic": r"MI:0208|genetic|synthetic|suppressi|enhancement|epistasis|dosage",
    "regulatory": r"MI:2233|causal|regulat",
    "functional": r"MI:0403|MI:2286|MI:1110|colocali|functional association|predicted",
}
_INTERACTION_FIELDS = (
    *("kind", "origins", "score", "upstream", "accession"),
    *("assay", "species", "tissue", "condition"),
)


def parse_interactions(
    text: str, keys: pl.DataFrame, *, name: str = "the MITAB response"
) -> dict[str, pl.DataFrame]:
    """Parse MITAB `text` into `Interaction` and `Gene` frames for the genes in `keys`.

    The key's gene is in the `gene` column, whichever interactor it was, with one record for each
    publication. Negative results and partners that are not gene products are dropped. `name`
    identifies the text in errors.
    """
    return build_interaction_records(read_gene_pairs(LineReader.from_chunks(name, [text]), keys))


def read_gene_pairs(reader: LineReader, keys: pl.DataFrame) -> pl.DataFrame:
    """Read the interactions that involve a gene in `keys` (`key` and optional accession columns).

    Returns one row for each key, interaction and publication. The struct columns `a` and `b` hold
    the interactors, with the key's gene in `a`.
    """
    id_columns = [column for column in ("key", *GENE_ACCESSIONS) if column in keys.columns]
    names = keys.select("key", name=pl.concat_list(pl.col(id_columns).cast(pl.String)))
    names = names.explode("name").drop_nulls().with_columns(pl.col("name").str.to_uppercase())
    mentions_key = pl.col("text").str.contains_any(
        names["name"].to_list(), ascii_case_insensitive=True
    )
    lines = pl.concat(
        [
            reader.head.clear(),
            *(block.filter(mentions_key) for block in _iter_record_blocks(reader)),
        ]
    )
    rows = _parse_records(
        lines.select(cells=pl.col("text").str.replace_all('"', "").str.split("\t"))
    )
    # Regulatory interactions are directed.
    swapped_rows = rows.filter(pl.col("kind") != "regulatory").with_columns(a="b", b="a")
    pairs = pl.concat([rows, swapped_rows]).with_columns(
        name=pl.concat_list(pl.col("a").struct.field("id", *GENE_ACCESSIONS))
    )
    pairs = pairs.explode("name").with_columns(pl.col("name").str.to_uppercase())
    return pairs.join(names, on="name", maintain_order="left")


def build_interaction_records(pairs: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Convert the result of `read_gene_pairs` to `Interaction` and `Gene` frames."""
    a, b = (pl.col(side).struct.field("id") for side in "ab")
    records = pairs.select("key", *_INTERACTION_FIELDS, gene=a, partner=b).unique(
        maintain_order=True
    )
    return {"Interaction": records, "Gene": build_gene_records(pairs, "ab")}


def build_gene_records(pairs: pl.DataFrame, sides: str) -> pl.DataFrame:
    """Return `Gene` records for the human interactors in `sides` of `pairs` ("a", "b" or "ab")."""
    genes = pl.concat(pairs.select("key", pl.col(side).struct.unnest()) for side in sides)
    # Accessions of other species must not be assigned to the human gene.
    human_genes = genes.filter(pl.col("taxon").fill_null(_HUMAN_TAXON) == _HUMAN_TAXON)
    return human_genes.drop("taxon").unique(maintain_order=True)


def _iter_record_blocks(reader: LineReader) -> Iterable[pl.DataFrame]:
    """Yield blocks of record lines. Other lines are allowed only before the first record."""
    line = pl.col("text")
    is_record = line.str.contains(_RECORD_PATTERN)
    has_seen_record, first_line_number = False, None
    for block in reader:
        block = block.filter(line.str.contains(r'^[\s"]*[^#\s"]')).with_columns(record=is_record)
        invalid_lines = block.filter(
            ~pl.col("record"), pl.col("record").cum_max() | has_seen_record
        )
        if invalid_lines.height:
            raise _build_format_error(reader, invalid_lines["line"][0])
        first_line_number = first_line_number or next(iter(block["line"]), None)
        has_seen_record |= block["record"].any()
        yield block.filter("record").drop("record")
    if first_line_number and not has_seen_record:
        raise _build_format_error(reader, first_line_number)


def _build_format_error(reader: LineReader, line_number: int) -> SourceError:
    return SourceError(
        f"{reader.name}, line {line_number}: not a MITAB record. Expected 15 or more tab-separated "
        "columns, with an interactor (uniprotkb:P38398) in the first and taxa (taxid:9606) in the "
        'tenth and eleventh. For other layouts use kind = "table".'
    )


def _get_column(number: int) -> pl.Expr:
    """Return the MITAB column with this 1-based number."""
    return pl.col("cells").list.get(number - 1, null_on_oob=True).str.strip_chars()


def _extract_term_label(number: int) -> pl.Expr:
    """Extract 'two hybrid' from psi-mi:"MI:0018"(two hybrid)."""
    return _get_column(number).str.extract(r"^[^(|]*\(([^|]+)\)")


def _extract_taxon(number: int) -> pl.Expr:
    return _get_column(number).str.extract(r"(?i)taxid:(-?\d+)")


def _get_species_name(taxon: pl.Expr) -> pl.Expr:
    return taxon.replace_strict(_SPECIES_BY_TAXON, default="taxon " + taxon, return_dtype=pl.String)


def _extract_interactor(side: int) -> pl.Expr:
    """Extract the identifiers and taxon of interactor A (`side` 0) or B (`side` 1) as a struct."""
    cells = (_get_column(number + side) for number in (1, 3, 5))
    ids = pl.concat_str(cells, separator="|", ignore_nulls=True)
    taxon = _extract_taxon(10 + side)
    symbol = pl.coalesce(
        ids.str.extract(r":([^|(:]+)\(gene name\)"),
        ids.str.extract(r"(?:^|\|)(?:hgnc|entrez gene/locuslink):([A-Za-z][^|(:]*)(?:[|(]|$)"),
    )
    accessions = {
        "uniprot_id": ids.str.extract(rf"(?i:uniprot[^:|]*):({UNIPROT_PATTERN})\b"),
        "ensembl_id": ids.str.extract(r":(ENSG\d+)"),
        "entrez_id": ids.str.extract(r"(?i:entrez ?gene[^:|]*):(\d+)(?:[|(]|$)"),
    }
    # Mouse Brca2 maps to BRCA2. The record keeps its species for context scoring.
    symbol = pl.when(taxon != _HUMAN_TAXON).then(symbol.str.to_uppercase()).otherwise(symbol)
    fields = {"id": pl.coalesce(symbol, *accessions.values()), "taxon": taxon, **accessions}
    return pl.struct(value.alias(name) for name, value in fields.items())


def _extract_origins() -> pl.Expr:
    """Extract the PMIDs or, if there are none, the publication's IMEx ID or DOI."""
    cell = _get_column(9)
    pmids = cell.str.extract_all(r"(?i)pubmed:[1-9]\d*\b")
    pmids = pmids.list.eval(pl.element().str.replace(r"(?i)pubmed", "pmid"))
    fallback_id = pl.coalesce(cell.str.extract(r"(imex:IM-\d+)"), cell.str.extract(r"(doi:[^|]+)"))
    return pl.when(pmids.list.len() > 0).then(pmids).otherwise(pl.concat_list(fallback_id))


def _parse_records(records: pl.DataFrame) -> pl.DataFrame:
    taxon_a, taxon_b, host_taxon, origin = (
        _extract_taxon(10),
        _extract_taxon(11),
        _extract_taxon(29),
        pl.col("origins"),
    )
    taxon = pl.when(taxon_a == _HUMAN_TAXON).then(taxon_b).otherwise(taxon_a)
    kinds = (
        pl.when(_get_column(12).str.contains(f"(?i){pattern}")).then(pl.lit(kind))
        for kind, pattern in _KIND_PATTERNS.items()
    )
    rows = records.lazy().filter(_get_column(36).str.to_lowercase().ne_missing("true"))
    rows = rows.select(
        a=_extract_interactor(0),
        b=_extract_interactor(1),
        kind=pl.coalesce(*kinds, pl.lit("physical")),
        origins=_extract_origins(),
        assay=pl.coalesce(_extract_term_label(7), _get_column(7).str.extract(r"(MI:\d+)")),
        species=pl.when(~taxon.str.starts_with("-")).then(_get_species_name(taxon)),
        tissue=_get_column(29).str.extract(r"\(human-([^|)]+)\)"),
        # Two human proteins may have been assayed in yeast or in vitro.
        condition=pl.when(host_taxon != taxon).then("host: " + _get_species_name(host_taxon)),
        score=_get_column(15).str.extract(r"miscore:(\d*\.?\d+)").cast(pl.Float64),
        upstream=_extract_term_label(13).str.to_lowercase().replace({"grid": "biogrid"}),
        accession=pl.coalesce(
            _get_column(14).str.extract(r"imex:(IM-\d+-\d+)"),
            _get_column(14).str.extract(r"^[^:|]+:([^|(]+)"),
        ),
    )
    rows = rows.filter(*(pl.col(side).struct.field("id").is_not_null() for side in "ab"))
    rows = rows.explode("origins")
    return rows.with_columns(
        origins=pl.when(origin.is_not_null()).then(pl.concat_list(origin))
    ).collect()
