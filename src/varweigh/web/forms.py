"""Parsing of submitted forms into request models."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request

from varweigh.errors import InputError
from varweigh.service.settings import Limits
from varweigh.service.uploads import Upload
from varweigh.web.error_handlers import format_validation_errors

_LIST_FIELDS = ("where", "without", "columns", "inputs", "use", "hpo", "panel_genes")


@asynccontextmanager
async def read_form(
    request: Request, limits: Limits, file_fields: Sequence[str] = ("file",)
) -> AsyncIterator[tuple[dict[str, Any], dict[str, Upload]]]:
    """Yield the non-empty fields of the form, and the files uploaded in its `file_fields`."""
    async with request.form(
        max_files=len(file_fields), max_fields=500, max_part_size=limits.text_bytes
    ) as form:
        uploads = {}
        for name in file_fields:
            file = form.get(name)
            if isinstance(file, str) and file:
                raise InputError(f"'{name}' takes an upload, as in curl -F {name}=@FILE.")
            if isinstance(file, UploadFile) and file.filename:
                uploads[name] = Upload(file.filename, file.file)
        yield _extract_fields(form, file_fields), uploads


def validate_form[ModelT: BaseModel](
    model: type[ModelT], fields: dict[str, Any], labels: Mapping[str, str] | None = None
) -> ModelT:
    """Validate `fields`. An error names a field by its entry in `labels`, if it has one."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InputError(format_validation_errors(error.errors(), labels)) from None


def clear_unused_formula(form: dict[str, Any]) -> dict[str, Any]:
    return form if form.get("method") == "combined" else form | {"formula": None}


def _extract_fields(form: FormData, file_fields: Sequence[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in form.multi_items():
        if name in file_fields:
            continue
        if not isinstance(value, str):
            raise InputError(f"A file goes in the field 'file', not '{name}'.")
        if name == "panel_genes":
            value = re.sub(r"[\s,;]+", "\n", value)
        if name in _LIST_FIELDS:
            lines = map(str.strip, value.splitlines())
            fields.setdefault(name, []).extend(filter(None, lines))
        elif value.strip():
            fields[name] = value.replace("\r\n", "\n") if "text" in name else value.strip()
    return fields
