"""Parse the inputs, and derive the assembly, the sources and the consent policy from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from varweigh.errors import ConfigError, InputError
from varweigh.formats.inputs import read_inputs
from varweigh.formats.inputs.row_validation import ReadOptions
from varweigh.genomics.inheritance import Person
from varweigh.mediator.configuration.source_set import SourceSet
from varweigh.mediator.resolution.rows import SIGNIFICANCE, concat_input_rows
from varweigh.mediator.retrieval.consent import ConsentPolicy
from varweigh.mediator.study.family.loading import InputCalls, collect_calls, flag_non_carriers
from varweigh.mediator.study.family.selection import list_required_samples
from varweigh.schema.entities import Assembly
from varweigh.schema.inputs import ParsedInput
from varweigh.schema.results import RankingOptions

Input = str | Path | pl.DataFrame | ParsedInput
Inputs = Input | Iterable[Input]

# Above this size, rows over the clumping p-value thresholds are only counted, to bound memory.
_LARGE_FILE_BYTES = 20_000_000


def to_input_list(inputs: Inputs) -> list[Input]:
    is_single_input = isinstance(inputs, Input) or hasattr(inputs, "columns")
    return [inputs] if is_single_input else list(inputs)  # type: ignore[arg-type, list-item]


def parse_inputs(
    inputs: Sequence[Input],
    options: RankingOptions,
    *,
    large_file_bytes: int | None = None,
    **read_options: Any,
) -> list[ParsedInput]:
    """Parse the items of `inputs` that are not parsed yet, passing `read_options` to the reader.

    Of a file over `large_file_bytes`, clumping retains only the rows that it can use.
    """
    if not inputs:
        raise InputError("No inputs: pass variants, a region, a gene or a file, or try --example.")
    parsed_inputs = [item for item in inputs if isinstance(item, ParsedInput)]
    if not (unparsed_inputs := [item for item in inputs if not isinstance(item, ParsedInput)]):
        return parsed_inputs
    read_options["samples"] = list_required_samples(
        options.ped_text, options.proband, options.subject
    )
    # SuSiE needs a second pass, which only a file allows.
    quantifier = all if options.finemap == "susie" else any
    is_large = read_options.get("allow_files", True) and quantifier(
        _is_larger_file(item, large_file_bytes or _LARGE_FILE_BYTES) for item in unparsed_inputs
    )
    if not (options.clump and is_large):
        return [*parsed_inputs, *read_inputs(unparsed_inputs, **read_options)]
    max_p = max(options.clump_p1, options.clump_p2)
    prefiltered = read_inputs(unparsed_inputs, max_p=max_p, **read_options)
    if options.finemap == "susie":
        windows = _build_lead_windows([*parsed_inputs, *prefiltered], options)
        prefiltered = [restore_rows(parsed, windows, read_options) for parsed in prefiltered]
    return [*parsed_inputs, *prefiltered]


def _build_lead_windows(
    parsed_inputs: Sequence[ParsedInput], options: RankingOptions
) -> pl.DataFrame | None:
    """Return `chrom start end` of every possible clump, or None if a lead has no position."""
    leads = concat_input_rows(parsed_inputs).filter(
        ReadOptions(max_p=options.clump_p1).is_significant(SIGNIFICANCE)
    )
    if leads["pos"].has_nulls():
        return None
    pos, radius = pl.col("pos"), options.clump_kb * 1000
    return leads.select("chrom", start=(pos - radius).clip(1), end=pos + radius)


def restore_rows(
    parsed: ParsedInput, regions: pl.DataFrame | None, read_options: Mapping[str, Any]
) -> ParsedInput:
    """Read again the rows in `regions` that `max_p` discarded. None restores every row."""
    if not (parsed.above_max_p_count and parsed.path):
        return parsed
    (regional,) = read_inputs([parsed.path], regions=regions, **read_options)
    if regions is None:
        return regional
    outside = parsed.rows.join(regional.rows, on="line", how="anti")
    rows = pl.concat([outside, regional.rows]).sort("line", maintain_order=True)
    discarded_count = parsed.above_max_p_count + parsed.rows.height - rows.height
    return replace(parsed, rows=rows, above_max_p_count=discarded_count)


def _is_larger_file(item: object, byte_count: int) -> bool:
    try:
        return isinstance(item, str | Path) and Path(item).stat().st_size > byte_count
    except OSError, ValueError:
        return False


@dataclass(frozen=True)
class LoadedInputs:
    parsed_inputs: list[ParsedInput]
    source_set: SourceSet
    input_assembly: Assembly | None
    """The assembly that the user specified for the inputs."""
    consent_policy: ConsentPolicy
    notices: list[str]
    people: Sequence[Person] = ()
    """The sequenced family members, proband first."""

    def build_rows(self) -> pl.DataFrame:
        """Concatenate the input rows, filling a null `assembly` with `input_assembly`."""
        rows = concat_input_rows(self.parsed_inputs)
        rows = flag_non_carriers(rows, collect_calls(self.people, self.parsed_inputs))
        return (
            rows.with_columns(pl.col("assembly").fill_null(self.input_assembly))
            if self.input_assembly
            else rows
        )

    def release_rows(self) -> InputCalls:
        """Drop the rows and calls of `parsed_inputs` to free their memory, and return the calls."""
        input_calls = collect_calls(self.people, self.parsed_inputs)
        self.parsed_inputs[:] = [
            replace(parsed, rows=parsed.rows.clear(), calls={}) for parsed in self.parsed_inputs
        ]
        return input_calls

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(parsed_input.path for parsed_input in self.parsed_inputs if parsed_input.path)

    @property
    def vcf(self) -> Path | None:
        """The path of the input if it is a single VCF file, else None."""
        first, *others = self.parsed_inputs
        return first.path if first.is_vcf and not others else None


def check_genome_assembly(source_set: SourceSet) -> None:
    """Raise `ConfigError` if the assembly of the reference genome is not that of the run."""
    genome = source_set.genome
    if genome and genome.assembly not in (None, source_set.assembly):
        raise ConfigError(
            f"{genome.resource} is {genome.assembly}, but the run is on {source_set.assembly}. "
            f'Set assembly = "{genome.assembly}" in the configuration.'
        )
