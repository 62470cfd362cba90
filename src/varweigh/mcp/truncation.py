"""The size limit of a reply."""

import json
from typing import Any

from pydantic import BaseModel

from varweigh.errors import LimitError
from varweigh.reports.figures.drawing import truncate_text

MAX_REPLY_BYTES = 40_000
MAX_TEXT_LENGTH = 2_000
_ITEM_LIMITS = (100, 50, 30, 20, 10, 5, 3, 1)
# A reply never omits a source. Their number depends on the configuration, not on the call.
_COMPLETE_LISTS = ("sources", "failed_sources")


def encode_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def serialize_reply(reply: BaseModel) -> dict[str, Any]:
    """Return `reply` as JSON values within `MAX_REPLY_BYTES`, without fields at their defaults.

    Lists lose their last items, and `omitted` gives the number lost from each field.
    """
    content = json.loads(reply.model_dump_json(exclude_defaults=True))
    for max_items in _ITEM_LIMITS:
        omitted: dict[str, int] = {}
        truncated: dict[str, Any] = _truncate_value(content, "", max_items, omitted)
        truncated |= {"omitted": omitted} if omitted else {}
        if len(encode_json(truncated).encode()) <= MAX_REPLY_BYTES:
            return truncated
    raise LimitError(f"The reply exceeds {MAX_REPLY_BYTES:,} bytes with one item in each list.")


def _truncate_value(value: Any, path: str, max_items: int, omitted: dict[str, int]) -> Any:
    if isinstance(value, str):
        return truncate_text(value, MAX_TEXT_LENGTH)
    if isinstance(value, dict):
        return {
            key: _truncate_value(item, f"{path}.{key}".lstrip("."), max_items, omitted)
            for key, item in value.items()
        }
    if isinstance(value, list):
        if len(value) > max_items and path not in _COMPLETE_LISTS:
            omitted[path] = omitted.get(path, 0) + len(value) - max_items
            value = value[:max_items]
        return [_truncate_value(item, path, max_items, omitted) for item in value]
    return value
