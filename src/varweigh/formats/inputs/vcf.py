"""Parser of input VCFs: one row per ALT, with statistics for a GWAS-VCF."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from varweigh.errors import InputError, format_suggestion
from varweigh.formats.inputs.notation import CHROM
from varweigh.formats.inputs.row_validation import (
    ReadOptions,
    collect_batches,
)
from varweigh.formats.inputs.vcf_records import COLUMN_LINE, RecordParser
from varweigh.io import assembly_detection, vcf
from varweigh.io.delimited import get_first_rows
from varweigh.io.frame_batches import map_in_threads
from varweigh.io.lines import LineReader
from varweigh.schema.calls import concat_calls
from varweigh.schema.inputs import InputLayout, ParsedInput


def is_vcf(text: LineReader) -> bool:
    """Detect a VCF by its header or, if it has none, by the structure of most of its lines."""
    head, sample = text.head["text"].head(20_000), get_first_rows(text)
    if head.str.contains(f"(?i)^##fileformat=VCF|{COLUMN_LINE}").any():
        return True
    if head.str.contains(r"(?i)^#CHROM\s").any():
        return False
    record = rf"(?i)^{CHROM}\s+\d+\s+(?:\S*[^\sACGTN]\S*)\s+[ACGTN]+\s+[ACGTN*.<\[\]]\S*"
    is_record = sample.str.contains(record + r"(?:\s*$|\s+(?:\.|[-+\d.e]+)(?:\s*$|\s+[^-\d\s]))")
    # The third column is a possibly numeric ID in VCF, and the end position in ANNOVAR input.
    start, end = sample.str.extract_groups(r"^\S+\s+(\d+)\s+(\d+)\s").struct.unnest()
    length = end.cast(pl.Int64, strict=False) - start.cast(pl.Int64, strict=False)
    is_annovar = length.is_between(0, 1000).fill_null(False)
    # If the first line is not a record, it may be a table header.
    return 2 * (is_record & ~is_annovar).sum() > len(sample) and bool(is_record[0])


def read_vcf(
    text: LineReader, options: ReadOptions, path: Path | None = None
) -> tuple[ParsedInput, bool]:
    """Return the parsed input, and whether the file has consequence annotations.

    `path` is the file of `text`, if it can be read again.
    """
    header, blocks = vcf.split_header(text)
    first_block = next(blocks)
    first_records = vcf.parse_records(first_block.head(20), samples=True).collect(
        engine="in-memory"
    )
    formats = set(":".join(first_records["format"].drop_nulls()).split(":"))
    is_gwas = "GT" not in formats and bool({"ES", "LP"} & formats)
    study = _get_study_index(header, text.name, options) if is_gwas else None
    assembly, evidence = assembly_detection.detect_vcf_assembly(header, text.name)
    has_samples = bool(header.samples or first_records["samples"].count())
    samples = () if is_gwas else _list_samples(header, first_records, text.name)
    retained_samples = samples if len(samples) == 1 else options.samples or ()
    if options.regions is not None:  # Calls correspond to rows by index, so no row may be dropped.
        retained_samples = ()
    sample_indexes = {name: i for i, name in enumerate(samples) if name in retained_samples}
    call_frames: dict[str, list[pl.DataFrame]] = {name: [] for name in sample_indexes}
    has_hg19_chrm = assembly_detection.has_hg19_mitochondrion(header)
    parser = RecordParser(study, has_samples, has_hg19_chrm, sample_indexes)
    parsed_blocks = parser.parse_on_workers(path, options) if path else None
    parsed_blocks = parsed_blocks or map_in_threads(
        parser.parse_block, chain([first_block], blocks)
    )
    batches = _iter_rows(parsed_blocks, call_frames.values())
    parse_notes = ["Read as VCF."]
    if study is not None:
        study_suffix = f" for {header.samples[study]}" if header.samples else ""
        parse_notes = [f"Read as GWAS-VCF{study_suffix}. The effect allele is ALT."]
        if len(header.samples) > 1:
            parse_notes.append("It holds other studies too; choose one with --column study=NAME.")
    if assembly:
        parse_notes.append(f"It is on {assembly}, going by {evidence}.")
    has_annotations = first_records["info"].str.contains("(?:^|;)(?:CSQ|ANN|EFF)=").any()
    parsed = replace(
        collect_batches(text.name, batches, options, has_p=is_gwas),
        assembly=assembly,
        layout=InputLayout.STATISTICS if is_gwas else InputLayout.OTHER,
        understood=tuple(parse_notes),
        is_vcf=True,
        samples=samples,
        calls={name: concat_calls(frames) for name, frames in call_frames.items()},
    )
    return parsed, has_annotations or bool({"CSQ", "ANN", "EFF"} & set(header.info))


def _list_samples(header: vcf.Header, records: pl.DataFrame, name: str) -> tuple[str, ...]:
    """Return the sample names. Without a header, they are SAMPLE1, SAMPLE2 and so on."""
    samples = tuple(sample.strip() for sample in header.samples)
    if len(set(samples)) < len(samples):
        duplicate = Counter(samples).most_common(1)[0][0]
        raise InputError(f"{name} has several samples named '{duplicate[:40]}'. Rename one.")
    cells = records["samples"].drop_nulls().head(1).str.strip_chars().str.split("\t").explode()
    return samples or tuple(f"SAMPLE{number}" for number in range(1, cells.count() + 1))


def _get_study_index(header: vcf.Header, name: str, options: ReadOptions) -> int:
    if (study := (options.columns or {}).get("study")) is None:
        return 0
    if study not in header.samples:
        raise InputError(
            f"{name} has no study '{study}'. {format_suggestion(study, header.samples)}"
        )
    return header.samples.index(study)


def _iter_rows(
    blocks: Iterable[list[pl.DataFrame]], call_frames: Collection[list[pl.DataFrame]]
) -> Iterator[pl.DataFrame]:
    """Yield the rows of each parsed block, and append its calls to `call_frames`."""
    for rows, *calls in blocks:
        for frames, frame in zip(call_frames, calls, strict=True):
            frames.append(frame)
        yield rows
