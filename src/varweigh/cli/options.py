"""The options that several commands share, and their conversion to `schema.options` models."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from varweigh.cli.option_groups import OptionGroup
from varweigh.errors import UsageError
lazy from varweigh.mediator.core import Mediator
lazy from varweigh.schema.identifiers import parse_assembly
lazy from varweigh.schema.options import (
    CandidateOptions,
    LocalCandidateOptions,
    LocalScoringOptions,
    MediatorOptions,
    OptionsModel,
)
lazy from varweigh.schema.validation import validate_settings

Inputs = Annotated[
    list[str] | None,
    Argument(
        metavar="INPUT",
        help="rsIDs, chrom:pos:ref:alt, HGVS, SPDI, regions, genes, files, or - for stdin.",
    ),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="Assign a column, as in effect_allele=A2."),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of an Excel input.")]
SavedRun = Annotated[
    Path | None, Option("--from", metavar="RUN", help="Rescore a saved run, querying no source.")
]
TableFormat = Annotated[
    Literal["table", "tsv", "csv", "xlsx", "json"] | None, Option(help="[default: table]")
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="The output file. Its suffix sets the format."),
]
Quiet = Annotated[
    bool, Option("--quiet", "-q", help="Print no progress or notices, only warnings.")
]


@dataclass(frozen=True)
class SourceFlags(OptionGroup):
    example: Annotated[
        bool, Option("--example", help="Use the bundled SCARF2 locus. Needs no network.")
    ] = False
    config: Annotated[
        Path | None,
        Option("--config", metavar="FILE", help="Your sources.  [default: the web services]"),
    ] = None
    assembly: Annotated[
        str | None, Option(metavar="GRCh37|GRCh38", help="The assembly of the input.")
    ] = None
    offline: Annotated[
        bool, Option("--offline", help="Send no requests: use files and cached responses.")
    ] = False
    refresh: Annotated[
        bool, Option("--refresh", help="Query the services again, ignoring the cache.")
    ] = False
    local: Annotated[bool, Option("--local", help="Exclude every web service.")] = False
    without: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="Exclude a source, and its records in other sources."),
    ] = None
    commercial: Annotated[
        bool, Option("--commercial", help="Exclude data whose licence forbids commercial use.")
    ] = False
    consent: Annotated[
        bool,
        Option("--consent", help="Send the variants of a personal VCF or table to web services."),
    ] = False
    personal: Annotated[
        bool, Option("--personal", help="Treat any input as personal, so that it needs --consent.")
    ] = False

    def build_options(self) -> MediatorOptions:
        assembly = parse_assembly(self.assembly) if self.assembly else None
        return _validate_flags(MediatorOptions, asdict(self) | {"assembly": assembly})

    def open_mediator(self, default_config: Mapping[str, Any] | None = None) -> Mediator:
        """Create the mediator, on `default_config` if neither --config nor --example is set."""

        keywords = self.build_options().to_keywords()
        if not self.example:
            keywords.setdefault("config", default_config)
        return Mediator(**keywords)


@dataclass(frozen=True)
class ScoringFlags(OptionGroup):
    method: Annotated[
        Literal["evidence", "logical", "probabilistic", "combined"] | None,
        Option(help="The scoring method.  [default: evidence]", case_sensitive=False),
    ] = None
    formula: Annotated[
        int | None,
        Option(min=1, max=5, metavar="1..5", help="How `combined` joins its scores.  [default: 2]"),
    ] = None
    rules: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE", help="functional, gwas, mendelian or a file.  [default: by input]"
        ),
    ] = None
    gene_rules: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="The rules for each signal's genes.  [default: genes]"),
    ] = None
    engine: Annotated[
        Literal["polars", "durable"] | None, Option(help="The rule engine.  [default: polars]")
    ] = None
    # A list, so that a second --tissue is an error and does not silently replace the first.
    tissue: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Weight evidence by its match to this tissue."),
    ] = None
    species: Annotated[
        str | None, Option(metavar="NAME", help="Weight evidence by its match to this species.")
    ] = None
    condition: Annotated[
        str | None, Option(metavar="NAME", help="Weight evidence by its match to this condition.")
    ] = None
    assay: Annotated[
        str | None, Option(metavar="NAME", help="Weight evidence by its match to this assay.")
    ] = None
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="Custom context synonyms and factors.")
    ] = None
    hard: Annotated[bool, Option("--hard", help="Exclude evidence from other contexts.")] = False
    sort: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Rank by this column.  [default: functional_posterior with signals, else score]",
        ),
    ] = None
    by: Annotated[
        Literal["allele", "gene"] | None,
        Option(case_sensitive=False, help="What each row ranks.  [default: allele]"),
    ] = None
    where: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="Filter the rows, as in 'frequency < 0.01'."),
    ] = None
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Only the best N (of each locus).")
    ] = None

    def build_options(self) -> LocalScoringOptions:
        if self.tissue and len(self.tissue) > 1:
            raise UsageError(
                f"A ranking takes one --tissue, got {', '.join(self.tissue)}. "
                "`varweigh contexts` compares several."
            )
        tissue = self.tissue[0] if self.tissue else None
        return _validate_flags(LocalScoringOptions, asdict(self) | {"tissue": tissue})


@dataclass(frozen=True)
class CandidateFlags(OptionGroup):
    ld: Annotated[
        float | None, Option(metavar="R2", help="Also rank LD proxies with at least this r2.")
    ] = None
    population: Annotated[
        str | None, Option(metavar="NAME", help="The population for LD.  [default: EUR]")
    ] = None
    clump: Annotated[
        bool, Option("--clump", help="Find the loci in summary statistics, and rank within each.")
    ] = False
    finemap: Annotated[
        Literal["abf", "susie"] | None,
        Option(help="Clump, and compute posteriors this way.  [default: abf, unless supplied]"),
    ] = None
    sample_size: Annotated[
        int | None, Option(metavar="N", help="The study's sample size, for --finemap susie.")
    ] = None
    clump_p1: Annotated[
        float | None, Option(metavar="P", help="A lead's maximum p-value.  [default: 5e-8]")
    ] = None
    clump_p2: Annotated[
        float | None, Option(metavar="P", help="A member's maximum p-value.  [default: 0.01]")
    ] = None
    clump_r2: Annotated[
        float | None, Option(metavar="R2", help="A member's minimum r2.  [default: 0.1]")
    ] = None
    clump_kb: Annotated[
        int | None, Option(metavar="KB", help="A member's maximum distance.  [default: 500]")
    ] = None
    ped: Annotated[
        Path | None, Option(metavar="FILE", help="The pedigree of the VCF's samples.")
    ] = None
    proband: Annotated[
        str | None, Option(metavar="SAMPLE", help="The patient.  [default: the affected child]")
    ] = None
    sex: Annotated[
        str | None, Option(metavar="male|female", help="The patient's sex, if --ped lacks it.")
    ] = None
    hpo: Annotated[
        list[str] | None,
        Option(metavar="TERM,TERM", help="The patient's phenotypes, as HPO ids or exact names."),
    ] = None
    phenopacket: Annotated[
        Path | None, Option(metavar="FILE", help="Phenotypes and pedigree, in GA4GH's format.")
    ] = None
    panel: Annotated[
        Path | None, Option(metavar="FILE", help="Rank only the alleles of the listed genes.")
    ] = None
    candidate_rules: Annotated[
        str | None, Option(metavar="FILE", help="Weights for genotypes and phenotypes.")
    ] = None
    keep_filtered: Annotated[
        bool,
        Option("--keep-filtered", help="Also rank alleles that failed FILTER or have no carrier."),
    ] = False

    def build_options(self) -> CandidateOptions:
        return _validate_flags(LocalCandidateOptions, asdict(self))


def _validate_flags[ModelT: OptionsModel](model: type[ModelT], flags: Mapping[str, Any]) -> ModelT:
    """Validate the flags that are set. The others stay unset, so a saved run keeps its values."""

    # Identity comparisons, because 0 == False and `--ld 0` must be rejected.
    values = {
        name: value
        for name, value in flags.items()
        if value is not None and value is not False and value != []
    }
    return validate_settings(model, values, "The option")


def build_ranking_keywords(scoring: ScoringFlags, candidates: CandidateFlags) -> dict[str, Any]:
    """Return the option keywords of `Mediator.rank` and `load`."""
    return scoring.build_options().to_keywords() | candidates.build_options().to_keywords()


def parse_columns(assignments: list[str] | None) -> dict[str, str] | None:
    """Parse the ROLE=NAME values of --column into a mapping from role to column name."""
    if not assignments:
        return None
    for assignment in assignments:
        if "=" not in assignment:
            raise UsageError(
                f"--column {assignment}: expected ROLE=NAME, as in --column effect_allele=A2."
            )
    return dict(assignment.split("=", 1) for assignment in assignments)
