"""The `genotypes` source: LD, frequencies and selection statistics from a reference panel."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from pydantic import Field

from varweigh.errors import ConfigError, SourceError
from varweigh.genomics.genotype_window import GenotypeFile, find_alleles
from varweigh.genomics.ld import Bits, Floats, count_bits, pack_bits
from varweigh.genomics.normalization import MAX_REPEAT_LENGTH, normalize_alleles
from varweigh.io.assembly_detection import detect_file_assembly
from varweigh.io.delimited import open_table
from varweigh.io.plink import PlinkGenotypes
from varweigh.io.resource import LocalResource
from varweigh.io.vcf_genotypes import VcfGenotypes
from varweigh.schema.entities import Assembly
from varweigh.schema.identifiers import format_allele_id
from varweigh.schema.provenance import About
from varweigh.wrappers.check_report import FileReport
from varweigh.wrappers.files.base import (
    SAMPLE_KEY_COUNT,
    FileSourceSettings,
    exclude_keys,
    get_search_regions,
    mark_not_covered,
)
from varweigh.wrappers.files.genotype_cache import CHUNK_BASES, GenotypeCache
from varweigh.wrappers.selection import CONTINENTAL_POPULATIONS, build_selection_reply
from varweigh.wrappers.source import Environment, FilePath, Offer, Reply, Request, Source

_PANEL_COLUMN_NAMES = ("sample", "iid", "id", "pop", "population", "super_pop", "super_population")
_NOT_IN_PANEL_REASON = "not in the panel"


class GenotypeSettings(FileSourceSettings):
    """`path` is a VCF, or a PLINK .bed file with its .bim and .fam in the same directory."""

    panel: FilePath | None = None
    """A table whose first columns are sample, population and optionally super-population."""
    population: str = "ALL"
    """The population label of all samples, if there is no `panel`."""
    title: str | None = None
    window_kb: int = Field(500, gt=0, le=10_000)
    """The maximum distance from an allele to its proxies, in kilobases."""
    compare: tuple[str, ...] = Field(CONTINENTAL_POPULATIONS, min_length=2)
    """The populations for Fst and PBS."""


class GenotypeSource(Source[GenotypeSettings]):
    settings_model = GenotypeSettings
    reads_vcf = True  # a PLINK file is never remote

    def __init__(self, name: str, settings: GenotypeSettings, environment: Environment) -> None:
        super().__init__(name, settings, environment)
        path, self._title = settings.path, settings.title or settings.path.name
        self._is_plink = path.suffix in (".bed", ".bim", ".fam")
        if self._is_plink and settings.resource.is_remote:
            raise ConfigError(f"Source '{name}': a PLINK file must be local. Download {path}.")
        vcf_file = None if self._is_plink else VcfGenotypes(settings.resource)
        declared_assembly = settings.assembly or (
            vcf_file and detect_file_assembly(vcf_file.file.header)
        )
        self._assembly: Assembly = declared_assembly or environment.assembly
        self._genome = environment.genome if self._assembly == environment.assembly else None
        self._file: GenotypeFile = vcf_file or PlinkGenotypes(
            settings.resource.sibling(f"{path.name.removesuffix(path.suffix)}.bed"),
            self._genome,
            environment.cache,
        )
        self._cache = GenotypeCache(self._file, self._genome)

    def offers(self) -> Sequence[Offer]:
        assemblies = (self._assembly,)
        offers = [
            Offer("ld", "allele", ("Linkage", "Variant"), self._query_linkage, assemblies),
            Offer("frequency", "allele", ("Frequency",), self._query_frequencies, assemblies),
        ]
        if self.settings.panel:
            offers.append(Offer("fst", "allele", ("Selection",), self._query_selection, assemblies))
        return offers

    def about(self) -> About:
        return About(title=self._title)

    def get_address(self) -> str:
        return str(self.settings.path)

    def check(self) -> FileReport:
        row_count = duplicate_count = mismatch_count = 0
        sample_keys: list[str] = []
        for chrom in self._file.list_contigs():
            for start in range(1, 250_000_000, 5 * CHUNK_BASES):
                region = {"chrom": chrom, "start": start, "end": start + 5 * CHUNK_BASES - 1}
                table = self._file.fetch_regions(pl.DataFrame(region)).table
                table = normalize_alleles(table.filter(pl.col("pos") >= start), self._genome)
                ids = table.select(format_allele_id()).to_series()
                row_count, duplicate_count = (
                    row_count + len(ids),
                    duplicate_count + len(ids) - ids.n_unique(),
                )
                mismatch_count += table["genome_ref"].count()
                sample_keys += ids.head(SAMPLE_KEY_COUNT - len(sample_keys)).to_list()
        group_sizes = ", ".join(
            f"{name} {count_bits(bits) / 2:.0f}" for name, bits in self._group_masks.items()
        )
        ref_mismatch_count = mismatch_count if self._genome else None
        return FileReport(
            row_count,
            {},
            duplicate_count,
            ref_mismatch_count,
            (f"Samples: {group_sizes}.",),
            tuple(sample_keys),
        )

    @cached_property
    def _sample_populations(self) -> pl.DataFrame:
        """`sample population group` in the file's sample order; `group` is the super-population."""
        assert self.settings.panel
        with open_table(LocalResource(self.settings.panel), _PANEL_COLUMN_NAMES) as table:
            columns = [table.resolve_column("1"), table.resolve_column("2")]
            optional_columns = table.columns[2:3]
            columns += [name for name in optional_columns if name.lower() not in ("sex", "gender")]
            rows = table.read(columns)
        population, group = (pl.col(columns[index]).str.to_uppercase() for index in (1, -1))
        panel = rows.select(sample=columns[0], population=population, group=group)
        samples = pl.DataFrame({"sample": self._file.samples})
        panel = panel.unique("sample", keep="first")
        assignments = samples.join(panel, on="sample", how="left", maintain_order="left")
        if not assignments["population"].count():
            raise SourceError(
                f"{self.settings.panel} lists none of the samples in {self.settings.path.name}, "
                f"such as {samples.item(0, 0)}. The first column of `panel` must be sample IDs."
            )
        return assignments

    @cached_property
    def _group_masks(self) -> dict[str, Bits]:
        """Haplotype bit masks for all samples and for each super-population."""
        all_samples = pack_bits(np.ones(2 * len(self._file.samples), np.bool_))
        if not self.settings.panel:
            return {self.settings.population.upper(): all_samples}
        names = self._sample_populations["group"].drop_nulls().unique().sort()
        return {"ALL": all_samples} | {name: self._build_sample_mask(name) for name in names}

    def _build_sample_mask(self, name: str) -> Bits:
        panel = self._sample_populations
        is_member = (panel["population"] == name) | (panel["group"] == name)
        return pack_bits(np.repeat(is_member.fill_null(False).to_numpy(), 2))

    def _select_population(self, population: str) -> tuple[str, Bits]:
        name = population.upper()
        label, all_samples = next(iter(self._group_masks.items()))
        # Unlabelled samples also serve the default population, under the label ALL.
        is_default = not self.settings.panel and (label, name) == ("ALL", Request.population)
        if name in ("ALL", label) or is_default:
            return label, all_samples
        if not self.settings.panel:
            raise SourceError(
                f"{self.settings.path.name} has no {name} samples: its `population` is {label}. "
                f"Pass --population {label}, or assign its samples to populations with `panel`."
            )
        if not (samples := self._build_sample_mask(name)).any():
            choices = ", ".join([*self._group_masks, *sorted(self._list_subpopulations())])
            raise SourceError(
                f"{self.settings.path.name} has no {name} samples. Valid --population: {choices}."
            )
        return name, samples

    def _list_subpopulations(self) -> set[str]:
        return set(self._sample_populations["population"].drop_nulls()) - set(self._group_masks)

    def _query_frequencies(self, request: Request) -> Reply:
        records = self._compute_frequencies(request.keys, [request.population])
        return Reply(
            {"Frequency": records},
            mark_not_covered(exclude_keys(request.keys, records)["key"], _NOT_IN_PANEL_REASON),
        )

    def _query_selection(self, request: Request) -> Reply:
        compare = self.settings.compare
        return build_selection_reply(
            request.keys, self._compute_frequencies(request.keys, compare), compare
        )

    def _compute_frequencies(
        self, keys: pl.DataFrame, extra_populations: Sequence[str]
    ) -> pl.DataFrame:
        subpopulations = (
            self._list_subpopulations() & {*map(str.upper, extra_populations)}
            if self.settings.panel
            else ()
        )
        groups = self._group_masks | {
            name: self._build_sample_mask(name) for name in sorted(subpopulations)
        }
        regions = get_search_regions(keys, self.settings.normalized)
        if self._is_plink:  # its rows are searched by position, not by the span of REF
            regions = regions.with_columns(pl.col("start") - MAX_REPEAT_LENGTH)
        table, calls = self._file.fetch_regions(regions, keys["pos"])
        matches = find_alleles(
            keys, normalize_alleles(table, self._genome), allow_swap=self._is_plink
        )
        calls, frames = calls[matches["row"].to_numpy()], []
        for name, samples in groups.items():
            alt_count, total = (
                pl.Series(count_bits(bits & samples)) for bits in (calls.alt, calls.called)
            )
            allele_count = pl.when("swapped").then(total - alt_count).otherwise(alt_count)
            frames.append(
                matches.select(
                    "key",
                    frequency=allele_count / total,
                    population=pl.lit(name),
                    study=pl.lit(self._title),
                    allele_count=allele_count.cast(pl.Int64),
                    allele_number=total.cast(pl.Int64),
                )
            )
        return pl.concat(frames).filter(pl.col("allele_number") > 0)

    def _query_linkage(self, request: Request) -> Reply:
        population, samples = self._select_population(request.population)
        max_distance, keys = self.settings.window_kb * 1000, request.keys.sort("chrom", "pos")
        chunk = (pl.col("pos") - pl.min("pos").over("chrom")) // CHUNK_BASES
        links, remarks = [], []
        for leads in keys.with_columns(chunk=chunk).partition_by("chrom", "chunk"):
            window = self._cache.load_window(leads, max_distance, samples, request.sites)
            matches = find_alleles(leads, window.table, allow_swap=self._is_plink)
            links.append(window.find_proxies(matches, max_distance, request.min_r2))
            if (absent := exclude_keys(leads, matches)).height:
                monomorphic = find_alleles(absent, window.invariant, allow_swap=self._is_plink)
                remarks.append(
                    mark_not_covered(
                        monomorphic["key"], f"does not vary in the panel's {population}"
                    )
                )
                remarks.append(
                    mark_not_covered(exclude_keys(absent, monomorphic)["key"], _NOT_IN_PANEL_REASON)
                )
            request.report_progress(leads.height)
        if not links:
            return Reply()
        pairs = pl.concat(links)
        records = {
            "Linkage": pairs.select(
                *("key", "proxy", "r2", "r", "d_prime"),
                population=pl.lit(population),
                panel=pl.lit(self._title),
            ),
            "Variant": pairs.select("key", "chrom", "pos", "ref", "alt", "rsid"),
        }
        if self._is_plink and not self._genome:
            records["Variant"] = records["Variant"].with_columns(ref_unknown=True)
        return Reply(records, pl.concat(remarks) if remarks else ())

    def fetch_dosages(self, keys: pl.DataFrame, population: str) -> tuple[pl.Series, Floats]:
        """Return the `key` of each polymorphic allele of `keys`, and its ALT dosages by sample.

        `keys` has `key chrom pos ref alt`, on one chromosome.
        """
        if self._assembly != self.environment.assembly:
            raise SourceError(f"{self._title} is on {self._assembly}, and the run is not.")
        window = self._cache.load_window(
            keys.sort("pos"), 0, self._select_population(population)[1]
        )
        matches = find_alleles(keys, window.table, allow_swap=self._is_plink)
        dosages = window.calls[matches["row"].to_numpy()].to_dosages()
        dosages = np.where(matches["swapped"].to_numpy()[:, None], 2 - dosages, dosages)
        # A site at which every sample is heterozygous has two alleles, but no variance.
        varies = np.fmax.reduce(dosages, 1, initial=0) > np.fmin.reduce(dosages, 1, initial=2)
        return matches["key"].filter(varies), dosages[varies]
