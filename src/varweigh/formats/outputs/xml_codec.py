"""XML serialization of results, and its XSD.

A record is an element named after its entity. Its non-null fields are attributes; a list is a
child element with one `item` per value.
"""

from collections.abc import Iterable, Mapping
from typing import IO, Any

import polars as pl
from lxml import etree
from lxml.builder import ElementMaker
from pydantic import BaseModel

from varweigh.formats.outputs.xml_text import TEXT_ESCAPES, escape_text, replace_invalid_characters
from varweigh.schema.document import (
    FORMAT_VERSION,
    HEADER_MODELS,
    SERIALIZED_NAMES,
    TABLE_MODELS,
    Document,
    build_entity_registry,
    build_frame,
    migrate_tables,
    require_format_version,
)
from varweigh.schema.entity_registry import EntityRegistry
from varweigh.schema.frames import get_allowed_values, get_frame_schema
from varweigh.schema.results import RankingOptions, RunMetadata

_ATTRIBUTE_ESCAPES = TEXT_ESCAPES | {'"': "&quot;", "\n": "&#10;", "\t": "&#9;"}
_XSD_TYPES = {
    pl.String(): "xs:string",
    pl.Int64(): "xs:long",
    pl.Float64(): "xs:double",
    pl.Boolean(): "xs:boolean",
}
_XS = "http://www.w3.org/2001/XMLSchema"


def cast_to_xml_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Cast every value of `frame` to text that is valid in XML."""

    def cast_value(value: pl.Expr) -> pl.Expr:
        return replace_invalid_characters(value.cast(pl.String))

    return frame.select(
        pl.col(name).list.eval(cast_value(pl.element()))
        if dtype == pl.List
        else cast_value(pl.col(name))
        for name, dtype in frame.schema.items()
    )


def write_xml(document: Document, stream: IO[bytes]) -> None:
    stream.write(
        f"<?xml version='1.0' encoding='utf-8'?>\n<varweigh format=\"{FORMAT_VERSION}\">\n".encode()
    )
    for name, model in HEADER_MODELS.items():
        _write_rows(stream, name, build_frame(model, [getattr(document, name).model_dump()]))
    groups = {
        name: {SERIALIZED_NAMES[model]: document.tables[name]}
        for name, model in TABLE_MODELS.items()
    }
    for name, frames in (groups | {"records": dict(document.records)}).items():
        stream.write(f"<{name}>".encode())
        for tag, frame in frames.items():
            _write_rows(stream, tag, frame)
        stream.write(f"</{name}>".encode())
    stream.write(b"</varweigh>\n")


def _write_rows(stream: IO[bytes], tag: str, frame: pl.DataFrame) -> None:
    """Write one `tag` element per row, column-wise: lxml is ten times slower, row by row."""
    non_null_columns = [column.name for column in frame if column.null_count() < frame.height]
    attributes, children = [pl.lit("")], [pl.lit("")]
    for name in non_null_columns:
        if frame.schema[name] == pl.List:
            item = pl.format("<item>{}</item>", escape_text(pl.element()))
            items = pl.col(name).list.eval(item.fill_null("<item/>")).list.join("")
            children.append(_format_element(name, pl.lit(""), items))
        else:
            attributes.append(
                pl.format(f' {name}="{{}}"', pl.col(name).str.replace_many(_ATTRIBUTE_ESCAPES))
            )
    element_parts = (
        pl.concat_str(fragments, ignore_nulls=True) for fragments in (attributes, children)
    )
    element = _format_element(tag, *element_parts) + "\n"
    for rows in frame.select(non_null_columns).iter_slices(50_000):
        stream.write(cast_to_xml_text(rows).select(element.str.join("")).item().encode())


def _format_element(tag: str, attributes: pl.Expr, content: pl.Expr) -> pl.Expr:
    end = pl.when(content == "").then(pl.lit("/>")).otherwise(">" + content + f"</{tag}>")
    return f"<{tag}" + attributes + end


def read_xml(stream: IO[bytes], name: str = "The document") -> Document:
    root = etree.parse(stream, etree.XMLParser(resolve_entities=False, no_network=True)).getroot()
    require_format_version(version := int(root.get("format", "0")), name)
    run, options = (
        _parse_elements(m, root.findall(tag)).row(0, named=True) for tag, m in HEADER_MODELS.items()
    )
    tables = {
        tag: _parse_elements(model, root.findall(f"{tag}/*")) for tag, model in TABLE_MODELS.items()
    }
    tables = migrate_tables(version, tables)
    records = {
        entity: _parse_elements(model, elements)
        for entity, model in build_entity_registry(tables["declarations"]).items()
        if (elements := root.findall(f"records/{entity}"))
    }
    # An option that an older format lacks has its default.
    options = {name: value for name, value in options.items() if value is not None}
    return Document(RunMetadata(**run), RankingOptions(**options), tables, records)


def _parse_elements(model: type[BaseModel], elements: Iterable[Any]) -> pl.DataFrame:
    schema = get_frame_schema(model)
    rows = [
        {**element.attrib, **{child.tag: [item.text or "" for item in child] for child in element}}
        for element in elements
    ]
    text_schema = {
        n: pl.List(pl.String) if dtype == pl.List else pl.String() for n, dtype in schema.items()
    }
    return pl.DataFrame(rows, schema=text_schema).select(
        pl.col(name) == "true" if dtype == pl.Boolean else pl.col(name).cast(dtype)
        for name, dtype in schema.items()
    )


def build_xml_schema(catalogue: EntityRegistry) -> bytes:
    xs = ElementMaker(namespace=_XS, nsmap={"xs": _XS})

    def build_container(name: str, models: Mapping[str, type[BaseModel]]) -> Any:
        occurrences = {"minOccurs": "0", "maxOccurs": "unbounded"}
        children = [
            _build_xsd_element(xs, tag, model, **occurrences) for tag, model in models.items()
        ]
        return xs.element(xs.complexType(xs.sequence(*children)), name=name)

    content = xs.sequence(
        *(_build_xsd_element(xs, name, model) for name, model in HEADER_MODELS.items()),
        *(
            build_container(name, {SERIALIZED_NAMES[model]: model})
            for name, model in TABLE_MODELS.items()
        ),
        build_container("records", catalogue),
    )
    version = xs.attribute(name="format", type="xs:int", fixed=str(FORMAT_VERSION), use="required")
    schema = xs.schema(xs.element(xs.complexType(content, version), name="varweigh"))
    return bytes(etree.tostring(schema, pretty_print=True, xml_declaration=True, encoding="utf-8"))


def _build_xsd_element(xs: Any, tag: str, model: type[BaseModel], **occurs: str) -> Any:
    lists, attributes = [], []
    for name, dtype in get_frame_schema(model).items():
        use = "required" if model.model_fields[name].is_required() else "optional"
        if isinstance(dtype, pl.List):
            xsd_type = _XSD_TYPES[pl.Series(dtype=dtype.inner).dtype]
            item = xs.element(name="item", type=xsd_type, minOccurs="0", maxOccurs="unbounded")
            lists.append(xs.element(xs.complexType(xs.sequence(item)), name=name, minOccurs="0"))
        elif allowed := get_allowed_values(model, name):
            values = xs.restriction(*(xs.enumeration(value=v) for v in allowed), base="xs:string")
            attributes.append(xs.attribute(xs.simpleType(values), name=name, use=use))
        else:
            attributes.append(xs.attribute(name=name, type=_XSD_TYPES[dtype], use=use))
    return xs.element(xs.complexType(xs.sequence(*lists), *attributes), name=tag, **occurs)
