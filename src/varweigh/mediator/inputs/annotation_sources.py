"""Add the annotations of input VCFs to a run's sources, and report those that are not read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from varweigh.io import vcf
from varweigh.io.resource import LocalResource
from varweigh.io.text import open_text
from varweigh.io.vcf_annotations import list_info_keys
from varweigh.mediator.configuration.config import Config
from varweigh.mediator.configuration.installed_data import has_gene_models
from varweigh.mediator.configuration.source_set import INPUT_SOURCE_NAME, SourceSet
from varweigh.mediator.retrieval.consent import ConsentPolicy
from varweigh.schema.inputs import ParsedInput
from varweigh.wrappers.mapping.annotation_fields import AnnotationFields

_KIND = "annotated-vcf"
_SAMPLE_RECORD_COUNT = 200
_MAX_LISTED_FIELDS = 30


def add_input_annotation_sources(
    source_set: SourceSet,
    parsed_inputs: Sequence[ParsedInput],
    consent_policy: ConsentPolicy,
    *,
    uses_default_config: bool,
) -> tuple[SourceSet, list[str]]:
    """Return `source_set` with a source for each annotated input, and notices for the user.

    With the default configuration, the web services are excluded if no request may be sent and
    every input has consequences, from its annotations or from installed gene models.
    """
    config, access = source_set.config, source_set.access
    source_configs: dict[str, dict[str, Any]] = {}
    notices, consequence_input_count = [], 0
    for number, parsed_input in enumerate(parsed_inputs, 1):
        name = INPUT_SOURCE_NAME + (str(number) if len(parsed_inputs) > 1 else "")
        path = parsed_input.spool.path if parsed_input.spool else parsed_input.path
        if not (parsed_input.is_vcf and path) or name in access.without:
            continue
        path = path.resolve()
        fields = _read_annotation_fields(path)
        consequence_input_count += bool(fields.layouts)
        if unread_fields := fields.list_unread_fields():
            notices.append(_format_unread_notice(parsed_input.name, unread_fields))
        if (fields.layouts or fields.evidence_fields) and not _is_configured(path, config):
            while name in config.sources:
                name += "-vcf"
            assembly = parsed_input.assembly or access.assembly
            source_configs[name] = {"kind": _KIND, "path": path, "assembly": assembly}
    # Where keys may be disclosed, an offline run still reads the services' cached responses.
    uses_installed_models = (
        not consent_policy.may_disclose_keys
        and has_gene_models(config)
        and all(map(_has_only_alleles, parsed_inputs))
    )
    is_self_contained = uses_default_config and (
        uses_installed_models or consequence_input_count == len(parsed_inputs)
    )
    if source_configs:
        notices.insert(0, "The input's own annotations are used as a source.")
    elif not is_self_contained:
        return source_set, notices
    may_send = consent_policy.may_disclose_keys and not access.offline
    if is_self_contained and not may_send and not access.local:
        access = access.model_copy(update={"local": True})
        reason = (
            "." if access.offline else ", as the input may be personal data. --consent allows it."
        )
        notices.append(f"No service is asked{reason}")
    return source_set.with_sources(source_configs, access), notices


def _has_only_alleles(parsed_input: ParsedInput) -> bool:
    """Return whether no row needs a service to resolve it."""
    return not any(parsed_input.rows[name].has_nulls() for name in ("pos", "ref", "alt"))


def _read_annotation_fields(path: Path) -> AnnotationFields:
    with open_text(LocalResource(path)) as text:
        header, blocks = vcf.split_header(text)
        records = vcf.parse_records(next(blocks).head(_SAMPLE_RECORD_COUNT))
        info = records.select("info").collect(engine="in-memory").to_series()
    return AnnotationFields(header, list_info_keys(header, info))


def _is_configured(path: Path, config: Config) -> bool:
    """Return whether `config` already reads `path`, whose records must not count twice."""
    return any(
        settings.get("kind") in (_KIND, "clinvar")
        and (config.folder / Path(settings["path"]).expanduser()).resolve() == path
        for settings in config.sources.values()
    )


def _format_unread_notice(input_name: str, fields: Sequence[str]) -> str:
    names = ", ".join(fields[:_MAX_LISTED_FIELDS])
    if len(fields) > _MAX_LISTED_FIELDS:
        names += f" and {len(fields) - _MAX_LISTED_FIELDS:,} more"
    return (
        f"{input_name} has fields that look like evidence and are not read: {names}. "
        'A source of kind = "vcf" can map them.'
    )
