"""The settings of a templated source. docs/plugins.md is the reference."""

import re
from typing import Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, model_validator

from varweigh.errors import format_suggestion
from varweigh.schema.entities import GENE_ACCESSIONS
from varweigh.schema.validation import StrictModel
from varweigh.wrappers.mapping.mapper import MappedSettings
from varweigh.wrappers.runtime.web import Url, WebSettings
from varweigh.wrappers.templated.response_readers import XmlReader
from varweigh.wrappers.templated.template import iter_placeholders

KeyType = Literal["allele", "rsid", "gene"]

KEY_FIELDS: dict[KeyType, tuple[str, ...]] = {
    "allele": ("chrom", "pos", "ref", "alt", "rsid"),
    "rsid": ("rsid",),
    "gene": ("gene", *GENE_ACCESSIONS),
}
OPTION_FIELDS = ("assembly", "population", "min_r2")


class Token(StrictModel):
    env: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The environment variable that holds the token."""
    header: str | None = None
    """Without `header` or `param`, it is sent as 'Authorization: Bearer ...'."""
    prefix: str = ""
    param: str | None = None
    optional: bool = False


class Paging(StrictModel):
    page: str | None = None
    """The parameter that numbers the pages."""
    first: int = 1
    offset: str | None = None
    """The parameter that counts the records already read."""
    next: str | None = None
    """The path of the next page's address or, with `cursor`, of that parameter's value."""
    cursor: str | None = None
    total: str | None = None
    """The path of the record count, which avoids a request for an empty last page."""

    @model_validator(mode="after")
    def _validate_method(self) -> Self:
        if sum(method is not None for method in (self.page, self.offset, self.next)) != 1:
            raise ValueError("set exactly one of `page`, `offset` and `next`")
        return self


class HttpSourceConfig(WebSettings, MappedSettings):
    url: Url
    route: str = ""
    """Added to `url`. Either may hold placeholders."""
    takes: KeyType
    spelling: str = ""
    """The service's key format, such as 'chr{chrom}-{pos}-{ref}-{alt}'."""
    separator: str = ","
    """The separator between the keys of a batch."""
    params: dict[str, str | int | float | bool] = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)
    body: dict[str, Any] | str | None = None
    """Makes the request a POST of JSON."""
    form: dict[str, str | int | float] | None = None
    token: Token | None = None

    format: Literal["json", "xml"] = "json"
    namespaces: dict[str, str] = Field(default_factory=dict)
    records: str = ""
    """The path of the records in a response."""
    key: str | None = None
    """The path of the key within a record."""
    paging: Paging | None = None
    nothing: tuple[int, ...] | None = None
    """HTTP statuses that mean "no records". Defaults to 404 if the key is part of the URL path."""
    nothing_says: str = ""
    """Text that such a response must contain, if the status is also used for errors."""
    lists_misses: bool = False
    """Whether the response lists every key, so that an omitted key has failed."""

    title: str | None = None
    citation: str | None = None
    homepage: str | None = None
    imports: tuple[str, ...] = ()

    @property
    def base(self) -> str:
        """`url` without its query, up to the path segment that holds its first placeholder."""
        address = self.url.partition("?")[0]
        return address.partition("{")[0].rpartition("/")[0] if "{" in address else address

    @property
    def path(self) -> str:
        rest = self.url.partition("?")[0].removeprefix(self.base)
        route = self.route.partition("?")[0]
        return f"{rest.rstrip('/')}/{route.lstrip('/')}" if route else rest

    @property
    def query(self) -> dict[str, Any]:
        query_string = "&".join(text.partition("?")[2] for text in (self.url, self.route))
        return dict(parse_qsl(query_string, keep_blank_values=True)) | self.params

    @property
    def request_placeholders(self) -> set[str]:
        """The placeholders in a request."""
        return set(iter_placeholders([self.path, self.query, self.body, self.form]))

    @property
    def key_template(self) -> str:
        """`spelling`, or else the key fields that the request uses, or else the whole key."""
        key_fields = KEY_FIELDS[self.takes]
        used_fields = (
            []
            if self.request_placeholders & {"key", "keys"}
            else [field for field in key_fields if field in self.request_placeholders]
        )
        fields = used_fields or (key_fields[:4] if self.takes == "allele" else key_fields[:1])
        return self.spelling or ":".join(f"{{{field}}}" for field in fields)

    @model_validator(mode="after")
    def _validate_request(self) -> Self:
        key_fields = KEY_FIELDS[self.takes]
        if "{" in urlsplit(self.url).netloc:
            raise ValueError("the host in `url` cannot hold a placeholder")
        valid_names = (*key_fields, "key", "keys", *OPTION_FIELDS)
        for name in sorted(
            (self.request_placeholders - set(valid_names))
            | set(iter_placeholders(self.spelling)) - set(key_fields)
        ):
            hint = format_suggestion(name, set(valid_names) - {name})
            raise ValueError(f'takes = "{self.takes}" has no placeholder {{{name}}} here. {hint}')
        if self.request_placeholders <= set(OPTION_FIELDS):
            raise ValueError("the request names no key: put {key} or {keys} in `url` or `params`")
        if (self.batch or 1) > 1 and self.request_placeholders - set(OPTION_FIELDS) != {"keys"}:
            raise ValueError("a request for a batch takes {keys} alone; `spelling` formats a key")
        if self.body is not None and self.form is not None:
            raise ValueError("set `body` or `form`, not both")
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w-]+", name) and value.isascii() and value.isprintable()):
                raise ValueError(f"the header '{name}' is not one line of plain text")
        return self

    @model_validator(mode="after")
    def _validate_xpaths(self) -> Self:
        if self.format == "xml":
            path_tables = [self.columns, self.scores, *(mapping.columns for mapping in self.also)]
            paging = [self.paging.next, self.paging.total] if self.paging else []
            for path in (
                self.records,
                self.key,
                *paging,
                *(p for table in path_tables for p in table.values()),
            ):
                XmlReader(self.namespaces).validate_path(str(path or ""))
        return self
