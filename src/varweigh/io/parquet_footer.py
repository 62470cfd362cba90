"""A parser of the row groups in a Parquet footer, which polars does not expose."""

import io
from typing import Any, NamedTuple

from varweigh.io.resource import ByteRange

_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = 1, 2, 3, 7, 8, 9, 10, 12
_INTEGER_TYPES = (4, 5, 6)
"""Type codes of Thrift's compact protocol."""
_PARQUET_INTEGERS, _PARQUET_TEXT = (1, 2), 6


class ColumnChunk(NamedTuple):
    name: str
    """The top-level column. A nested column has several chunks."""
    byte_range: ByteRange
    minimum: int | str | None
    maximum: int | str | None


class RowGroup(NamedTuple):
    first_row: int
    row_count: int
    chunks: list[ColumnChunk]

    def get_chunk(self, name: str) -> ColumnChunk:
        return next(chunk for chunk in self.chunks if chunk.name == name)


def parse_row_groups(footer: bytes) -> list[RowGroup]:
    """Parse a `FileMetaData`. The field numbers are those of parquet.thrift."""
    groups, first_row = [], 0
    for group in _read_struct(io.BytesIO(footer))[4]:
        groups.append(RowGroup(first_row, group[3], [_parse_chunk(item[3]) for item in group[1]]))
        first_row += group[3]
    return groups


def _parse_chunk(metadata: dict[int, Any]) -> ColumnChunk:
    start, statistics = metadata.get(11) or metadata[9], metadata.get(12, {})
    minimum, maximum = (_decode_bound(statistics.get(field), metadata[1]) for field in (6, 5))
    return ColumnChunk(metadata[3][0].decode(), (start, start + metadata[7]), minimum, maximum)


def _decode_bound(value: bytes | None, parquet_type: int) -> int | str | None:
    if value is not None and parquet_type in _PARQUET_INTEGERS:
        return int.from_bytes(value, "little", signed=True)
    return value.decode(errors="replace") if value and parquet_type == _PARQUET_TEXT else None


def _read_struct(stream: io.BytesIO) -> dict[int, Any]:
    fields, number = {}, 0
    while header := stream.read(1)[0]:
        number = number + (header >> 4) if header >> 4 else _read_value(stream, _INTEGER_TYPES[0])
        kind = header & 15
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _read_value(stream, kind)
    return fields


def _read_value(stream: io.BytesIO, kind: int) -> Any:
    if kind in _INTEGER_TYPES:
        value = _read_varint(stream)
        return (value >> 1) ^ -(value & 1)
    if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        return stream.read(8 if kind == _DOUBLE else 1)
    if kind == _BINARY:
        return stream.read(_read_varint(stream))
    if kind in (_LIST, _SET):
        header = stream.read(1)[0]
        count = _read_varint(stream) if header >> 4 == 15 else header >> 4
        return [_read_value(stream, header & 15) for _ in range(count)]
    if kind == _STRUCT:
        return _read_struct(stream)
    raise ValueError(f"its footer has the unknown field type {kind}")


def _read_varint(stream: io.BytesIO) -> int:
    value = shift = 0
    while True:
        byte = stream.read(1)[0]
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            return value
