"""varweigh schema"""

from typing import Annotated, Literal
lazy import json

import typer

from varweigh.cli.option_groups import Include, expand_option_groups
from varweigh.cli.options import SourceFlags
lazy from varweigh.formats.outputs.json_codec import build_json_schema
lazy from varweigh.formats.outputs.xml_codec import build_xml_schema


@expand_option_groups
def print_schema(
    *,
    format: Annotated[Literal["json", "xsd"], typer.Option()] = "json",
    sources: Annotated[SourceFlags, Include("config")],
) -> None:
    """Print the JSON Schema or the XSD of results, including the entities that you declared.

    \b
    varweigh schema --format xsd > varweigh.xsd
    """
    entity_registry = sources.open_mediator().catalogue
    if format == "json":
        print(json.dumps(build_json_schema(entity_registry), indent=1))
    else:
        print(build_xml_schema(entity_registry).decode())
