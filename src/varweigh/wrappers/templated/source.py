"""A web source that builds requests from templates, pages, and matches records to keys."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlsplit

import polars as pl

from varweigh.errors import ConfigError, SourceError
from varweigh.schema.entities import GENE_ACCESSIONS, GeneObservation
from varweigh.schema.provenance import About
from varweigh.wrappers.mapping.key_matching import match_by_site, normalize_rows
from varweigh.wrappers.mapping.mapper import FieldMapping, RecordMapper
from varweigh.wrappers.runtime.batch import Params, quote_path_segment
from varweigh.wrappers.runtime.web import (
    Batch,
    Down,
    HttpResponse,
    Rejected,
    RequestOption,
    WebSource,
)
from varweigh.wrappers.source import Environment, Offer, Settings
from varweigh.wrappers.templated.config import HttpSourceConfig
from varweigh.wrappers.templated.response_readers import (
    SEPARATOR,
    JsonReader,
    ResponseReader,
    XmlReader,
)
from varweigh.wrappers.templated.template import fill_json, fill_template, iter_placeholders

Row = dict[str, Any]

_ERROR_LOCATION = "returned a response that"
_KEY_PLACEHOLDER = "{key}"


class TemplatedSource(WebSource[HttpSourceConfig]):
    settings_model: ClassVar[type[Settings]] = HttpSourceConfig

    def __init__(self, name: str, settings: HttpSourceConfig, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        self._mapper = RecordMapper(
            name, _add_default_gene(settings, environment), environment.catalogue
        )
        self._reader: ResponseReader = (
            XmlReader(settings.namespaces) if settings.format == "xml" else JsonReader()
        )
        self._placeholders = settings.request_placeholders | set(
            iter_placeholders(settings.key_template)
        )
        self._resolves_rsids = settings.takes == "rsid" and "Variant" in self._mapper.entities
        self._has_positions = (
            settings.takes != "gene" and {"chrom", "pos"} <= self._mapper.key_fields
        )
        self._key_path = settings.key or self._infer_key_path()
        self._token = self.secret(settings.token.env) if settings.token else None
        self._validate_mapping()
        metadata = settings.model_dump(include={"citation", "homepage", "imports"})
        self.description = About(title=settings.title or name, **metadata)

    def _infer_key_path(self) -> str | None:
        """Return the path of the column that holds the type of key sent, for batched requests."""
        columns_by_template = {
            "{rsid}": "rsid",
            "{gene}": "gene",
            "{chrom}:{pos}:{ref}:{alt}": "variant",
        }
        column = self.settings.columns.get(columns_by_template.get(self.settings.key_template, ""))
        return str(column) if column and (self.settings.batch or 1) > 1 else None

    def _validate_mapping(self) -> None:
        section, settings = f"[sources.{self.name}]", self.settings
        matches_by_position = self._has_positions and not self._resolves_rsids
        if (settings.batch or 1) > 1 and not (self._key_path or matches_by_position):
            raise ConfigError(f"{section} key: set the path of a record's key when batch > 1.")
        if self._resolves_rsids and not {"chrom", "pos", "ref", "alt"} <= self._mapper.key_fields:
            raise ConfigError(f"{section} columns: a Variant needs chrom, pos, ref and alt.")
        for entity in self._mapper.entities:
            subject = self.environment.catalogue.get_subject_field(entity)
            if subject and (subject == "gene") != (settings.takes == "gene"):
                raise ConfigError(f"{section} takes: {entity} requires {subject} keys.")

    def offers(self) -> Sequence[Offer]:
        settings = self.settings
        # Evidence keyed by rsID is requested per allele, so that it can be matched to one.
        takes = (
            "allele" if settings.takes == "rsid" and not self._resolves_rsids else settings.takes
        )
        needs = ("Variant",) if "rsid" in self._placeholders and takes == "allele" else ()
        varies: list[RequestOption] = [
            n for n in ("population", "min_r2") if n in self._placeholders
        ]
        offer = self.offer(
            "lookup",
            takes,
            self._mapper.entities,
            self._fetch,
            batch=settings.batch or 1,
            lists_misses=settings.lists_misses,
            varies=varies,
            needs=("Gene",) if self._placeholders & {*GENE_ACCESSIONS} else needs,
        )
        return [replace(offer, assemblies=(settings.assembly,)) if settings.assembly else offer]

    def get_base_url(self, assembly: object) -> str:
        return self.settings.base

    def headers(self) -> Mapping[str, str]:
        token = self.settings.token
        if not (token and self._token) or token.param:
            return self.settings.headers
        name, prefix = (token.header, "") if token.header else ("Authorization", "Bearer ")
        return {**self.settings.headers, name: (token.prefix or prefix) + self._token}

    def params(self) -> Mapping[str, str]:
        token = self.settings.token
        return {token.param: self._token} if token and token.param and self._token else {}

    async def _fetch(self, batch: Batch) -> None:
        if (token := self.settings.token) and not (self._token or token.optional):
            raise Down(f"needs a token: set the environment variable {token.env}")
        key_rows = self._format_keys(batch)
        if not key_rows:
            return
        records, error = await self._fetch_records(batch, key_rows)
        if records:
            self._add_records(batch, key_rows, records)
            self._mark_failed_keys(batch, key_rows, records, error)

    def _mark_failed_keys(
        self, batch: Batch, key_rows: list[Row], records: list[Any], response_error: str | None
    ) -> None:
        """Fail each key that has no evidence if the response, or its own record, has an error."""
        errors_by_key: dict[str | None, str] = {}
        for record in records:
            if error := self._filter_error(self._reader.find_record_error(record)):
                key = self._read_column([record], self._key_path)[0] if self._key_path else None
                errors_by_key[key and key.lower()] = error
        default_error = response_error or errors_by_key.get(None)
        for row in key_rows:
            error = errors_by_key.get(row["request_key"].lower(), default_error)
            if error and not batch.results[row["key"]].records:
                batch.remark(row["key"], "failed", f"{self.get_address()} reported: {error}")

    def _filter_error(self, error: str | None) -> str | None:
        """Return `error`, or None if `nothing_says` identifies it as "no records"."""
        expected_text = self.settings.nothing_says
        return None if error and expected_text and expected_text in error else error

    def _read_page_records(self, page: HttpResponse) -> tuple[list[Any], str | None]:
        """Return the records of `page` and any error beside them. Raise for an error alone."""
        reported_error = self._reader.find_document_error(page.data)
        error = self._filter_error(reported_error)
        try:
            records = self._reader.find_records(page.data, self.settings.records)
        except SourceError:
            if not reported_error:
                raise
            records = []
        if error and not records:
            raise SourceError(f"reported: {error}")
        is_miss = reported_error and not error and not self.settings.records
        return [] if is_miss else records, error

    def _format_keys(self, batch: Batch) -> list[Row]:
        """Return the rows that have every required field, formatted as `request_key`."""
        key_rows, template = [], self.settings.key_template
        for row in batch.rows:
            values = {
                "gene": row["key"],
                "rsid": row["key"] if self._resolves_rsids else None,
                **row,
            }
            if missing_fields := [
                name for name in iter_placeholders(template) if not values.get(name)
            ]:
                batch.remark(row["key"], "not_covered", f"it has no {missing_fields[0]}")
            else:
                key_rows.append(values | {"request_key": fill_template(template, values)})
        return key_rows

    async def _fetch_records(
        self, batch: Batch, key_rows: list[Row]
    ) -> tuple[list[Any], str | None]:
        """Return the records of every page, and the first error reported beside them."""
        settings, records = self.settings, list[Any]()
        keys = list(dict.fromkeys(row["request_key"] for row in key_rows))
        query = {"assembly": batch.assembly, "population": batch.population, "min_r2": batch.min_r2}
        values = key_rows[0] | query | {"key": keys[0], "keys": settings.separator.join(keys)}
        body: dict[str, Any] = {}
        if settings.body is not None:
            body["json"] = fill_json(settings.body, values, keys)
        elif settings.form is not None:
            body["data"] = {
                name: fill_template(str(text), values) for name, text in settings.form.items()
            }
        params = {
            name: fill_template(value, values) if isinstance(value, str) else value
            for name, value in settings.query.items()
        }
        if settings.paging and settings.paging.page:
            params[settings.paging.page] = settings.paging.first
        is_key_in_path = len(keys) == 1 and any(iter_placeholders(settings.path))
        empty_statuses = (
            settings.nothing if settings.nothing is not None else (404,) * is_key_in_path
        )
        previous_body, first_error = None, None

        def read_page(page: HttpResponse, count: int) -> Params | None:
            nonlocal previous_body, first_error
            if page.status in empty_statuses and settings.nothing_says.encode() not in page.body:
                raise page.to_error()
            # A service that ignores the parameter, or stays on its last page, repeats itself.
            if page.status in empty_statuses or page.body == previous_body:
                return None
            page_records, error = self._read_page_records(page)
            previous_body, first_error = page.body, first_error or error
            records.extend(page_records)
            return self._get_next_page_params(page, count, len(records), bool(page_records))

        async for page in batch.pages(
            fill_template(settings.path, values, quote_path_segment),
            following=read_page,
            method="POST" if body else "GET",
            params=params,
            format=settings.format,
            accept=empty_statuses,
            **body,
        ):
            for row in key_rows if page.status in empty_statuses and not records else ():
                batch.remark(row["key"], "nothing_there", f"HTTP {page.status}")
        return records, first_error

    def _get_next_page_params(
        self, page: HttpResponse, page_count: int, record_count: int, has_records: bool
    ) -> Params | None:
        if not (paging := self.settings.paging):
            return None
        if paging.next:
            if not (link := "".join(self._reader.get_document_values(page.data, paging.next)[:1])):
                return None
            # Only a link's query is used, so that no response can send the token elsewhere.
            return {paging.cursor: link} if paging.cursor else dict(parse_qsl(urlsplit(link).query))
        total = self._reader.get_document_values(page.data, paging.total) if paging.total else []
        if not has_records or (total and record_count >= float(total[0])):
            return None
        return (
            {paging.page: paging.first + page_count}
            if paging.page
            else {str(paging.offset): record_count}
        )

    def _add_records(self, batch: Batch, key_rows: list[Row], records: list[Any]) -> None:
        cells = {str(path): self._read_column(records, str(path)) for path in self._mapper.columns}
        empty_paths = [path for path, column in cells.items() if not any(column)]
        if not (
            self._key_path
            or any(self._reader.matches_shape(record, path) for record in records for path in cells)
        ):
            # For example an error with HTTP 200, which must not count as "no records".
            raise SourceError(f"returned a response with none of the fields: {', '.join(cells)}")
        record_keys = (
            self._read_column(records, self._key_path)
            if self._key_path
            else [key_rows[0]["request_key"]]
        )
        response_keys = {text.lower() for text in record_keys if text}
        if not response_keys & {row["request_key"].lower() for row in key_rows}:
            example = f"'{min(response_keys)}'" if response_keys else "nothing"
            raise SourceError(
                f"was sent '{key_rows[0]['request_key']}', "
                f"but `key` finds {example} in the response"
            )
        for row in key_rows:
            if row["request_key"].lower() in response_keys:
                reason = f"its records have nothing at '{empty_paths[0]}'" if empty_paths else None
                batch.remark(row["key"], "nothing_there", reason)
        try:
            rows = self._mapper.parse_rows(
                pl.DataFrame(cells, dict.fromkeys(cells, pl.String)), _ERROR_LOCATION
            )
            keys = (
                pl.Series(record_keys, dtype=pl.String)
                if self._key_path
                else pl.lit(record_keys[0])
            )
            rows = self._match_keys(
                rows.with_columns(request_key=keys),
                pl.DataFrame(key_rows, infer_schema_length=None),
            )
            for entity in self._mapper.entities:
                is_variant_entity = (
                    self.environment.catalogue.get_subject_field(entity) == "variant"
                )
                retained_columns = (
                    ("key", "alt" if self._resolves_rsids else "match")
                    if is_variant_entity
                    else ("key",)
                )
                for record in self._mapper.build_records(
                    entity, rows, _ERROR_LOCATION, retained_columns, False
                ).to_dicts():
                    key = record.pop("key")
                    if record.get("gene") == _KEY_PLACEHOLDER:
                        record["gene"] = key
                    batch.add(entity, key, **record)
                    batch.remark(key, "answered")
        except SourceError as error:
            raise Rejected(str(error)) from None

    def _read_column(self, records: list[Any], path: str) -> list[str | None]:
        return [
            SEPARATOR.join(self._reader.get_record_values(record, path)) or None
            for record in records
        ]

    def _match_keys(self, rows: pl.DataFrame, key_rows: pl.DataFrame) -> pl.DataFrame:
        """Add `key` to `rows`. A response may cover a whole site, so alleles are compared too."""
        request_key = pl.col("request_key").str.to_lowercase()
        if self.settings.takes == "gene" or self._resolves_rsids:
            keys = key_rows.select(request_key, "key")
            return rows.with_columns(request_key).join(
                keys, on="request_key", maintain_order="left_right"
            )
        if self._has_positions:
            return match_by_site(key_rows, normalize_rows(rows, self.environment.genome))
        rows = normalize_rows(
            rows.drop("chrom", "pos", strict=False).with_columns(rsid=request_key), None
        )
        rows = match_by_site(key_rows.with_columns(rsid=request_key), rows)
        match_level = (
            "allele"
            if "alt" in self._placeholders
            else "position"
            if "pos" in self._placeholders
            else "rsid"
        )
        return rows.with_columns(pl.col("match").replace("rsid", match_level))


def _add_default_gene(settings: HttpSourceConfig, environment: Environment) -> HttpSourceConfig:
    """Return `settings` in which gene records with no `gene` column refer to the queried key."""

    def add_gene_constant[MappingT: FieldMapping](mapping: MappingT) -> MappingT:
        model = environment.catalogue.get(mapping.gives)
        if not (model and issubclass(model, GeneObservation)) or "gene" in mapping.columns:
            return mapping
        return mapping.model_copy(
            update={"constants": {"gene": _KEY_PLACEHOLDER} | mapping.constants}
        )

    return add_gene_constant(settings).model_copy(
        update={"also": tuple(map(add_gene_constant, settings.also))}
    )
