"""The tools, which translate between their arguments and the service. Assistants read the
docstrings of the public methods."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from varweigh.errors import ConfigError
from varweigh.formats.inputs.panel import read_panel
from varweigh.io.text import read_small_file
from varweigh.mcp import arguments as args
from varweigh.mcp import replies
from varweigh.mcp.disclosure import RESTRICTION_NOTICE, DisclosureGuard
from varweigh.mcp.file_access import AllowedDirectories
from varweigh.rules import RuleSetError, load_rules
from varweigh.schema.options import OptionsModel
from varweigh.schema.validation import validate_settings
from varweigh.service.jobs import Job
from varweigh.service.models import QueryResponse, RankRequest, ScoringRequest
from varweigh.service.rule_checks import describe_rule_error
from varweigh.service.run_tables import select_rows
from varweigh.service.run_views import build_explain_response
from varweigh.service.service import Service
from varweigh.service.uploads import Upload

_PROGRESS_INTERVAL_SECONDS = 2
# For each path argument: the request field that receives its content, and its reader.
_FILE_READERS: dict[str, tuple[str, Callable[[Path], Any]]] = {
    "ped": ("ped_text", read_small_file),
    "phenopacket": ("phenopacket_text", read_small_file),
    "panel": ("panel_genes", read_panel),
}


@dataclass(frozen=True)
class ToolCall:
    """The context of one tool call."""

    service: Service
    files: AllowedDirectories
    guard: DisclosureGuard
    report_progress: Callable[[float, float | None, str | None], Awaitable[None]]
    notices: list[str] = field(default_factory=list)
    """Text to add to the warnings of the reply, or to the error message."""

    async def rank(self, arguments: args.RankArguments) -> replies.RankReply:
        """Rank variants by their evidence, and return the top alleles, genes and loci.

        To look up variants, give `inputs`. For a GWAS, give summary statistics as `file` and set
        `clump`. For a family, give a VCF as `file`, with `ped` and `hpo` (or `phenopacket`).
        """
        path = arguments.file and self.files.resolve_file(arguments.file)
        is_restricted = self._check_restriction(path)
        job = await asyncio.to_thread(self._start_ranking, arguments, path, is_restricted)
        try:
            return await self._wait_for_run(job, arguments.top)
        finally:
            self.guard.register_input(path, job.has_personal_input)

    async def get_rows(self, arguments: args.RowsArguments) -> replies.RowsReply:
        """Return more rows of a run's alleles, genes or loci, in rank order."""
        run = self.service.store[arguments.run_id]
        rows = select_rows(run.result, arguments.table, arguments.where, arguments.locus)
        tables: dict[str, Any] = {arguments.table: rows}
        return replies.build_rows_reply(run, tables, arguments.top, arguments.offset)

    async def explain(self, arguments: args.ExplainArguments) -> replies.ExplainReply:
        """Explain the rank of a variant or gene in a run: its findings and their source records."""
        result = self.service.store[arguments.run_id].result
        response = await asyncio.to_thread(build_explain_response, result, arguments.name)
        update: dict[str, Any] = {} if arguments.include_records else {"records": [], "lookups": []}
        return replies.ExplainReply(
            explanations=[item.model_copy(update=update) for item in response.explanations],
            genes=response.genes,
            **replies.describe_provenance(result),
        )

    async def query(self, arguments: args.QueryArguments) -> replies.QueryReply:
        """Follow a path through the sources' records, and rank the answers by reliability.

        For example, `rs874100 -> Qtl -> Gene`, or `rs874100 -> *4 -> Gene` for any four steps.
        """
        job = self.service.query(arguments, is_personal=self._check_restriction())
        await self._wait_for_job(job)
        assert isinstance(job.response, QueryResponse)
        failed_sources = replies.list_failed_sources(job.response.sources)
        return replies.QueryReply(**dict(job.response), failed_sources=failed_sources)

    async def check_rules(self, arguments: args.CheckRulesArguments) -> replies.CheckRulesReply:
        """Check a rule set without running it, and return its errors with their line numbers.

        An example, which changes one weight and adds a rule:

        extends functional
        rule missense
          weigh consequence +4
        line rarity best
        rule rare_allele
          when  Frequency f with max_frequency < 0.001
          weigh rarity +1
        """
        if (arguments.rules_text is None) == (arguments.rules_file is None):
            raise ConfigError("Give exactly one of rules_text and rules_file.")
        try:
            text = self._load_rules_file(arguments.rules_file) or arguments.rules_text or ""
        except RuleSetError as error:
            return replies.CheckRulesReply(**dict(describe_rule_error(error)))
        return replies.CheckRulesReply(**dict(self.service.check_rules(text, arguments.run_id)))

    async def apply_rules(self, arguments: args.ApplyRulesArguments) -> replies.RankReply:
        """Score a run's evidence with other rules, context or filters, and return a new run.

        No source is queried. The reply also lists the alleles whose rank changed.
        """
        request = self._build_request(ScoringRequest, arguments)
        job = self.service.rescore(arguments.run_id, request)
        return await self._wait_for_run(job, arguments.top)

    async def search_phenotypes(
        self, arguments: args.PhenotypesArguments
    ) -> replies.PhenotypesReply:
        """Find HPO terms by name, to pass their ids to `rank` as `hpo`."""
        response = await asyncio.to_thread(self.service.search_phenotypes, arguments.text)
        return replies.PhenotypesReply(**dict(response))

    async def list_sources(self, arguments: OptionsModel) -> replies.SourcesReply:
        """List the sources, the rule sets, and the directories whose files may be read."""
        return replies.SourcesReply(
            **dict(self.service.sources),
            directories=[str(directory) for directory in self.files.directories],
            consent=bool(self.service.settings.mediator.get("consent")),
        )

    def _check_restriction(self, path: Path | None = None) -> bool:
        """Return whether the guard restricts this call, and add a notice if that has an effect."""
        is_restricted = self.guard.is_restricted(path)
        if is_restricted and self.service.sources.has_remote_source:
            self.notices.append(RESTRICTION_NOTICE)
        return is_restricted

    def _start_ranking(
        self, arguments: args.RankArguments, path: Path | None, is_personal: bool
    ) -> Job:
        request = self._build_request(RankRequest, arguments)
        with ExitStack() as stack:
            upload = Upload(path.name, stack.enter_context(path.open("rb"))) if path else None
            return self.service.rank(request, upload, is_personal=is_personal)

    def _build_request[T: BaseModel](self, model: type[T], arguments: args.ScoringArguments) -> T:
        """Convert `arguments` to a `model`, replacing each path with its file's content."""
        values = arguments.model_dump(exclude_unset=True, exclude_none=True)
        readers = _FILE_READERS | {"rules_file": ("rules_text", self._load_rules_file)}
        for name, (field_name, read_file) in readers.items():
            if name in values and field_name in values:
                raise ConfigError(f"{name} and {field_name} are mutually exclusive.")
            if name in values:
                values[field_name] = read_file(self.files.resolve_file(values[name]))
        fields = {name: value for name, value in values.items() if name in model.model_fields}
        return validate_settings(model, fields, "The argument")

    def _load_rules_file(self, path: Path | None) -> str | None:
        """Return the rule set at `path` as text that references no other file."""
        if path is None:
            return None
        catalogue, resolve_file = self.service.mediator.catalogue, self.files.resolve_file
        return load_rules(path, catalogue, resolve_file=resolve_file).text

    async def _wait_for_run(self, job: Job, top: int) -> replies.RankReply:
        await self._wait_for_job(job)
        run = self.service.store[job.id]
        return await asyncio.to_thread(replies.build_rank_reply, run, top)

    async def _wait_for_job(self, job: Job) -> None:
        """Wait for `job` and raise its error. Cancel it if the client cancels the call."""
        elapsed_seconds = 0
        try:
            while True:
                await job.wait(_PROGRESS_INTERVAL_SECONDS)
                if job.error:
                    raise job.error
                if job.is_finished:
                    return
                elapsed_seconds += _PROGRESS_INTERVAL_SECONDS
                counts = [f"{s.source} {s.done}/{s.total}" for s in job.get_state().sources]
                await self.report_progress(elapsed_seconds, None, ", ".join(counts) or None)
        finally:
            self.service.jobs.cancel(job)  # No effect on a job that has finished.
