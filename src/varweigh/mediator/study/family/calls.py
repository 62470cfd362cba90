"""One family's calls, held beside the graph. They reach no source, request or cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from varweigh.genomics.inheritance import MT, CallMatrix, Person, X, Y, classify_region
from varweigh.io.frame_batches import gather_rows, iter_slices
from varweigh.schema.calls import build_missing_calls, concat_calls, decode_calls, encode_calls
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import parse_allele_id

# The depth, quality and heterozygous balance of Pedersen et al. 2021 (PMID 34267211).
MIN_DEPTH, MIN_QUALITY, MIN_BALANCE, MAX_BALANCE = 10, 20, 0.2, 0.8
# Allows a stray read in a homozygous call at typical exome depth.
MAX_STRAY_FRACTION = 0.05

_CALL, _BALANCE = pl.col("call"), pl.col("allele_balance")
HAS_MISSING, HAS_REF, HAS_ALT = (
    _CALL.cast(pl.String).str.contains(code, literal=True) for code in ".01"
)
_PERSON_SCHEMA = pl.Schema(
    dict.fromkeys(("sample", "father", "mother", "sex", "role"), pl.String)
    | {"affected": pl.Boolean}
)


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """The derived properties take gigabytes for a genome: use `select` or `iter_batches` first."""

    people: Sequence[Person]
    """The members that have calls. The proband is first."""
    alleles: pl.DataFrame
    """`variant region`: the rows of `matrix`."""
    calls: Sequence[pl.DataFrame]
    """For each person, the `encode_calls` frame with a row for each of `alleles`."""

    @classmethod
    def from_variants(
        cls,
        people: Sequence[Person],
        variants: pl.Series,
        calls: Sequence[pl.DataFrame],
        assembly: Assembly,
    ) -> Self:
        alleles = variants.to_frame("variant")
        region = classify_region(pl.col("chrom"), pl.col("pos"), assembly)
        # Parsed once, because `classify_region` reads each field many times.
        sites = (b.select(parse_allele_id(pl.col("variant"))[:2]) for b in iter_slices(alleles))
        regions = pl.concat(batch.select(region=region) for batch in sites)
        return cls(people, alleles.hstack(regions), calls)

    @classmethod
    def from_rows(
        cls, people: Sequence[Person], rows: pl.DataFrame | pl.LazyFrame, assembly: Assembly
    ) -> Self:
        """Build a family from `rows` with `variant`, `sample` and the `CALL_SCHEMA` columns."""
        rows = rows.lazy()
        if "has_failed_filter" not in rows.collect_schema():
            rows = rows.with_columns(has_failed_filter=pl.lit(None, pl.Boolean))
        alleles = rows.select(pl.col("variant").unique(maintain_order=True)).collect()
        calls = []
        for person in people:
            own_rows = rows.filter(sample=person.sample)
            variants = own_rows.select("variant").with_row_index()
            indexes = alleles.lazy().join(variants, "variant", "left", maintain_order="left")
            encoded = concat_calls(
                [build_missing_calls(0), *map(encode_calls, own_rows.collect_batches())]
            )
            calls.append(encoded.select(pl.all().gather(indexes.collect()["index"])))
        return cls.from_variants(people, alleles["variant"], calls, assembly)

    def to_rows(self) -> pl.DataFrame:
        """Return the `rows` argument of `from_rows`."""
        return pl.concat(
            self.alleles.select("variant", sample=pl.lit(person.sample)).hstack(decode_calls(calls))
            for person, calls in zip(self.people, self.calls, strict=True)
        ).drop_nulls("call")

    def gather(self, indexes: pl.Series) -> Self:
        calls = [gather_rows(frame, indexes) for frame in self.calls]
        return replace(self, alleles=gather_rows(self.alleles, indexes), calls=calls)

    def select(self, variants: pl.Series) -> Self:
        """Return the family with only those of its alleles that are among `variants`."""
        hashes, order = self._hash_index
        keys = variants.hash().unique().sort().to_numpy()
        starts, ends = hashes.searchsorted(keys), hashes.searchsorted(keys, "right")
        ranges = pl.int_ranges(pl.Series(starts), pl.Series(ends), eager=True)
        indexes = order.gather(ranges.explode().drop_nulls()).sort()
        # The comparison of ids removes hash collisions.
        matches = gather_rows(self.alleles, indexes)["variant"].is_in(variants.implode())
        return self.gather(indexes.filter(matches))

    @cached_property
    def _hash_index(self) -> tuple[NDArray[np.uint64], pl.Series]:
        """The sorted hashes of the allele ids, and the index in `alleles` of each."""
        hashes = self.alleles["variant"].hash().to_numpy()
        order = hashes.argsort().astype(np.uint32)
        return hashes[order], pl.Series(order)

    def iter_batches(self, condition: pl.Expr | bool = True) -> Iterator[Self]:
        """Yield the family for each batch of the `alleles` that satisfy `condition`."""
        indexes = self.alleles.select("region").with_row_index().filter(condition)
        return (self.gather(batch["index"]) for batch in iter_slices(indexes))

    @cached_property
    def person_genotypes(self) -> list[pl.DataFrame]:
        """For each person, the fields of `Genotype` for each of `alleles`."""
        return list(map(self._build_genotypes, self.people, self.calls, strict=True))

    def _build_genotypes(self, person: Person, calls: pl.DataFrame) -> pl.DataFrame:
        values = vars(person) | {"role": self._get_role(person)}
        constants = (
            pl.lit(values[name], dtype).alias(name) for name, dtype in _PERSON_SCHEMA.items()
        )
        return (
            self.alleles.hstack(decode_calls(calls))
            .lazy()
            .with_columns(_CALL.fill_null("./."), *constants)
            .with_columns(zygosity=_classify_zygosity(), reliable=_is_reliable())
            .collect(engine="in-memory")
        )

    @cached_property
    def genotypes(self) -> pl.DataFrame:
        """The rows of `person_genotypes`, by allele and then by person."""
        rows = pl.concat(frame.with_row_index() for frame in self.person_genotypes)
        return rows.sort("index", maintain_order=True).drop("index")

    @cached_property
    def matrix(self) -> CallMatrix:
        min_copies, max_copies = _compute_copy_bounds()
        columns = {
            "min_copies": min_copies.cast(pl.Int8),
            "max_copies": max_copies.cast(pl.Int8),
            "haplotypes": pl.col("haplotype").fill_null(0).cast(pl.Int8),
            "phase_sets": pl.col("phase_set").rank("dense").cast(pl.Int64).fill_null(-1),
        }
        frames = [
            genotypes.lazy().select(**columns).collect(engine="in-memory")
            for genotypes in self.person_genotypes
        ]
        # Column-major, because the models reduce over people.
        matrices = {
            name: np.stack([frame[name].to_numpy() for frame in frames]).T for name in columns
        }
        return CallMatrix(self.people, self.alleles["region"].to_numpy(), **matrices)

    def _get_role(self, person: Person) -> str:
        proband = self.people[0]
        roles = {proband.father: "father", proband.mother: "mother", proband.sample: "proband"}
        if person.sample in roles:
            return roles[person.sample]
        parents = {person.father, person.mother} - {None}
        if proband.sample in parents:
            return "child"
        return "sibling" if parents & {proband.father, proband.mother} else "relative"


def _is_hemizygous_region() -> pl.Expr:
    region = pl.col("region")
    return (region == Y) | ((region == X) & pl.col("sex").eq_missing("male"))


def _classify_zygosity() -> pl.Expr:
    is_haploid = (_CALL == "1") & (pl.col("region") != MT)
    return (
        pl.when(HAS_MISSING)
        .then(pl.lit("unknown"))
        .when(~HAS_ALT)
        .then(pl.lit("reference"))
        .when(HAS_REF)
        .then(pl.lit("heterozygous"))
        .when(is_haploid | _is_hemizygous_region())
        .then(pl.lit("hemizygous"))
        .otherwise(pl.lit("homozygous"))
    )


def _is_reliable() -> pl.Expr:
    """Test depth, quality, allele balance and FT. A value that the VCF omits fails no test."""
    is_balanced = (
        pl.when(~HAS_ALT)
        .then(_BALANCE <= MAX_STRAY_FRACTION)
        .when(HAS_MISSING | (pl.col("region") == MT))  # Heteroplasmy can have any level.
        .then(True)
        .when(HAS_REF)
        .then(_BALANCE.is_between(MIN_BALANCE, MAX_BALANCE))
        .otherwise(_BALANCE >= 1 - 2 * MAX_STRAY_FRACTION)
    )
    min_depth = pl.when(_is_hemizygous_region()).then(MIN_DEPTH // 2).otherwise(MIN_DEPTH)
    tests = (
        pl.col("depth") >= min_depth,
        pl.col("quality") >= MIN_QUALITY,
        is_balanced,
        ~pl.col("has_failed_filter"),
    )
    return pl.all_horizontal(test.fill_null(True) for test in tests) & (HAS_ALT | HAS_REF)


def _compute_copy_bounds() -> tuple[pl.Expr, pl.Expr]:
    """Return the least and greatest ALT count of a call. An unreliable one may be off by one."""
    is_unreliable = ~pl.col("reliable")
    min_copies = HAS_ALT.cast(pl.Int8) + (HAS_ALT & ~HAS_REF & ~HAS_MISSING) - is_unreliable
    may_carry = HAS_ALT | HAS_MISSING
    has_ref_reads = (_BALANCE <= MAX_BALANCE).fill_null(False)
    max_copies = (
        pl.when(~HAS_REF | (_is_hemizygous_region() & (may_carry | is_unreliable)))
        .then(2)
        .when(may_carry)
        .then(1 + (is_unreliable & HAS_ALT & ~has_ref_reads).cast(pl.Int8))
        .otherwise(is_unreliable.cast(pl.Int8))
    )
    # No model is confirmed by a patient's unreliable call, even a homozygous one.
    is_unconfirmed = is_unreliable & pl.col("affected").fill_null(False)
    return pl.when(is_unconfirmed).then(0).otherwise(min_copies.clip(0)), max_copies
