"""The `clinvar` source: germline and somatic classifications from ClinVar's VCF release."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import polars as pl

from varweigh.errors import SourceError
from varweigh.io import vcf
from varweigh.schema.provenance import About
from varweigh.wrappers.files.base import FileSourceSettings
from varweigh.wrappers.files.vcf_base import VcfSource, format_iso_date
from varweigh.wrappers.mapping.clinvar_terms import add_classification, extract_trait
from varweigh.wrappers.source import Offer

# For each kind, the INFO keys of the label, the review status, the trait and the votes.
_INFO_KEYS = {
    "germline": ("CLNSIG", "CLNREVSTAT", "CLNDN", "CLNSIGCONF"),
    "oncogenicity": ("ONC", "ONCREVSTAT", "ONCDN", "ONCCONF"),
    "somatic_impact": ("SCI", "SCIREVSTAT", "SCIDN", "SCICONF"),
}


class ClinVarSource(VcfSource[FileSourceSettings]):
    def offers(self) -> Sequence[Offer]:
        return [*self.build_resolution_offers(), *super().offers()]

    def about(self) -> About:
        return About(
            title="ClinVar",
            release=self._release_date,
            licence="Public domain",
            homepage="https://www.ncbi.nlm.nih.gov/clinvar/",
            upstream="clinvar",
        )

    @property
    def entities(self) -> Sequence[str]:
        return ("ClinicalAssertion",)

    def build_records(self, entity: str, rows: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
        kinds = [kind for kind, keys in _INFO_KEYS.items() if keys[0] in self.info_keys]
        if not kinds:
            raise SourceError(f"{self.settings.path} has no CLNSIG field. Use ClinVar's VCF.")
        return {entity: pl.concat(self._build_assertions(rows, kind) for kind in kinds)}

    def _build_assertions(self, rows: pl.DataFrame, kind: str) -> pl.DataFrame:
        label_key, status_key, trait_key, votes_key = _INFO_KEYS[kind]
        item = pl.element()
        genes = (
            vcf.extract_info("GENEINFO").str.split("|").list.eval(item.str.replace(r":\d*$", ""))
        )
        symbols = genes.list.filter(~item.str.contains(r"^LOC\d+$"))
        variation_id = pl.col("id").str.extract(r"^(\d+)$")
        records = rows.filter(vcf.extract_info(label_key).is_not_null()).select(
            "key",
            kind=pl.lit(kind),
            label=_extract_info_text(label_key),
            review_status=_extract_info_text(status_key),
            votes=_extract_info_text(votes_key).str.replace_all(r"\s*[|,]\s*", ", "),
            trait=extract_trait(_extract_info_text(trait_key)),
            gene=pl.coalesce(symbols.list.first(), genes.list.first()),
            accession="VCV" + variation_id.str.zfill(9),
            upstream=pl.lit("clinvar"),
            date=pl.lit(self._release_date, pl.String),
        )
        label = pl.concat_str("label", "votes", separator=": ", ignore_nulls=True)
        records = add_classification(records).with_columns(label=label)
        return records.drop("review_status", "votes")

    @cached_property
    def _release_date(self) -> str | None:
        return format_iso_date(self.search_header("##fileDate=(.*)")) or format_iso_date(
            self.settings.release
        )


def _extract_info_text(key: str) -> pl.Expr:
    return vcf.unescape_value(vcf.extract_info(key)).str.replace_all("_", " ", literal=True)
