"""Parser of input tables: summary statistics, fine-mapping output and variant tables."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from varweigh.formats.inputs.column_detection import ColumnLayout, detect_layout
from varweigh.formats.inputs.layouts import classify_table
from varweigh.formats.inputs.model_selection import ModelSelector
from varweigh.formats.inputs.multiallelic import assign_alts, is_multiallelic
from varweigh.formats.inputs.row_validation import ReadOptions, collect_batches, format_reason
from varweigh.formats.inputs.statistics import STATISTIC_ROLES, is_ratio_column, parse_statistics
from varweigh.formats.inputs.table_rows import TableConventions, build_input_rows
from varweigh.genomics.assembly import require_supported_assembly
from varweigh.io.delimited import CELL_COUNT, LINE, ROW_ERROR, DelimitedFile, normalize_column_name
from varweigh.io.values import mask_missing
from varweigh.schema.inputs import ParsedInput, join_reasons

_PLINK_COLUMNS = {"OBS_CT", "NMISS"}
# Fine-mapping programs number credible sets within each trait and region.
_SET_SCOPE_NAMES = (
    "study studyid trait phenotype pheno phenotypeid moleculartraitid disease tissue region locus"
)
_NO_SET = r"(?i)^(?:-1|0|no|f|false)$"
_BATCH_ROWS = 50_000


def read_table(table: DelimitedFile, options: ReadOptions) -> ParsedInput:
    layout, name = detect_layout(table, options), table.text.name
    _check_effect_scale(table, layout, options)
    roles, conventions = layout.columns, _detect_conventions(table, layout.columns)
    build, evidence = layout.build, layout.build_evidence
    assembly = (
        require_supported_assembly(build, name, evidence) if {"pos", "id"} & roles.keys() else None
    )
    skipped_counts: list[int] = []
    selector = ModelSelector(has_covariate_rows=bool(_PLINK_COLUMNS & set(table.columns)))
    batches = (
        build_input_rows(_add_statistics(cells, table, roles), conventions)
        for cells in _iter_cell_batches(table, roles, options, skipped_counts, selector)
    )
    if not layout.is_directed:
        # Without an effect allele, Z is used only to compute the p-value.
        batches = (rows.with_columns(z=pl.lit(None, pl.Float64)) for rows in batches)
    parsed = collect_batches(name, batches, options, has_p=_has_p(roles))
    rows, tests = selector.select_rows(parsed.rows, is_prefiltered=bool(options.max_p))
    if tests:
        layout.notes.insert(0, f"Only rows whose {roles['test']} is {tests} are used.")
    assembly_notes = [f"It is on {assembly}, going by {evidence}."] if assembly else []
    return replace(
        parsed,
        rows=rows if rows["line"].is_sorted() else rows.sort("line", maintain_order=True),
        assembly=assembly,
        layout=classify_table(table, roles),
        understood=(*_describe_layout(layout, conventions), *assembly_notes, *layout.notes),
        above_max_p_count=parsed.above_max_p_count + sum(skipped_counts),
    )


def _get_sample_cells(
    table: DelimitedFile, roles: Mapping[str, str], role: str
) -> list[str | None]:
    """Return the `role` cell of each sample row, or an empty list if no column has `role`."""
    if role not in roles:
        return []
    index = table.columns.index(roles[role])
    return [row[index] if index < len(row) else None for row in table.sample]


def _check_effect_scale(table: DelimitedFile, layout: ColumnLayout, options: ReadOptions) -> None:
    """Swap the roles `beta` and `odds_ratio` if the values contradict the column's name."""
    roles = layout.columns
    role, other_role = ("beta", "odds_ratio") if "beta" in roles else ("odds_ratio", "beta")
    if role not in roles or other_role in roles:
        return
    sample = {name: _get_sample_cells(table, roles, name) for name in roles}
    cells = pl.DataFrame(sample, dict.fromkeys(roles, pl.String))
    if is_ratio_column(cells, role, table.decimal_comma) == (role == "odds_ratio"):
        return
    evidence = f"The values of {roles[role]} fit {other_role}, not {role}"
    if role in (options.columns or {}):
        layout.notes.append(f"{evidence}. Check --column {role}.")
    else:
        roles[other_role] = roles.pop(role)
        layout.notes.append(f"{evidence}, and are read as that.")


def _has_p(roles: Mapping[str, str]) -> bool:
    has_effect = "beta" in roles or "odds_ratio" in roles
    return bool({"p", "neg_log_p", "z"} & roles.keys()) or (has_effect and "se" in roles)


def _detect_conventions(table: DelimitedFile, roles: Mapping[str, str]) -> TableConventions:
    alleles = {
        cell
        for role in ("effect_allele", "other_allele")
        for cell in _get_sample_cells(table, roles, role)
    }
    has_effects = _has_p(roles) or bool({"beta", "odds_ratio"} & roles.keys())
    has_alleles = "alt" in roles or "effect_allele" in roles or (has_effects and "id" in roles)
    is_bed = re.search(r"(?i)\.bed(\.b?gz)?$", table.text.name) is not None
    return TableConventions(
        has_effects=has_effects,
        has_alt="alt" in roles,
        allows_genes="gene" in roles or not has_effects,
        has_regions="end" in roles and not has_alleles,
        is_zero_based="end" in roles
        and (is_bed or normalize_column_name(roles["pos"]) == "chromstart"),
        is_forward_strand="hmcode" in map(normalize_column_name, table.columns),
        # 1 and 2 alone are PLINK's codes for the minor and major allele, not A and C.
        has_numeric_alleles=bool({"3", "4"} & alleles),
    )


