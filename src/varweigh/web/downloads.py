"""HTTP responses: an exported file, or a response model as JSON or XML."""

import re
from collections.abc import Iterator
from os import SEEK_END
from typing import IO, Any

from lxml import etree
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from varweigh.reports.templating import sanitize_xml_text
from varweigh.service.exports import MEDIA_TYPES, Export, export_run
from varweigh.service.models import ResponseModel
from varweigh.service.run_store import StoredRun

_CHUNK_BYTES = 2**20


def get_response_format(request: Request) -> str:
    """Return the `format` query parameter, or else xml or json according to the Accept header."""
    media_type = request.headers.get("accept", "").partition(",")[0]
    default = "xml" if media_type.startswith(("application/xml", "text/xml")) else "json"
    return request.query_params.get("format") or default


def download_run(run: StoredRun, format: str) -> Response:
    response = build_download(export_run(run, format))
    response.headers["content-location"] = f"/api/runs/{run.metadata.id}"
    response.headers["varweigh-partial"] = str(run.result.is_partial).lower()
    return response


def build_download(export: Export) -> Response:
    file_stem = re.sub(r"[^A-Za-z0-9_]+", "-", export.name)[:80].strip("-")
    headers = {
        "content-disposition": f'attachment; filename="{file_stem}.{export.extension}"',
        "content-length": str(export.file.seek(0, SEEK_END)),
    }
    return StreamingResponse(_iter_chunks(export.file), 200, headers, export.media_type)


def _iter_chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


def encode_response(model: ResponseModel, format: str, status: int = 200) -> Response:
    if format != "xml":
        return Response(model.model_dump_json(), status, media_type=MEDIA_TYPES["json"])
    root = _build_xml_element(model.xml_tag, model.model_dump(mode="json"))
    body = etree.tostring(root, xml_declaration=True, encoding="utf-8")
    return Response(body, status, media_type=MEDIA_TYPES["xml"])


def _build_xml_element(tag: str, value: Any) -> Any:
    """Encode `value` as in a result's XML: scalars as attributes, lists as `item` children."""
    element = etree.Element(tag)
    if isinstance(value, list):
        element.extend([_build_xml_element("item", item) for item in value])
    elif isinstance(value, dict):
        for name, field in value.items():
            if isinstance(field, list | dict):
                element.append(_build_xml_element(name, field))
            elif field is not None:
                element.set(name, _format_xml_value(field))
    else:
        element.text = _format_xml_value(value)
    return element


def _format_xml_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else sanitize_xml_text(str(value))
