"""The inheritance models that each scored allele fits, and its compound heterozygous partners."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from varweigh.genomics import inheritance
from varweigh.genomics.inheritance import NO, POSSIBLE, YES
from varweigh.mediator.study.family.calls import Family
from varweigh.schema.entities import INHERITANCE_MODELS

INHERITANCE_COLUMNS = ("inheritance", "inheritance_possible", "partners")
MAX_PARTNER_CANDIDATES = 25
"""Partners are sought among this many of a gene's best alleles, so that pairing is linear."""
IS_POLYMORPHISM = (
    (pl.col("max_frequency") > 0.1) | ((pl.col("max_frequency") > 0.01) & (pl.col("score") < 0))
).fill_null(False)
"""Such an allele pairs with none. From 1% to 10% the rules decide: HFE C282Y reaches 6%."""
FIT_NAME = pl.col("fit").replace_strict({int(YES): "yes", int(POSSIBLE): "possible"})
_MAX_LISTED_PARTNERS = 5
_IS_PARTNER = pl.int_range(pl.len()).over("gene") < MAX_PARTNER_CANDIDATES
_FLANKING_TERMS = ("upstream_gene_variant", "downstream_gene_variant", "intergenic_variant")


@dataclass(frozen=True, eq=False, repr=False)
class Segregation:
    family: Family
    candidates: pl.DataFrame
    """`variant gene consequence score`: the alleles that may pair as compound heterozygotes."""

    @cached_property
    def pairable_alleles(self) -> pl.DataFrame:
        """The `candidates` whose calls and consequence allow a pair, with their `index`."""
        can_pair = inheritance.fit_compound_candidates(self.family.matrix) != NO
        indexes = self.family.alleles.select("variant").with_row_index().filter(can_pair)
        is_genic = ~pl.col("consequence").is_in(_FLANKING_TERMS).fill_null(False)
        alleles = self.candidates.filter(is_genic, pl.col("gene").is_not_null())
        return alleles.join(indexes, on="variant", maintain_order="left")

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """`variant partner gene fit` of each pair that is not excluded, best partner first."""
        calls = self.family.matrix
        alleles = _sort_by_score(self.pairable_alleles).select("gene", "index")
        partners = alleles.filter(_IS_PARTNER)
        pairs = alleles.join(partners, on="gene", maintain_order="left_right")
        pairs = pairs.filter(pl.col("index") != pl.col("index_right"))
        fits = inheritance.fit_compound_pairs(
            calls, pairs["index"].to_numpy(), pairs["index_right"].to_numpy()
        )
        pairs = pairs.with_columns(fit=pl.Series(fits)).filter(pl.col("fit") != NO)
        pairs = pairs.sort("fit", descending=True, maintain_order=True)
        ids = self.family.alleles["variant"]
        return pairs.select(
            variant=ids.gather(pairs["index"]),
            partner=ids.gather(pairs["index_right"]),
            gene="gene",
            fit="fit",
        )

    @cached_property
    def fits(self) -> pl.DataFrame:
        """`variant`, one column of fits for each model, and `gene partners` of `compound_het`."""
        fits = inheritance.fit_single_allele_models(self.family.matrix)
        best_pairs = self.pairs.filter(pl.col("fit") == pl.col("fit").max().over("variant"))
        compound = best_pairs.group_by("variant").agg(
            pl.first("gene"),
            compound_het=pl.first("fit"),
            partners=pl.col("partner").unique(maintain_order=True).head(_MAX_LISTED_PARTNERS),
        )
        return (
            self.family.alleles.select("variant")
            .hstack(pl.DataFrame(fits))
            .join(compound, on="variant", how="left", maintain_order="left")
            .with_columns(pl.col("compound_het").fill_null(int(NO)))
        )

    def build_columns(self) -> pl.DataFrame:
        """Return `variant` and the `INHERITANCE_COLUMNS` of the ranked table."""

        def list_models(fit: int) -> pl.Expr:
            names = [pl.when(pl.col(m) == fit).then(pl.lit(m)) for m in INHERITANCE_MODELS]
            return pl.concat_list(names).list.drop_nulls()

        # Few combinations of fits occur, so the lists are built once for each.
        code = pl.sum_horizontal(
            pl.col(model).cast(pl.Int32) * (int(YES) + 1) ** index
            for index, model in enumerate(INHERITANCE_MODELS)
        )
        fits = self.fits.with_columns(code=code)
        lists = fits.unique("code").select(
            "code",
            inheritance=list_models(int(YES)),
            inheritance_possible=list_models(int(POSSIBLE)),
        )
        rows = fits.select("variant", "partners", "code")
        return rows.join(lists, on="code", how="left", maintain_order="left").drop("code")

    def build_records(self) -> pl.DataFrame:
        """Return the fields of `Inheritance`, for each allele and model that is not excluded."""
        rows = self.fits.unpivot(
            INHERITANCE_MODELS,
            index=["variant", "gene", "partners"],
            variable_name="model",
            value_name="fit",
        )
        return rows.filter(pl.col("fit") != int(NO)).with_columns(
            pl.when(pl.col("model") == "compound_het").then(pl.col("gene", "partners")).name.keep(),
            fit=FIT_NAME,
        )


def _sort_by_score(alleles: pl.DataFrame) -> pl.DataFrame:
    return alleles.sort(
        "score", "variant", descending=[True, False], nulls_last=True, maintain_order=True
    )


def select_partners(pairable_alleles: pl.DataFrame) -> pl.DataFrame:
    """Return the alleles of each gene with which its other alleles are paired."""
    return _sort_by_score(pairable_alleles).filter(_IS_PARTNER)


def add_family_columns(
    rows: pl.DataFrame, family: Family, segregation: Segregation | None = None
) -> pl.DataFrame:
    """Fill `genotype` in the ranked `rows` and, given `segregation`, the `INHERITANCE_COLUMNS`."""
    is_hemizygous = pl.col("zygosity") == "hemizygous"
    genotype = pl.when(is_hemizygous).then(pl.lit("1")).otherwise("call")
    columns = family.person_genotypes[0].select("variant", genotype=genotype)
    if segregation:
        columns = columns.hstack(segregation.build_columns().drop("variant"))
    values = rows.select("variant").join(columns, on="variant", how="left", maintain_order="left")
    return rows.with_columns(values.drop("variant"))
