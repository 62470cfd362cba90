"""The `annotated-vcf` source: the annotations in the CSQ, ANN, EFF, BCSQ and INFO of a VCF."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import polars as pl

from varweigh.errors import SourceError
from varweigh.genomics.consequences.codons import THREE_LETTER_CODES
from varweigh.io import vcf, vcf_annotations
from varweigh.io.vcf_annotations import INFO_PREFIX
from varweigh.schema.identifiers import RSID_PATTERN, strip_ensembl_version
from varweigh.schema.provenance import About
from varweigh.schema.terms import REGULATORY_KINDS
from varweigh.wrappers.files.base import ALLELE_COLUMNS, FileSourceSettings
from varweigh.wrappers.files.vcf_base import VcfSource, format_iso_date
from varweigh.wrappers.mapping import annotation_frequencies
from varweigh.wrappers.mapping.annotation_fields import AnnotationFields, ClinicalFields
from varweigh.wrappers.mapping.annotation_predictions import build_predictions
from varweigh.wrappers.mapping.clinvar_terms import add_classification, extract_trait, format_label
from varweigh.wrappers.mapping.transcript_fields import map_transcript_fields

# Earlier releases assign an rsID's CLIN_SIG labels to all of its alleles.
_FIRST_ALLELE_SPECIFIC_VEP_RELEASE = 98
# CLINVAR_DETAILS, from the megSAP pipeline, appends the conditions to the label.
_DISEASE_SUFFIX_PATTERN = "(?:%20| )DISEASE=(.*)"
# CANONICAL can be declared and never filled, as when VEP reads an untagged GTF.
_CANONICAL_OPTION_PATTERN = r"##VEP-command-line=(?!.*-(?:gtf|gff)\b).*-(canonical|everything)\b"

RecordFrames = Mapping[str, pl.DataFrame]


class AnnotatedVcfSource(VcfSource[FileSourceSettings]):
    is_complete = False

    def about(self) -> About:
        snpeff = self.search_header(r'##SnpEffVersion="?([\w.]+)')
        tools = (self._vep_version and f"VEP {self._vep_version}", snpeff and f"SnpEff {snpeff}")
        release = ", ".join(filter(None, tools)) or None
        return About(title=f"Annotations in {self.settings.path.name}", release=release)

    @property
    def entities(self) -> Sequence[str]:
        return list(self._record_builders)

    def build_records(self, entity: str, rows: pl.DataFrame) -> RecordFrames:
        records = self._record_builders[entity](rows)
        return {name: frame.unique(maintain_order=True) for name, frame in records.items()}

    def parse_lines(self, lines: pl.Series) -> pl.DataFrame:
        return vcf_annotations.add_vep_representations(super().parse_lines(lines))

    def prepare_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self._annotations.layouts and not self._annotations.evidence_fields:
            raise SourceError(
                f"{self.settings.path} has no supported annotations: no ANN, EFF or BCSQ, no known "
                "INFO field, and no CSQ field whose ##INFO header line lists its format."
            )
        entries = self._parse_entries(rows)
        terms = pl.col("Consequence").str.extract_all(r"[^&+]+")
        kind = self._get_field("Feature_type").str.to_lowercase().fill_null("transcript")
        # For an intergenic allele, SnpEff joins the two flanking genes into one gene name.
        is_genic = ~pl.col("Consequence").str.contains("(?i)intergenic")
        accession = strip_ensembl_version(self._get_field("Gene"))
        return entries.with_columns(
            terms=terms,
            kind=kind,
            gene=pl.when(is_genic).then(pl.coalesce(self._get_field("SYMBOL"), accession)),
            ensembl_id=pl.when(is_genic, accession.str.contains(r"^ENSG\d+$")).then(accession),
            transcript=pl.when(kind == "transcript").then(
                strip_ensembl_version(self._get_field("Feature"))
            ),
        )

    def is_absence_inconclusive(self, entity: str) -> bool:
        return entity in ("Frequency", "Consequence")

    def _parse_entries(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return each allele's entries with its INFO values, or one row if it has only those."""
        layouts = self._annotations.layouts
        info_values = {
            name: self._extract_info_value(name)
            for name in self._annotations.evidence_fields
            if name.startswith(INFO_PREFIX)
        }
        alleles = rows.lazy().select("key", *ALLELE_COLUMNS, "id", "vcf_alt", "alts", **info_values)
        if layouts:
            entries = vcf_annotations.parse_entries(rows, layouts).drop(*ALLELE_COLUMNS, "id")
            # Records that repeat an allele share its entries, and differ only in INFO values.
            alleles = alleles.unique(["key", *info_values], keep="first", maintain_order=True)
            alleles = alleles.join(
                entries.lazy(), on="key", how="left", maintain_order="left_right"
            )
        else:
            alleles = alleles.with_columns(Consequence=pl.lit(None, pl.String))
        is_annotated = pl.any_horizontal(pl.col("Consequence", *info_values).is_not_null())
        return alleles.filter(is_annotated).collect(engine="in-memory")

    def _extract_info_value(self, name: str) -> pl.Expr:
        key, annotations = name.removeprefix(INFO_PREFIX), self._annotations
        value = vcf_annotations.extract_allele_value(
            key, self.header, is_annovar="ANNOVAR_DATE" in self.info_keys
        )
        whole_value = vcf.extract_info(key, number=".")
        if name in annotations.spliceai_fields:
            # A delimited entry names its own allele.
            return pl.when(whole_value.str.contains(r"\|")).then(whole_value).otherwise(value)
        is_clinical = any(name in fields for fields in annotations.clinical_fields)
        return whole_value if is_clinical and not self._is_allele_specific(name) else value

    def _is_allele_specific(self, name: str) -> bool:
        """Return whether the field `name` has a separate value for each ALT of a record."""
        declaration = self.header.info.get(name.removeprefix(INFO_PREFIX), {})
        return (
            not name.startswith(INFO_PREFIX)
            or declaration.get("Number") in ("A", "R")
            or "ANNOVAR_DATE" in self.info_keys
        )

    @cached_property
    def _annotations(self) -> AnnotationFields:
        return AnnotationFields(self.header, self.info_keys)

    @property
    def _fields(self) -> list[str]:
        return self._annotations.entry_fields

    @cached_property
    def _vep_version(self) -> str | None:
        return self.search_header(r'##VEP="?v?(\d[\d.]*)')

    @cached_property
    def _record_builders(self) -> dict[str, Callable[[pl.DataFrame], RecordFrames]]:
        fields, annotations = set(self._fields), self._annotations
        has_scores = annotations.score_methods or annotations.spliceai_fields
        builders = {
            # A file without annotations offers consequences, so that a query reports the fault.
            "Consequence": (fields or not annotations.evidence_fields, self._build_consequences),
            "Variant": ("Existing_variation" in fields, self._build_existing_variants),
            "Prediction": (has_scores, self._build_predictions),
            "Frequency": (annotations.cohorts, self._build_frequencies),
            "ClinicalAssertion": (annotations.clinical_fields, self._build_clinical_assertions),
            # VEP adds the motif fields whenever regulatory annotation is enabled.
            "RegulatoryFeature": ("MOTIF_NAME" in fields, self._build_regulatory_features),
            "MotifChange": ("MOTIF_NAME" in fields, self._build_motif_changes),
            "Citation": ("PUBMED" in fields, self._build_citations),
        }
        return {
            entity: builder
            for entity, (is_present, builder) in builders.items()
            if is_present or self.file.is_unopened
        }

    def _get_field(self, name: str) -> pl.Expr:
        return pl.col(name) if name in self._fields else pl.lit(None, pl.String)

    def _build_consequences(self, rows: pl.DataFrame) -> RecordFrames:
        on_transcript = pl.col("transcript").is_not_null()
        is_canonical = self._get_field("CANONICAL") == "YES"
        has_canonical_field = "CANONICAL" in self._fields
        biotype = pl.when(kind="transcript").then(self._get_field("BIOTYPE"))
        rows = rows.drop_nulls("Consequence").with_columns(biotype=biotype)
        # Only the header is read, so that an allele's status depends on no other record.
        is_flagged = has_canonical_field and bool(self.search_header(_CANONICAL_OPTION_PATTERN))
        transcript_fields = map_transcript_fields(self._get_field, has_canonical_flags=is_flagged)
        consequences = (
            rows.with_columns(**transcript_fields)
            .explode("terms")
            .select(
                *("key", "gene", "transcript", "biotype", *transcript_fields),
                term=vcf_annotations.normalize_term(pl.col("terms")),
                canonical=pl.when(on_transcript, has_canonical_field).then(
                    is_canonical.fill_null(False)
                ),
                protein_change=self._extract_protein_change(),
                distance=self._get_field("DISTANCE").cast(pl.Int64, strict=False),
            )
        )
        is_flanking = pl.col("term").str.ends_with("stream_gene_variant")
        mane = pl.coalesce(self._get_field("MANE_SELECT"), self._get_field("MANE")).str.extract(
            "^(N._.*)"
        )
        transcripts = rows.select("key", "gene", "biotype", id="transcript", mane=mane)
        genes = rows.select("key", "ensembl_id", id="gene")
        return {
            "Consequence": consequences.with_columns(
                distance=pl.when(is_flanking).then("distance")
            ),
            "Transcript": transcripts.drop_nulls("id").unique(
                "id", keep="first", maintain_order=True
            ),
            "Gene": genes.drop_nulls("id").unique(
                ["id", "ensembl_id"], keep="first", maintain_order=True
            ),
        }

    def _extract_protein_change(self) -> pl.Expr:
        """Extract three-letter HGVS from HGVSp, or from Amino_acids and Protein_position."""
        hgvsp = vcf.unescape_value(self._get_field("HGVSp"))
        hgvs = hgvsp.str.extract(r"\bp\.\(?([A-Z][^()]*)").str.replace_all("*", "Ter", literal=True)
        amino_acids = (
            self._get_field("Amino_acids").str.extract_groups(r"^([A-Z*])(?:/([A-Z*]))?$").struct
        )
        position = self._get_field("Protein_position").str.extract(r"^(\d+)(?:/|$)")
        one_letter_change = pl.coalesce(
            hgvsp.str.extract(r"^([A-Z*]\d+[A-Z*])$"),
            amino_acids[0] + position + pl.coalesce(amino_acids[1], amino_acids[0]),
        )
        change = pl.coalesce(hgvs, one_letter_change.str.replace_many(THREE_LETTER_CODES))
        is_synonymous = change.str.contains(r"^\D{3}\d+\D{3}$") & (
            change.str.head(3) == change.str.tail(3)
        )
        return "p." + pl.when(is_synonymous).then(change.str.head(-3) + "=").otherwise(change)

    def _build_existing_variants(self, rows: pl.DataFrame) -> RecordFrames:
        identifiers = pl.concat_str("id", "Existing_variation", separator=" ", ignore_nulls=True)
        variants = rows.select(
            "key", *ALLELE_COLUMNS, rsid=identifiers.str.extract(rf"\b({RSID_PATTERN})\b")
        )
        return {
            "Variant": variants.drop_nulls("rsid").unique("key", keep="first", maintain_order=True)
        }

    def _build_predictions(self, rows: pl.DataFrame) -> RecordFrames:
        return {"Prediction": build_predictions(rows, self._annotations)}

    def _build_frequencies(self, rows: pl.DataFrame) -> RecordFrames:
        annotations = self._annotations
        distinct = rows.select("key", *annotations.cohort_fields).unique(maintain_order=True)
        frequencies = annotation_frequencies.build_frequencies(
            distinct, annotations.cohorts, annotations.maximum_population_field
        )
        absences = annotation_frequencies.build_absences(rows, annotations.cohorts)
        return {"Frequency": pl.concat([frequencies, absences], how="diagonal")}

    def _build_clinical_assertions(self, rows: pl.DataFrame) -> RecordFrames:
        """Build each allele's assertions of each kind from the first field that has any."""
        assertions = pl.concat(
            self._select_assertions(rows, fields).with_columns(priority=priority)
            for priority, fields in enumerate(self._annotations.clinical_fields)
        )
        is_preferred = pl.col("priority") == pl.col("priority").min().over("key", "kind")
        assertions = add_classification(assertions.filter(is_preferred))
        return {"ClinicalAssertion": assertions.drop("review_status", "priority")}

    def _select_assertions(self, rows: pl.DataFrame, fields: ClinicalFields) -> pl.DataFrame:
        def read_text(name: str | None) -> pl.Expr:
            return vcf.unescape_value(pl.col(name)) if name else pl.lit(None, pl.String)

        label, date = read_text(fields.label), None
        if fields.label.upper().endswith("CLIN_SIG"):
            date = format_iso_date(self.search_header(r'##VEP=.*ClinVar="?(\d+)'))
            vep_release = int((self._vep_version or "0").split(".")[0])
            matches_allele = pl.lit(vep_release >= _FIRST_ALLELE_SPECIFIC_VEP_RELEASE)
        else:
            # The files that had numeric codes listed all the assertions of an rsID.
            matches_allele = label.str.contains("[A-Za-z]") & (
                (pl.col("alts") == 1) | self._is_allele_specific(fields.label)
            )
        disease = label.str.extract(_DISEASE_SUFFIX_PATTERN).str.replace_all(",([^_])", "|${1}")
        assertions = rows.drop_nulls(fields.label).select(
            "key",
            kind=pl.lit(fields.kind),
            label=format_label(label.str.replace(_DISEASE_SUFFIX_PATTERN, "")),
            review_status=read_text(fields.review_status),
            trait=extract_trait(pl.coalesce(read_text(fields.trait), disease)),
            upstream=pl.lit("clinvar"),
            date=pl.lit(date, pl.String),
            match=pl.when(matches_allele).then(pl.lit("allele")).otherwise(pl.lit("rsid")),
        )
        return assertions.drop_nulls("label")

    def _build_regulatory_features(self, rows: pl.DataFrame) -> RecordFrames:
        kind = self._get_field("BIOTYPE").str.to_lowercase().replace(REGULATORY_KINDS)
        features = rows.filter(kind="regulatoryfeature").select(
            "key",
            kind=kind.fill_null("regulatory_region"),
            feature=self._get_field("Feature"),
            match=pl.lit("interval"),
        )
        return {"RegulatoryFeature": features}

    def _build_motif_changes(self, rows: pl.DataFrame) -> RecordFrames:
        matrix = pl.col("MOTIF_NAME")
        factors = pl.coalesce(
            self._get_field("TRANSCRIPTION_FACTORS"), matrix.str.extract("^([^:]+)")
        )
        changes = rows.filter(kind="motiffeature").select(
            "key",
            factor=factors.str.split("&"),
            matrix=matrix,
            change=self._get_field("MOTIF_SCORE_CHANGE").cast(pl.Float64, strict=False),
            informative=self._get_field("HIGH_INF_POS") == "Y",
        )
        return {"MotifChange": changes.explode("factor").drop_nulls("factor")}

    def _build_citations(self, rows: pl.DataFrame) -> RecordFrames:
        citations = rows.select("key", pmid=pl.col("PUBMED").str.extract_all(r"\d+")).explode(
            "pmid"
        )
        origins = pl.concat_list("pmid:" + pl.col("pmid"))
        return {
            "Citation": citations.drop_nulls().with_columns(match=pl.lit("rsid"), origins=origins)
        }
