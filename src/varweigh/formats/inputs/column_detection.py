"""Detection of each table column's role from header synonyms and tool-specific dialects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from varweigh.errors import ConfigError, InputError, format_suggestion
from varweigh.formats.inputs.notation import RSID, parse_notation
from varweigh.formats.inputs.row_validation import ReadOptions
from varweigh.genomics.assembly import find_declared_assembly, match_assembly_name
from varweigh.io.delimited import DelimitedFile, normalize_column_name

# Normalised header names. If a table has several names of one role, the first listed is used.
_SYNONYMS = {
    "rsid": "hmrsid rsid rsids rs rsnumber rsnum dbsnp dbsnpid dbsnprsid dbsnprs refsnp refsnpid "
    "snprsid existingvariation",
    "id": "variant variantid snp snpid snps markername markerid marker snpname varid variants id "
    "uploadedvariation leadsnp indexsnp leadvariant cptid uniqid chrposrefalt chrpos chrbp "
    "predictor hgvs hgvsg hgvsc spdi name",
    "chrom": "hmchrom hmchr chrom chr chromosome chrname chrid chromosomename contig seqnames "
    "seqname chrnum chromid",
    "pos": "hmpos pos position bp basepairlocation basepair basepairposition bppos posbp "
    "positionbp chrposition chromposition physpos ps beg chromstart start startposition startpos "
    "begin genpos coordinate",
    "end": "end chromend stop endposition endpos",
    "ref": "ref refallele referenceallele reference",
    "alt": "alt altallele alternateallele alternativeallele alternate alternative tumorseqallele2",
    "effect_allele": "hmeffectallele effectallele ea effallele testedallele testallele codedallele "
    "assessedallele incallele riskallele a1",
    "other_allele": "hmotherallele otherallele noneffectallele nea oa noneffallele noncodedallele "
    "nonriskallele baselineallele decallele omitted ax a2 a0",
    "effect_frequency": "hmeffectallelefrequency effectallelefrequency eaf effectallelefreq "
    "freqeffect effectaf codedaf freqtestedallele riskallelefrequency raf",
    "beta": "hmbeta beta b effect effectsize logor logodds lnor es est estimate slope stdbeta "
    "effectweight frequentistaddbeta1",
    "odds_ratio": "hmoddsratio or oddsratio hazardratio hr",
    "se": "se standarderror stderr sebeta betase logorse selogor stderrlogor stderror slopese "
    "estse frequentistaddse1",
    "ci_lower": "hmcilower cilower lcieffect l95 lci lowerci cilow ci95l ci95lower ci95low lower95 "
    "lower95ci 95cilower l95ci lci95 or95l beta95l orlower orl95 orlci conflow lower lcl",
    "ci_upper": "hmciupper ciupper ucieffect u95 uci upperci cihigh ci95u ci95upper ci95high "
    "upper95 upper95ci 95ciupper u95ci uci95 or95u beta95u orupper oru95 oruci confhigh upper ucl",
    "ci": "95ci ci95 ci confidenceinterval 95confidenceinterval",
    "z": "z zscore zstat zvalue",
    "p": "p pvalue pval pboltlmm pboltlmminf pwald plrt pscore scorepval frequentistaddpvalue "
    "pvalnominal pvaluenominal pvalues pmeta metap gcpvalue plinreg",
    "neg_log_p": "neglog10pvalue neglog10p neglog10pval neglogp mlogp mlog10p minuslog10p "
    "log10p log10pvalue log10pval logp lp pvaluemlog",
    "posterior": "pip posterior posteriorprobability posteriorprob postprob prob pp ppa snpprob "
    "variableprob susiepip",
    "credible_set": "credibleset crediblesetid credset credsetid csid csindex csname cs cs95 "
    "susiecs studylocusid",
    "sample_size": "neff neffective effectiven n samplesize ntotal totaln totalsamplesize obsct "
    "nmiss nsamples nanalyzed",
    "strand": "strand",
    "test": "test model",
    "assembly": "assembly build genomebuild genomeassembly ncbibuild",
    "gene": "gene genes genesymbol symbol genename hgncsymbol hugosymbol geneid ensemblgeneid",
}
SYNONYMS = {role: names.split() for role, names in _SYNONYMS.items()}

# Allele column pairs whose effect allele depends on the tool that wrote the table.
# Each row: the required header names, the effect allele column, the other allele column.
_DIALECTS = (
    ("", "allele1", "allele0"),  # BOLT-LMM, REGENIE, GEMMA
    ("afallele2", "allele2", "allele1"),  # SAIGE
    ("acallele2", "allele2", "allele1"),
    ("markername", "allele1", "allele2"),  # METAL
    ("freq1", "allele1", "allele2"),
    ("direction", "allele1", "allele2"),
    ("frequentistaddpvalue", "alleleb", "allelea"),  # SNPTEST
    ("", "referenceallele", "otherallele"),  # GWAMA
)
_UNORDERED_ALLELE_NAMES = (
    ("allele1", "allele2"),
    ("allelea", "alleleb"),
    ("minorallele", "majorallele"),
)
_GRCH38_LAYOUTS = {
    "nearestgenes mlogp afalt": "FinnGen's layout",
    "csspecificprob lowpurity": "FinnGen's layout",
    "hmcode": "the GWAS Catalog's harmonised layout",
}
_COLUMN_NAMES = {name for names in SYNONYMS.values() for name in names}.union(
    *_UNORDERED_ALLELE_NAMES, ["allele0"]
)
_IDENTIFIER_NAMES = {
    *SYNONYMS["rsid"],
    *SYNONYMS["id"],
    *SYNONYMS["gene"],
    "region",
    "locus",
    "location",
}
_BUILD_TAG = re.compile(r"grch3[678]|hg1[89]|hg38|(?:build|b)3[678]|(?<=[a-z]{2})3[678]$")
_DATA_CELL = re.compile(rf"{RSID}$|(?:chr)?(?:[0-9]+|[XYM]|MT):[0-9]|[0-9]{{3,}}$|chr[0-9]+$")
_LOG_PREFIX = r"(?:neg|m|-)?[-_. ]?log(?:10)?[-_. ]?(?=p)"
_P_NAME = rf"(?:{_LOG_PREFIX})?p(?:[-_. ]?val(?:ue)?)?"
_P_AFFIX = re.compile(rf"(?i)^{_P_NAME}[-_. ]|[-_. ]{_P_NAME}$")


@dataclass
class ColumnLayout:
    columns: dict[str, str] = field(default_factory=dict)
    """Maps each role to its column name as written in the header."""
    is_directed: bool = True
    """False if the effect allele cannot be determined from the header."""
    build: str | None = None
    build_evidence: str = ""
    notes: list[str] = field(default_factory=list)


def count_header_names(cells: Sequence[str], options: ReadOptions) -> int:
    """Count the recognised column names in `cells`. Return 0 if the row is not a header."""
    overrides = {
        normalize_column_name(n) for n in (options.columns or {}).values() if n and not n.isdigit()
    }
    names = {_BUILD_TAG.sub("", normalize_column_name(cell[:60])) for cell in cells if cell} - {""}
    names |= overrides.intersection(map(normalize_column_name, cells)) if overrides else set()
    recognized_names = names & (_COLUMN_NAMES | _IDENTIFIER_NAMES | overrides)
    # Single letters such as b, p and z also occur as data.
    distinctive_names = [name for name in recognized_names if len(name) > 1]
    is_header = recognized_names & (_IDENTIFIER_NAMES | overrides) or (
        distinctive_names and len(recognized_names) > 1
    )
    # A data row may contain a header word, such as 'gene', in a note.
    is_data = len(recognized_names) < 3 and any(_DATA_CELL.match(cell) for cell in cells)
    return len(recognized_names) if is_header and not is_data else 0


def detect_layout(table: DelimitedFile, options: ReadOptions) -> ColumnLayout:
    """Assign roles to the columns of `table`, applying the overrides in `options.columns`."""
    layout = ColumnLayout()
    names = {normalize_column_name(column): column for column in reversed(table.columns)}
    names = _select_build_columns(names, options) | names
    for role, synonyms in SYNONYMS.items():
        if name := next((name for name in synonyms if name in names), None):
            layout.columns[role] = names[name]
    _detect_allele_columns(names, layout)
    _detect_id_column(table, layout)
    _apply_overrides(table, layout, options.columns or {})
    if "effect_frequency" not in (options.columns or {}):
        _detect_frequency_column(names, layout)
    if not {"p", "neg_log_p"} & {*layout.columns, *(options.columns or {})}:
        _detect_p_column(table, layout)
    _detect_effect_columns(names, layout, options.columns or {})
    if "posterior" in layout.columns and "credible_set" not in (options.columns or {}):
        _detect_signal_column(table, names, layout)
    _drop_unused(table, layout)
    _drop_undirected(layout)
    layout.build, layout.build_evidence = _detect_assembly(
        table, names, normalize_column_name(layout.columns.get("pos", ""))
    )
    return layout


def _detect_assembly(
    table: DelimitedFile, names: Mapping[str, str], position_name: str
) -> tuple[str | None, str]:
    """Return the assembly that the header or preamble implies, and the evidence for it."""
    if tag := _BUILD_TAG.search(position_name):
        return match_assembly_name(tag[0]), "its position column's name"
    # Harmonised files may keep the authors' positions beside their own.
    if "hmpos" not in names or position_name == "hmpos":
        for required_names, evidence in _GRCH38_LAYOUTS.items():
            if all(name in names for name in required_names.split()):
                return "GRCh38", evidence
    lines = table.preamble
    if position_name == "hmpos":  # the PGS Catalog's
        lines = [line.replace("HmPOS_", "") for line in lines if "HmPOS_build" in line]
    return find_declared_assembly(lines), "the lines above its header"


def _select_build_columns(names: Mapping[str, str], options: ReadOptions) -> dict[str, str]:
    """Map untagged names (pos) to the tagged columns (pos_b38) of a single assembly."""
    columns_by_build: dict[str | None, dict[str, str]] = {}
    for name, column in names.items():
        if tag := _BUILD_TAG.search(name):
            columns_by_build.setdefault(match_assembly_name(tag[0]), {})[
                _BUILD_TAG.sub("", name)
            ] = column
    preferred_builds = (options.assembly or "GRCh38", "GRCh38", "GRCh37", "NCBI36")
    return next(
        (columns_by_build[build] for build in preferred_builds if build in columns_by_build), {}
    )


def _detect_allele_columns(names: Mapping[str, str], layout: ColumnLayout) -> None:
    columns = layout.columns
    if "effect_allele" in columns:
        if "other_allele" not in columns and "ref" in columns and "alt" not in columns:
            columns["other_allele"] = columns.pop("ref")
        return
    if {"csspecificprob", "allele1", "allele2"} <= names.keys():  # FinnGen's SuSiE
        columns |= {"ref": names["allele1"], "alt": names["allele2"]}
        return
    for required_names, effect, other in _DIALECTS:
        if all(name in names for name in (effect, other, *required_names.split())):
            columns |= {"effect_allele": names[effect], "other_allele": names[other]}
            if columns.get("ref") == names[effect]:
                del columns["ref"]
            return
    for first, second in _UNORDERED_ALLELE_NAMES:
        if first in names and second in names and "alt" not in columns:
            columns |= {"effect_allele": names[first], "other_allele": names[second]}
            layout.is_directed = False
            return


def _detect_id_column(table: DelimitedFile, layout: ColumnLayout) -> None:
    """Use a column whose cells parse as variants as `id`, unless the detected one does."""
    columns = layout.columns
    if {"chrom", "pos"} <= columns.keys():
        return
    rows = table.sample[:20]
    cells = [
        (column, row[index])
        for row in rows
        for index, column in enumerate(table.columns[:200])
        if index < len(row)
    ]
    frame = pl.DataFrame(cells, {"column": pl.String, "input": pl.String}, orient="row")
    # 1,234 and 1-2 parse as positions, but are too ambiguous to identify the column.
    candidates = frame.filter(pl.col("input").str.contains(r"(?i)^rs\d|:|\d[-_][ACGT]"))
    parsed_cells = parse_notation(candidates).filter(pl.col("kind") != "gene")
    counts = dict(parsed_cells["column"].value_counts().iter_rows())
    variant_columns = [column for column in table.columns if 2 * counts.get(column, 0) > len(rows)]
    if (
        variant_columns
        and columns.get("id") not in counts
        and columns.get("rsid") not in variant_columns
    ):
        columns["id"] = variant_columns[0]


def _apply_overrides(
    table: DelimitedFile, layout: ColumnLayout, overrides: Mapping[str, str]
) -> None:
    columns, detected_columns = layout.columns, dict(layout.columns)
    explicit_columns = {}
    for role, name in overrides.items():
        if role not in SYNONYMS and role != "study":
            raise ConfigError(f"'{role}' is not a column role. {format_suggestion(role, SYNONYMS)}")
        columns.pop(role, None)
        if name and role != "study":
            explicit_columns[role] = table.resolve_column(name)
    conflicting_roles = {
        "p": "neg_log_p",
        "neg_log_p": "p",
        "beta": "odds_ratio",
        "odds_ratio": "beta",
    }
    for role, column in detected_columns.items():
        is_reassigned = column in explicit_columns.values() and role not in ("ref", "alt")
        if role in columns and (is_reassigned or conflicting_roles.get(role) in explicit_columns):
            del columns[role]
    # Naming the other allele as the effect allele swaps the two.
    for role, opposite_role in (
        ("effect_allele", "other_allele"),
        ("other_allele", "effect_allele"),
    ):
        if (
            role in explicit_columns
            and explicit_columns[role] == detected_columns.get(opposite_role)
            and opposite_role not in overrides
        ):
            columns |= {opposite_role: detected_columns[role]} if role in detected_columns else {}
    layout.is_directed |= (
        "effect_allele" in explicit_columns or {"ref", "alt"} <= explicit_columns.keys()
    )
    if {"ref", "alt"} <= explicit_columns.keys() and "effect_allele" not in explicit_columns:
        columns.pop("effect_allele", None)
    columns |= explicit_columns


def _detect_frequency_column(names: Mapping[str, str], layout: ColumnLayout) -> None:
    """Detect the effect allele frequency: a name such as A1FREQ, or else an unqualified one."""
    allele = normalize_column_name(layout.columns.get("effect_allele", "alt"))
    tags = {allele, allele.replace("allele", "a"), allele.replace("allele", "")}
    tags |= {allele[1:]} if allele in ("a1", "a2") else set()
    words = ("freq", "frq", "af", "frequency", "allelefreq", *(["aaf"] if allele == "alt" else []))
    allele_specific_names = [
        name for tag in sorted(tags) for word in words for name in (tag + word, word + tag)
    ]
    if name := next((name for name in (*allele_specific_names, *words) if name in names), None):
        layout.columns.setdefault("effect_frequency", names[name])


def _detect_p_column(table: DelimitedFile, layout: ColumnLayout) -> None:
    """Detect a p-value column with a qualified name, such as meta_pval, if it is unique."""
    unrelated = re.compile(r"(?i)het|hwe|hardy|text|(?:^|[-_. ])(?:q|ln)(?:$|[-_. ])")
    candidates = [c for c in table.columns if _P_AFFIX.search(c) and not unrelated.search(c)]
    if len(candidates) == 1:
        layout.columns["neg_log_p" if re.search(_LOG_PREFIX, candidates[0].lower()) else "p"] = (
            candidates[0]
        )
    elif candidates:
        layout.notes.append(
            f"No p-value is read, as it could be any of {', '.join(candidates[:8])}. "
            "Choose one with --column p=NAME or neg_log_p=NAME."
        )


def _detect_effect_columns(
    names: Mapping[str, str], layout: ColumnLayout, overrides: Mapping[str, str]
) -> None:
    """Detect effect columns with the p-value's qualifier: meta_beta for meta_pval."""
    column = layout.columns.get("p") or layout.columns.get("neg_log_p") or ""
    analysis = normalize_column_name(_P_AFFIX.sub("", column))
    if not _P_AFFIX.search(column):
        return
    for role in sorted({"beta", "odds_ratio", "se"} - {*layout.columns, *overrides}):
        candidates = (
            name for word in SYNONYMS[role] for name in (analysis + word, word + analysis)
        )
        if name := next((name for name in candidates if name in names), None):
            layout.columns[role] = names[name]