def _describe_layout(layout: ColumnLayout, conventions: TableConventions) -> Iterator[str]:
    roles = layout.columns
    assignments = ", ".join(f"{role}={column}" for role, column in roles.items())
    yield f"Read as a table, with columns {assignments}."
    if conventions.has_effects and layout.is_directed and {"effect_allele", "alt"} & roles.keys():
        yield f"The effect allele is {roles.get('effect_allele') or roles['alt']}."
    elif {"beta", "odds_ratio"} & roles.keys():
        yield "The effect allele is the last allele in each id; without one, beta is left out."
    if "odds_ratio" in roles:
        subject = "A missing beta" if "beta" in roles else "Beta"
        yield f"{subject} is the logarithm of {roles['odds_ratio']}."
    if _has_p(roles) and not {"p", "neg_log_p"} & roles.keys():
        yield f"P-values are computed from {roles.get('z', 'beta and SE')}."
    if conventions.has_numeric_alleles:
        yield "Alleles 1, 2, 3 and 4 are A, C, G and T."
    if conventions.has_regions or conventions.is_zero_based:
        yield f"Positions start at {'0, as in BED' if conventions.is_zero_based else '1'}."


def _iter_cell_batches(
    table: DelimitedFile,
    roles: Mapping[str, str],
    options: ReadOptions,
    skipped_counts: list[int],
    selector: ModelSelector,
) -> Iterator[pl.DataFrame]:
    """Yield role-named cells. Append the counts of rows above `max_p` to `skipped_counts`."""
    columns = {"id" if role == "gene" else role: column for role, column in roles.items()}
    if "PROVISIONAL_REF?" in table.columns:
        columns["provisional"] = "PROVISIONAL_REF?"
    scope_columns = _get_set_scope_columns(table, roles)
    buffered_frames: list[pl.DataFrame] = []
    # A multi-allelic site needs all its rows, whatever their order and p-values.
    multiallelic_frames: list[pl.DataFrame] = []
    for batch in table.iter_batches({*columns.values(), *scope_columns}):
        cells = batch.select(
            LINE, ROW_ERROR, CELL_COUNT, **{r: batch[c] for r, c in columns.items()}
        )
        if "credible_set" in roles:
            cells = cells.with_columns(
                _format_set_names(batch, roles["credible_set"], scope_columns)
            )
        if (is_deferred := is_multiallelic(cells)).any():
            multiallelic_frames.append(cells.filter(is_deferred))
            selector.add_batch(multiallelic_frames[-1], multiallelic_frames[-1])
            cells = cells.filter(~is_deferred)
        buffered_frames.append(_prefilter_by_p(cells, options))
        selector.add_batch(cells, buffered_frames[-1])
        skipped_counts.append(cells.height - buffered_frames[-1].height)
        if sum(frame.height for frame in buffered_frames) >= _BATCH_ROWS:
            yield pl.concat(buffered_frames, rechunk=True)
            buffered_frames = []
    if multiallelic_frames:
        buffered_frames.append(assign_alts(pl.concat(multiallelic_frames), table.decimal_comma))
    if buffered_frames:
        yield pl.concat(buffered_frames, rechunk=True)


def _get_set_scope_columns(table: DelimitedFile, roles: Mapping[str, str]) -> list[str]:
    if "credible_set" not in roles:
        return []
    return [
        column
        for column in table.columns
        if normalize_column_name(column) in _SET_SCOPE_NAMES.split()
        and column not in roles.values()
    ]


def _format_set_names(batch: pl.DataFrame, column: str, scope_columns: list[str]) -> pl.Series:
    """Return each row's credible set, prefixed with its scope. Null for a row in no set."""
    name = mask_missing(pl.col(column)).str.replace(r"^(-?\d+)[.,]0+$", "$1")
    scoped_name = pl.concat_str(*map(pl.col, scope_columns), name, separator=" ", ignore_nulls=True)
    return batch.select(
        credible_set=pl.when(~name.str.contains(_NO_SET)).then(scoped_name)
    ).to_series()


def _prefilter_by_p(cells: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    role = "neg_log_p" if "neg_log_p" in cells else "p"
    if not options.max_p or role not in cells:
        return cells
    value = pl.col(role).cast(pl.Float64, strict=False)
    neg_log_p = value.abs() if role == "neg_log_p" else -value.log10()
    is_above_max_p = (
        neg_log_p.is_not_nan() & ~options.is_significant(neg_log_p) & pl.col(ROW_ERROR).is_null()
    )
    return cells.filter(~is_above_max_p.fill_null(False))


def _add_statistics(
    cells: pl.DataFrame, table: DelimitedFile, roles: Mapping[str, str]
) -> pl.DataFrame:
    statistics = parse_statistics(cells, roles, table.decimal_comma)
    rows = cells.drop(STATISTIC_ROLES, strict=False).hstack(statistics).rename({LINE: "line"})
    is_short = rows[CELL_COUNT] < len(table.columns)
    if table.header_line and _has_p(roles) and is_short.any():
        remark = format_reason(
            f"its line has only {{}} of the {len(table.columns)} cells", pl.col(CELL_COUNT)
        )
        rows = rows.with_columns(
            remark=join_reasons(pl.col("remark"), pl.when(is_short).then(remark))
        )
    return rows
