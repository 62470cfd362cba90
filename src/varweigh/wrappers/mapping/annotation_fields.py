"""Recognize the evidence fields of an annotated VCF by name, in CSQ entries and in INFO alike.

An INFO field is named `INFO/KEY`, because a CSQ field may have the same name.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from varweigh.io import vcf, vcf_annotations
from varweigh.io.vcf_annotations import INFO_PREFIX
from varweigh.wrappers.mapping import annotation_frequencies, frequency_fields

# The patterns below match the result of `normalize_field_name`.
PROTEIN_SCORE_PATTERNS = {
    "sift": r"sift(_score)?",
    "polyphen": r"polyphen2?(_hvar)?(_score)?",
    "revel": r"revel(_score)?",
    "alphamissense": r"(alphamissense_)?am_pathogenicity|alpha_?missense(_score|_pathogenicity)?",
    "mpc": r"mpc(_score)?",
    "primateai": r"primateai(_score)?",
    "mcap": r"m_?cap(_score)?",
    "mutationassessor": r"mutationassessor(_score)?",
}
_SCORE_PATTERNS = PROTEIN_SCORE_PATTERNS | {
    "cadd": r"cadd(_?v?\d[\d_]*)?(_snvs?|_indels?)?(_?phred)?(_score|_hg19)?",
    "cadd_raw": r"cadd(_?v?\d[\d_]*)?_raw(_?score|_hg19)?",
    "gerp": r"gerp(_?rs|_gt2)?(_score)?",
    "gerp_neutral": r"gerp_nr",
    "phylop": r"phylop(100way(_vertebrate)?)?",
    "phylop_mammal": r"phylop(20|30|46)way_(mammalian|placental)",
    "phylop_zoonomia": r"phylop(241|447|470)way(_mammalian)?",
    "phylop_primate": r"phylop\d+way_primate",
    "phastcons": r"phastcons(100way(_vertebrate)?)?",
    "phastcons_mammal": r"phastcons\d+way_(mammalian|placental)",
    "phastcons_primate": r"phastcons\d+way_primate",
}
_SPLICEAI_PATTERN = r"(spliceai_(pred_)?)?ds_[ad][gl]|spliceai(_pred)?(_ds|_delta)?(_max)?(_score)?"
_CLINVAR_PREFIX = r"(clinvar[\d_]*)?"
# For each kind, patterns of the label, the review status and the trait.
_CLINICAL_PATTERNS = {
    "germline": (
        rf"{_CLINVAR_PREFIX}(clnsig|clinsig|clinical_significance)"
        r"|clinvar_(sig|significance|classification|details)",
        rf"{_CLINVAR_PREFIX}clnrevstat|clinvar_(review|review_status|revstat)",
        rf"{_CLINVAR_PREFIX}clndn|clinvar_(trait|disease)",
    ),
    "oncogenicity": tuple(_CLINVAR_PREFIX + name for name in ("onc", "oncrevstat", "oncdn")),
    "somatic_impact": tuple(_CLINVAR_PREFIX + name for name in ("sci", "scirevstat", "scidn")),
}
_EVIDENCE_PATTERN = re.compile(
    r"gnomad|exac(?!t)|1000g|topmed|esp6500|clinvar|^clnsig|hgmd|cadd|revel|splice_?ai|pangolin"
    r"|^sift|polyphen|missense|phylop|phastcons|gerp|primateai|mutation(taster|assessor)"
    r"|fathmm|provean|meta(svm|lr|rnn)|bayesdel|clinpred|vest\d|^(eve|esm1b|dann|ada|rf)_|spidex"
    r"|maxentscan|loftool|loeuf|^pli(_|$)|pathogenic|[a-z\d]_m?af$|^(gm|swe\w+|mt)af$|^b?csq$"
    r"|^faf(9[59]|max)|^af_(afr|amr|eas|nfe|sas)$"
)
# Counts, identifiers and ranks, which add nothing to another field of the same tool that is read.
_AUXILIARY_PATTERN = re.compile(
    r"_(rankscore|pred|prediction_term|class|id|ac|an|hom|het|hemi|nhomalt|symbol|dp_[ad][gl])$"
    r"|^clnsig(conf|incl|scv)$|^clinvar$"
)


class ClinicalFields(NamedTuple):
    """The names of the fields that hold one kind of ClinVar classification."""

    kind: str
    label: str
    review_status: str | None
    trait: str | None


def normalize_field_name(name: str) -> str:
    """Convert 'INFO/dbNSFP_GERP___RS' and 'GERP++_RS' alike to 'gerp_rs'."""
    words = re.findall(r"[a-z\d]+", name.removeprefix(INFO_PREFIX).lower())
    return re.sub(r"^dbnsfp[\d_]*_(?=[a-z]|1000g)", "", "_".join(words))


class AnnotationFields:
    """The fields of one VCF, grouped by the evidence that they hold."""

    def __init__(self, header: vcf.Header, info_keys: Sequence[str]) -> None:
        self.layouts = vcf_annotations.detect_layouts(header, info_keys)
        self.entry_fields = list(
            dict.fromkeys(name for layout in self.layouts for name in layout.fields)
        )
        layout_keys = {layout.key for layout in self.layouts}
        self._info_keys = [key for key in info_keys if key not in layout_keys]
        names = [*self.entry_fields, *(INFO_PREFIX + key for key in self._info_keys)]
        self._normalized_names = {name: normalize_field_name(name) for name in names}

    def find_fields(self, pattern: str) -> list[str]:
        """Return the fields whose normalized name matches `pattern`, entry fields first."""
        names = self._normalized_names.items()
        return [name for name, normalized in names if re.fullmatch(pattern, normalized)]

    @cached_property
    def score_methods(self) -> dict[str, str]:
        """The prediction method of each score field other than SpliceAI's."""
        return {
            name: method
            for method, pattern in _SCORE_PATTERNS.items()
            for name in self.find_fields(pattern)
        }

    @cached_property
    def spliceai_fields(self) -> list[str]:
        return self.find_fields(_SPLICEAI_PATTERN)

    @cached_property
    def clinical_fields(self) -> list[ClinicalFields]:
        """The classification fields in order of preference. VEP's own CLIN_SIG is the last."""
        fields = [
            ClinicalFields(
                kind, label, self._find_sibling(label, status), self._find_sibling(label, trait)
            )
            for kind, (label_pattern, status, trait) in _CLINICAL_PATTERNS.items()
            for label in self.find_fields(label_pattern)
        ]
        vep_labels = self.find_fields("(vep_?)?clin_sig")
        return [*fields, *(ClinicalFields("germline", name, None, None) for name in vep_labels)]

    @cached_property
    def cohorts(self) -> list[frequency_fields.CohortFields]:
        """In CSQ, unqualified AF is 1000 Genomes and unqualified gnomAD is the exomes.

        In INFO, unqualified AF describes the file's samples, unless ANNOVAR copied gnomAD's.
        """
        has_annovar_gnomad = {"ANNOVAR_DATE", "AF_popmax"} <= set(self._info_keys)
        info_names = [INFO_PREFIX + key for key in self._info_keys]
        entry_cohorts = annotation_frequencies.detect_cohorts(
            {name: self._normalized_names[name] for name in self.entry_fields},
            frequency_fields.THOUSAND_GENOMES,
        )
        info_cohorts = annotation_frequencies.detect_cohorts(
            {name: self._normalized_names[name] for name in info_names},
            "gnomAD" if has_annovar_gnomad else None,
        )
        vep_cohorts = (
            cohort._replace(study="gnomAD exomes") if cohort.study == "gnomAD" else cohort
            for cohort in entry_cohorts
        )
        return [*vep_cohorts, *info_cohorts]

    @cached_property
    def maximum_population_field(self) -> str | None:
        """The field that names the populations in which VEP's MAX_AF was observed."""
        return next(iter(self.find_fields("max_af_pops")), None)

    @cached_property
    def cohort_fields(self) -> list[str]:
        names = (
            name
            for cohort in self.cohorts
            for name in (cohort.frequency, cohort.allele_count, cohort.allele_number)
        )
        return list(dict.fromkeys(filter(None, (*names, self.maximum_population_field))))

    @cached_property
    def evidence_fields(self) -> list[str]:
        """The score, frequency and classification fields that are read."""
        clinical = (name for fields in self.clinical_fields for name in fields[1:] if name)
        names = (*self.score_methods, *self.spliceai_fields, *self.cohort_fields, *clinical)
        return list(dict.fromkeys(names))

    def list_unread_fields(self) -> list[str]:
        """List the fields whose names suggest evidence, but which yield no records."""
        read_tools = {self._normalized_names[name][:4] for name in self.evidence_fields}
        return [
            name.removeprefix(INFO_PREFIX)
            for name, normalized in self._normalized_names.items()
            if name not in self.evidence_fields
            and _EVIDENCE_PATTERN.search(normalized)
            and not (_AUXILIARY_PATTERN.search(normalized) and normalized[:4] in read_tools)
        ]

    def _find_sibling(self, label: str, pattern: str) -> str | None:
        """Find the field that matches `pattern` in the same container, CSQ or INFO, as `label`."""
        is_info = label.startswith(INFO_PREFIX)
        names = self.find_fields(pattern)
        return next((name for name in names if name.startswith(INFO_PREFIX) == is_info), None)