def _detect_signal_column(
    table: DelimitedFile, names: Mapping[str, str], layout: ColumnLayout
) -> None:
    """Without credible sets, group posteriors by a locus column, unless it identifies each row."""
    for column in filter(None, map(names.get, ("signal", "locus", "locusid", "region"))):
        index = table.columns.index(column)
        cells = [row[index] for row in table.sample if index < len(row)]
        # A region column may also hold classes such as 'intronic', which have no digits.
        is_numbered = all(re.search(r"\d", cell) for cell in cells) or column.lower() != "region"
        if is_numbered and len(set(cells)) < len(cells) and column not in layout.columns.values():
            layout.columns.setdefault("credible_set", column)


def _drop_unused(table: DelimitedFile, layout: ColumnLayout) -> None:
    columns = layout.columns
    if not {"chrom", "pos"} <= columns.keys():
        for role in ("chrom", "pos", "end"):
            columns.pop(role, None)
    if {"rsid", "id", "pos"} & columns.keys():
        if "gene" in columns and _is_gene_name_column(columns):
            del columns["id"]
        else:
            columns.pop("gene", None)
    elif "gene" not in columns:
        raise InputError(
            f"{table.text.name} has no column that names variants: its header, on line "
            f"{table.header_line}, starts {', '.join(c[:40] for c in table.columns[:6])}. Name one "
            "with --column rsid=NAME or id=NAME, or give chrom=NAME and pos=NAME."
        )
    if "alt" in columns or "effect_allele" not in columns:
        columns.pop("strand", None)  # With REF and ALT, strand refers to a transcript.
    has_effect = bool({"beta", "odds_ratio"} & columns.keys())
    has_statistics = has_effect or bool({"z", "p", "neg_log_p"} & columns.keys())
    unused_roles = [] if has_effect else ["ci_lower", "ci_upper", "ci"]
    for role in unused_roles if has_statistics else [*unused_roles, "sample_size"]:
        columns.pop(role, None)
    for column in columns.values():
        table.resolve_column(column)  # Raises InputError for a duplicated header name.


def _drop_undirected(layout: ColumnLayout) -> None:
    columns = layout.columns
    if not layout.is_directed:
        dropped_columns = [
            columns.pop(r) for r in ("beta", "odds_ratio", "effect_frequency") if r in columns
        ]
        if dropped_columns:
            layout.notes.append(
                f"Nothing says whether {columns['effect_allele']} or {columns['other_allele']} is "
                f"the effect allele, so {' and '.join(dropped_columns)} is left out. "
                "Name it with --column effect_allele=NAME."
            )


def _is_gene_name_column(columns: Mapping[str, str]) -> bool:
    return not {"rsid", "pos"} & columns.keys() and normalize_column_name(columns["id"]) == "name"
