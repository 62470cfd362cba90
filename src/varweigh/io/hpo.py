"""Compiler of the Human Phenotype Ontology's release files, with a cache of the result."""

from dataclasses import fields
from pathlib import Path

import polars as pl

from varweigh.errors import InputError
from varweigh.genomics.phenotypes import ROOT_TERM, PhenotypeOntology
from varweigh.io.delimited import read_columns
from varweigh.io.resource import Resource
from varweigh.io.store import Store
from varweigh.io.text import open_text
from varweigh.io.values import parse_integer, parse_number

MODES_BY_TERM = {
    **dict.fromkeys(("HP:0000006", "HP:0012275", "HP:0012274"), "autosomal_dominant"),
    "HP:0000007": "autosomal_recessive",
    "HP:0001417": "x_linked",
    "HP:0001419": "x_recessive",
    "HP:0001423": "x_dominant",
    "HP:0001450": "y_linked",
    "HP:0001427": "mitochondrial",
}
# The midpoints of the ranges that define HPO's frequency terms.
_FREQUENCIES_BY_TERM = {
    "HP:0040280": 1.0,
    "HP:0040281": 0.895,
    "HP:0040282": 0.545,
    "HP:0040283": 0.17,
    "HP:0040284": 0.025,
    "HP:0040285": 0.0,
}
_UNSTATED_FREQUENCY = 0.5
_DATE_PATTERN = r"^(\d+[-. ]+[A-Za-z]{3}|[A-Za-z]{3}[-. ]+\d|\d+[-/.]\d+[-/.]\d)"


def load_ontology(
    ontology: Resource, annotations: Resource, genes: Resource, cache_root: Path | None
) -> PhenotypeOntology:
    """Return the compiled files, from the cache if it has these versions of all three."""
    store = Store(ontology, cache_root, "hpo", annotations, genes)
    if frames := store.read_frames("tables"):
        return PhenotypeOntology(*(frame.rechunk() for frame in frames))
    compiled = _compile_ontology(ontology, annotations, genes)
    store.write_frames("tables", [getattr(compiled, field.name) for field in fields(compiled)])
    return compiled


def read_release(ontology: Resource) -> str | None:
    """Return the release date in the header of the OBO file."""
    with open_text(ontology) as text:
        releases = text.head["text"].head(50).str.extract(r"^data-version: (?:.*/)?(\S+)")
    return next(iter(releases.drop_nulls()), None)


def _compile_ontology(
    ontology: Resource, annotation_file: Resource, gene_file: Resource
) -> PhenotypeOntology:
    tags = _read_tags(ontology)
    terms = _select_tag(tags, "name").rename({"value": "name"}).unique("id", maintain_order=True)
    terms = terms.join(_select_tag(tags, "is_obsolete", "(true)"), on="id", how="anti").sort("id")
    if ROOT_TERM not in terms["id"]:
        raise InputError(f"{ontology} has no term {ROOT_TERM}. `ontology` must be HPO's hp.obo.")
    indexes = terms.select("id").with_row_index("term")
    ancestors = _compute_ancestors(_select_tag(tags, "is_a"), indexes)
    aliases = _build_aliases(tags, indexes)
    rows = _read_annotations(annotation_file)
    diseases = rows.group_by("id").agg(pl.min("name")).sort("id")
    annotations = _pool_annotations(
        rows.join(diseases.select("id").with_row_index("disease"), on="id")
        .join(aliases, left_on=pl.col("hpo_id").str.to_lowercase(), right_on="alias")
        .join(ancestors, on="term", how="semi")
    )
    if annotations.is_empty():
        raise InputError(f"{annotation_file} has no phenotype that {ontology} defines.")
    profiles = (
        annotations.drop("origins")
        .join(ancestors, on="term")
        .group_by("ancestor", "disease")
        .agg(pl.max("frequency"))
        .sort("ancestor", "disease")
    )
    modes = rows.select("id", mode=pl.col("hpo_id").replace_strict(MODES_BY_TERM, default=None))
    links = (
        _read_gene_links(gene_file)
        .join(diseases, on="id", how="left")
        .join(modes.drop_nulls().unique(), on="id", how="left")
        .rename({"id": "disease"})
        .sort(pl.all())
    )
    terms = terms.with_columns(is_phenotype=indexes["term"].is_in(ancestors["term"].implode()))
    return PhenotypeOntology(terms, aliases, ancestors, diseases, annotations, profiles, links)


def _read_annotations(resource: Resource) -> pl.DataFrame:
    """Read phenotype.hpoa as `id name hpo_id reference frequency`, without the negated rows."""
    columns = {name: name for name in ("qualifier", "hpo_id", "reference", "frequency")}
    rows = read_columns(resource, {"id": "database_id", "name": "disease_name", **columns})
    if (dates := rows.filter(pl.col("frequency").str.contains(_DATE_PATTERN))).height:
        disease, frequency = dates["id", "frequency"].row(0)
        raise InputError(
            f"{resource} has the frequency '{frequency}' for {disease}: a spreadsheet has "
            "converted counts such as 1/2 to dates. Use the file as it is published."
        )
    is_negated = pl.col("qualifier").str.to_uppercase().eq_missing("NOT")
    return rows.drop_nulls(["id", "hpo_id"]).filter(~is_negated).drop("qualifier")


