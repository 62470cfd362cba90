"""The `genotypes` source: synthetic panels against direct formulas, real ones against PLINK."""

import numpy as np
import polars as pl
import pytest
from support import synthetic_genome
from support.tables import open_toml_source, query_entity

from varweigh.errors import SourceError

LEAD = "22:20791438:C:A"


def create_panel(directory, rows, toml="", format_field="GT"):
    """`rows` maps 'pos ref alt' on contig 1 to genotypes joined by spaces."""
    names = [f"S{n}" for n in range(len(next(iter(rows.values())).split()))]
    lines = [f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {' '.join(names)}"]
    for site, calls in rows.items():
        pos, ref, alt = site.split()
        lines.append(f"chr1 {pos} rs{pos} {ref} {alt} . . . {format_field} {calls}")
    (directory / "a.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    return open_toml_source(directory, f'path = "a.vcf"\n{toml}', "genotypes")


def simulate_haplotypes(seed, sites=12, samples=70):
    """Return alleles by site, sample and haplotype. Each site is a noisy copy of the previous."""
    random = np.random.default_rng(seed)
    changes = random.random((sites, samples, 2)) < random.random((sites, 1, 1)) * 0.4
    return changes.cumsum(axis=0) % 2


def format_genotypes(alleles, separator):
    text = np.where(alleles < 0, ".", alleles.astype(str))
    return {f"{n + 1} A G": " ".join(map(separator.join, site)) for n, site in enumerate(text)}


def query_r_with_first_site(genotypes):
    records = query_entity(genotypes, "Linkage", "1:1:A:G", min_r2=0).records
    return {int(proxy.split(":")[1]) - 1: r for proxy, r in records["proxy", "r"].rows()}


@pytest.mark.parametrize("missing", [0, 0.1])
def test_phased_r_equals_haplotype_correlation(tmp_path, missing):
    alleles = simulate_haplotypes(3)
    alleles[np.random.default_rng(1).random(alleles.shape) < missing] = -1
    flat = np.ma.masked_less(alleles.reshape(len(alleles), -1), 0)
    pairs = {n: np.ma.compress_cols(flat[[0, n]]) for n in range(1, len(flat))}
    expected = {n: np.corrcoef(pair)[0, 1] for n, pair in pairs.items()}
    assert query_r_with_first_site(
        create_panel(tmp_path, format_genotypes(alleles, "|"))
    ) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_unphased_r_maximizes_likelihood(tmp_path, seed):
    alleles = simulate_haplotypes(seed, samples=40)
    dosage = alleles.sum(axis=2)
    for n, r in query_r_with_first_site(
        create_panel(tmp_path, format_genotypes(alleles, "/"))
    ).items():
        a, b = dosage[0].mean() / 2, dosage[n].mean() / 2
        joint_frequency = np.linspace(max(0, a + b - 1), min(a, b), 2001)
        haplotype = {
            (1, 1): joint_frequency,
            (1, 0): a - joint_frequency,
            (0, 1): b - joint_frequency,
            (0, 0): 1 - a - b + joint_frequency,
        }
        probability = np.zeros((3, 3, len(joint_frequency)))
        for (i, j), first_frequency in haplotype.items():
            for (k, m), second_frequency in haplotype.items():
                probability[i + k, j + m] += first_frequency * second_frequency
        likelihood = np.log(probability[dosage[0], dosage[n]].clip(1e-300)).sum(axis=0)
        expected = (joint_frequency[likelihood.argmax()] - a * b) / np.sqrt(
            a * (1 - a) * b * (1 - b)
        )
        assert r == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("separator", "|/")
def test_min_r2_equals_filtering_all_pairs(tmp_path, separator):
    genotypes = create_panel(
        tmp_path, format_genotypes(simulate_haplotypes(5, sites=30), separator)
    )
    keys = [f"1:{pos}:A:G" for pos in range(1, 31)]
    all_pairs = query_entity(genotypes, "Linkage", *keys, min_r2=0).records
    filtered_pairs = query_entity(genotypes, "Linkage", *keys, min_r2=0.4).records
    assert filtered_pairs.height
    assert filtered_pairs.equals(all_pairs.filter(pl.col("r2") >= 0.4))


def test_linkage_distinguishes_no_proxies_from_not_covered(tmp_path):
    rows = {"1 A G": "0|1 0|1", "2 A G": "0|0 1|1", "3 A G": "0|0 0|0", "900000 A G": "0|1 0|1"}
    result = query_entity(
        create_panel(tmp_path, rows), "Linkage", "1:1:A:G", "1:1:A:T", "1:3:A:G", "2:1:A:G"
    )
    assert result.records.is_empty()
    assert result.gaps == {
        "1:1:A:T": "not in the panel",
        "2:1:A:G": "not in the panel",
        "1:3:A:G": "does not vary in the panel's ALL",
    }


def test_frequency_with_format_fields_haploid_and_multiallelic_calls(tmp_path):
    alts = ",".join("A" + "C" * n for n in range(1, 12))
    rows = {"1 A G,T": "0/1:9 2:15 ./.:0 1|2:3", f"2 A {alts}": "11/1:1 0:11 .:. 1/1:1"}
    keys = ("1:1:A:G", "1:1:A:T", "1:2:A:AC", "1:2:A:A" + "C" * 11)
    records = query_entity(
        create_panel(tmp_path, rows, format_field="GT:DP"), "Frequency", *keys
    ).records
    counts = {
        key: (n, total) for key, n, total in records["key", "allele_count", "allele_number"].rows()
    }
    assert counts == dict(zip(keys, [(2, 5), (2, 5), (3, 5), (1, 5)], strict=True))


def test_truncated_record_raises(tmp_path):
    with pytest.raises(SourceError, match=r"at 1:2: .* each of the 2 samples"):
        query_entity(
            create_panel(tmp_path, {"1 A G": "0|1 0|1", "2 A G": "0|1"}), "Frequency", "1:1:A:G"
        )


def test_panel_populations_and_super_populations(tmp_path):
    (tmp_path / "samples.tsv").write_text("S0 CEU EUR\nS1 FIN EUR\nS2 YRI AFR\nS3 YRI AFR\n")
    rows = {"1 A G": "0|1 0|0 1|1 1|0", "2 A G": "0|1 0|0 0|0 0|1"}
    genotypes = create_panel(tmp_path, rows, 'panel = "samples.tsv"\ntitle = "Lab"')
    links = query_entity(genotypes, "Linkage", "1:1:A:G", population="eur").records
    assert links["r2", "population", "panel"].rows() == [(1, "EUR", "Lab")]
    assert query_entity(genotypes, "Linkage", "1:1:A:G", population="YRI").records["r"].item() == -1
    frequencies = query_entity(genotypes, "Frequency", "1:1:A:G", population="CEU").records
    assert dict(frequencies["population", "frequency"].rows()) == (
        {"ALL": 0.5, "AFR": 0.75, "EUR": 0.25, "CEU": 0.5}
    )
    fst = query_entity(genotypes, "Selection", "1:1:A:G").records
    assert fst["populations", "value"].rows() == [("AFR vs EUR", pytest.approx(0.2))]
    with pytest.raises(SourceError, match=r"no EAS samples.* ALL, AFR, EUR, CEU, FIN, YRI"):
        query_entity(genotypes, "Linkage", "1:1:A:G", population="EAS")


@pytest.mark.parametrize("has_genome", [False, True])
def test_plink_alleles_match_in_either_order(tmp_path, has_genome):
    (tmp_path / "a.bim").write_text("1 rs3 0 1017 C T\n1 rs6 0 1070 G A\n")
    (tmp_path / "a.fam").write_text("".join(f"F S{n} 0 0 0 -9\n" for n in range(4)))
    # From the low bits up: A1/A1, A1/A1, A1/A2, missing.
    (tmp_path / "a.bed").write_bytes(b"\x6c\x1b\x01" + bytes([0b01_10_00_00] * 2))
    genome = synthetic_genome.write_reference_files(tmp_path).genome if has_genome else None
    genotypes = open_toml_source(tmp_path, 'path = "a.bed"', "genotypes", genome)
    assert query_entity(genotypes, "Frequency", "1:1017:C:T").records["frequency"].item() == 1 / 6
    assert query_entity(genotypes, "Linkage", "1:1017:C:T").records["proxy", "r"].rows() == [
        ("1:1070:A:G", -1)
    ]
    variants = query_entity(genotypes, "Linkage", "1:1070:A:G").reply.records["Variant"]
    assert variants["ref"].item() == ("C" if has_genome else "T")
    assert ("ref_unknown" in variants.columns) != has_genome
    assert genotypes.check().row_count == 2
    (tmp_path / "a.bim").write_text("1 rs3 0 1017 C T\n")
    with pytest.raises(SourceError, match="not a PLINK file of the 1 variants"):
        open_toml_source(tmp_path, 'path = "a.bed"', "genotypes").check()


@pytest.fixture
def chr22(shared):
    return shared / "data/reference/grch37-chr22-20m"


def query_lead_proxies(chr22, name):
    genotypes = open_toml_source(chr22, f'path = "{name}"', "genotypes", chr22 / "genome.fa.gz")
    records = query_entity(genotypes, "Linkage", LEAD, min_r2=0.2).records
    return records.with_columns(pos=pl.col("proxy").str.split(":").list[1].cast(int))


def test_phased_ld_matches_haplotype_counts(chr22):
    truth = pl.read_csv(chr22 / "truth/ld.rs12628193.eur358.phased.tsv", separator="\t")
    expected = dict(truth.filter(pl.col("id") != "rs12628193")["pos", "r_alt_alt"].rows())
    records = query_lead_proxies(chr22, "1000g.eur358.phased.vcf.gz")
    assert dict(records["pos", "r"].rows()) == pytest.approx(expected, abs=1e-6)
    assert (records["r2"] >= 0.8).sum() == 6


def test_unphased_ld_matches_plink(chr22):
    lines = (chr22 / "truth/ld.rs12628193.eur489.plink.txt").read_text().splitlines()[1:]
    truth = [row for row in map(str.split, lines) if row[5] != "rs12628193"]
    records = query_lead_proxies(chr22, "1000g.eur489.bed")
    for field, column in ("r2", 6), ("d_prime", 7):
        expected = {int(row[4]): float(row[column]) for row in truth}
        assert dict(records["pos", field].rows()) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("setting", "label"), [('population = "EUR"', "EUR"), ("", "ALL")])
def test_population_that_the_samples_lack_is_refused(tmp_path, setting, label):
    genotypes = create_panel(tmp_path, {"1 A G": "0|1 0|0", "2 A G": "0|1 0|0"}, setting)
    links = query_entity(genotypes, "Linkage", "1:1:A:G").records
    assert links["population"].to_list() == [label]
    with pytest.raises(SourceError, match=f"no AFR samples.*--population {label}"):
        query_entity(genotypes, "Linkage", "1:1:A:G", population="AFR")


def test_untrimmed_record_is_found_once_in_any_window(tmp_path):
    calls = "0|1 0|0 1|1"
    rows = {f"9990 {'C' * 41}A {'C' * 41}G": calls, "11000 A G": calls}
    allele, neighbor = "1:10031:A:G", "1:11000:A:G"
    source = create_panel(tmp_path, rows, "window_kb = 1")
    assert query_entity(source, "Frequency", allele).records["frequency"].to_list() == [0.5]
    # The first window starts inside the record, and the second query extends it.
    for lead, proxy in (neighbor, allele), (allele, neighbor):
        assert query_entity(source, "Linkage", lead).records["proxy"].to_list() == [proxy]
