"""The original coordinates of lifted inputs. In duplicated sequence, no chain restores them."""

from dataclasses import dataclass, field

import polars as pl

from varweigh.genomics.normalization import MAX_REPEAT_LENGTH
from varweigh.schema.identifiers import reverse_complement

_IS_SNV = (pl.col("ref").str.len_bytes() == 1) & (pl.col("alt").str.len_bytes() == 1)
_ORIGIN_COLUMNS = ("origin_chrom", "origin_pos", "origin_end", "origin_ref", "origin_alt")


def add_origin_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Copy the coordinates of input `rows` to the `origin_*` columns, before liftover."""
    return rows.with_columns(pl.col("chrom", "pos", "end", "ref", "alt").name.prefix("origin_"))


@dataclass
class InputOrigins:
    """Lifted input rows: `chrom pos end ref alt flipped` and the `origin_*` columns."""

    _frames: list[pl.DataFrame] = field(default_factory=list)

    def add(self, rows: pl.DataFrame) -> None:
        rows = rows.select("chrom", "pos", "end", "ref", "alt", "flipped", *_ORIGIN_COLUMNS)
        self._frames.append(
            rows.with_columns(pl.coalesce("end", "pos"), pl.coalesce("origin_end", "origin_pos"))
        )

    def restore_alleles(self, keys: pl.DataFrame, lifted: pl.DataFrame) -> pl.DataFrame:
        """Override the rows of `lifted`, the liftover of allele `keys`, that are inputs."""
        sites = self._match(keys, ["chrom", "pos"])
        indels = self._match(keys, ["chrom", "pos", "ref", "alt"])
        snv_origins = (
            keys.select("ref", "alt")
            .hstack(sites)
            .select(
                "origin_chrom",
                "origin_pos",
                *(
                    pl.when("origin_flipped")
                    .then(reverse_complement(pl.col(name)))
                    .otherwise(name)
                    .alias(f"origin_{name}")
                    for name in ("ref", "alt")
                ),
            )
        )
        is_snv = keys.select(_IS_SNV).to_series()
        origins = [column.zip_with(is_snv, indels[column.name]) for column in snv_origins]
        # An indel that lifts to near its origin keeps the left-aligned form of the run's allele.
        is_near_origin = (
            pl.col("failure").is_null()
            & (pl.col("chrom") == pl.col("origin_chrom"))
            & ((pl.col("pos") - pl.col("origin_pos")).abs() <= MAX_REPEAT_LENGTH)
        )
        names = ("chrom", "pos", "ref", "alt")
        return _override_columns(
            lifted.hstack(origins),
            pl.lit(is_snv) | ~is_near_origin,
            {name: f"origin_{name}" for name in names},
        )

    def restore_regions(self, keys: pl.DataFrame, lifted: pl.DataFrame) -> pl.DataFrame:
        """Override the rows of `lifted`, the liftover of region `keys`, that are inputs."""
        origins = self._match(keys.rename({"start": "pos"}), ["chrom", "pos", "end"])
        columns = {"chrom": "origin_chrom", "start": "origin_pos", "end": "origin_end"}
        return _override_columns(lifted.hstack(origins), pl.lit(True), columns)

    def _match(self, keys: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
        """Return the `origin_*` columns of each row of `keys`, null where it is not an input."""
        origins = pl.concat(self._frames).sort(_ORIGIN_COLUMNS).unique(columns, keep="first")
        matches = keys.select(columns).join(origins, on=columns, how="left", maintain_order="left")
        return matches.select(*_ORIGIN_COLUMNS, origin_flipped="flipped")

    def __bool__(self) -> bool:
        return bool(self._frames)


def _override_columns(
    lifted: pl.DataFrame, condition: pl.Expr, columns: dict[str, str]
) -> pl.DataFrame:
    is_input = condition & pl.col("origin_pos").is_not_null()
    return lifted.with_columns(
        *(
            pl.when(is_input).then(origin).otherwise(name).alias(name)
            for name, origin in columns.items()
        ),
        failure=pl.when(~is_input).then("failure"),
        is_input=is_input,
    )