def _read_tags(ontology: Resource) -> pl.DataFrame:
    """Return `id tag value` for each line of each HPO term in an OBO file."""
    with open_text(ontology) as text:
        lines = pl.concat(text)
    parts = pl.col("text").str.strip_chars().str.splitn(": ", 2)
    tags = lines.select(parts.struct.rename_fields(["tag", "value"]).struct.unnest())
    stanza_id = pl.when(pl.col("tag") == "id").then("value").forward_fill()
    return tags.with_columns(id=stanza_id).filter(pl.col("id").str.starts_with("HP:"))


def _select_tag(tags: pl.DataFrame, tag: str, pattern: str = "(.*)") -> pl.DataFrame:
    return tags.filter(tag=tag).select("id", pl.col("value").str.extract(pattern)).drop_nulls()


def _compute_ancestors(parents: pl.DataFrame, indexes: pl.DataFrame) -> pl.DataFrame:
    """Return the reflexive transitive closure of `is_a` among the descendants of `ROOT_TERM`."""
    edges = (
        parents.join(indexes, on="id")
        .select(ancestor="term", id=pl.col("value").str.extract(r"(HP:\d+)"))
        .join(indexes.rename({"term": "parent"}), on="id")
    )
    closure = frontier = indexes.select("term", ancestor="term")
    while frontier.height:
        frontier = frontier.join(edges, on="ancestor").select("term", ancestor="parent").unique()
        frontier = frontier.join(closure, on=["term", "ancestor"], how="anti")
        closure = pl.concat([closure, frontier])
    phenotypes = closure.filter(ancestor=indexes.filter(id=ROOT_TERM)["term"].item())["term"]
    return closure.filter(pl.col("ancestor").is_in(phenotypes.implode())).sort("term", "ancestor")


def _build_aliases(tags: pl.DataFrame, indexes: pl.DataFrame) -> pl.DataFrame:
    """Map each id, name and unambiguous exact synonym to a current term, ids and names first."""
    names = pl.concat([_select_tag(tags, "id"), _select_tag(tags, "name", "^(?:obsolete )?(.*)")])
    synonyms = _select_tag(tags, "synonym", r'^"(.*)" EXACT')
    synonyms = synonyms.filter(
        pl.col("id").n_unique().over(pl.col("value").str.to_lowercase()) == 1
    )
    replacements = _select_tag(tags, "replaced_by", r"(HP:\d+)").rename({"value": "replacement"})
    frames = [
        pl.concat([names, synonyms]).join(indexes, on="id", maintain_order="left"),
        _select_tag(tags, "alt_id").join(indexes, on="id", maintain_order="left"),
        names.join(replacements, on="id", how="left", maintain_order="left_right").join(
            indexes, left_on="replacement", right_on="id", how="left", maintain_order="left"
        ),
    ]
    return pl.concat(
        frame.select(pl.col("value").str.to_lowercase().alias("alias"), "term", is_obsolete=n > 0)
        for n, frame in enumerate(frames)
    ).unique("alias", keep="first", maintain_order=True)


def _pool_annotations(rows: pl.DataFrame) -> pl.DataFrame:
    """Pool each disease's rows for a term. A row without counts weighs as one patient."""
    text = pl.col("frequency")
    count, total = (
        text.str.extract(pattern).cast(pl.Float64)
        for pattern in (r"^(\d+)/\d+$", r"^\d+/([1-9]\d*)$")
    )
    stated = text.replace_strict(_FREQUENCIES_BY_TERM, default=_UNSTATED_FREQUENCY)
    rows = rows.with_columns(
        affected=pl.coalesce(count, parse_number(text), stated), total=total.fill_null(1)
    )
    return (
        rows.group_by("disease", "term")
        .agg(
            frequency=(pl.sum("affected") / pl.sum("total")).clip(0, 1).round(6),
            origins=pl.col("reference").str.to_lowercase().sort().str.join(";"),
        )
        .filter(pl.col("frequency") > 0)
        .sort("disease", "term")
    )


def _read_gene_links(resource: Resource) -> pl.DataFrame:
    """Read genes_to_phenotype.txt or genes_to_disease.txt as `symbol entrez_id id`."""
    columns = {"symbol": "gene_symbol", "entrez_id": "ncbi_gene_id", "id": "disease_id"}
    links = read_columns(resource, columns).unique().filter(pl.col("symbol") != "-")
    entrez_id = parse_integer(pl.col("entrez_id").str.replace(r"^\w+:", "")).cast(pl.String)
    return links.drop_nulls("id").with_columns(entrez_id=entrez_id)
