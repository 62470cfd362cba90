"""Parsing of recorded Ensembl responses."""

import polars as pl
import pytest
from support.fake_ensembl import make_replay_handler, make_sequence_record

from varweigh.testing import Loopback, Recording, ask, open_source
from varweigh.wrappers.services.ensembl import Ensembl

UNUSED_RECORDINGS = {
    "recoder_": "VEP resolves rsIDs and HGVS in the request that annotates them",
    "sequence_id_": "no transcript or protein sequence is needed",
    "overlap_region_gene_": "genes come from VEP, or are looked up by name",
    "lookup_expand_ENSE": "`expand` is never sent, so this error cannot arise",
}

# recording: offer, key, and the allele, gene, a term and a protein change that it must give
VEP = {
    "vep_get_refseq_16_89279135_89279135_G_C_1_2024": (
        *("vep", "16:89279135:G:C", "16:89279135:G:C", "ANKRD11", "stop_gained", "p.Tyr2469Ter"),
    ),
    "vep_get_refseq_16_89284129_89284130_CT_C_1_2024": (
        *("vep", "16:89284129:CT:C", "16:89284129:CT:C", "ANKRD11", "frameshift_variant"),
        "p.Glu805LysfsTer58",
    ),
    "vep_get_refseq_16_89284129_89284134_CTTTTT_C_1_2024": (
        *("vep", "16:89284129:CTTTTT:C", "16:89284129:CTTTTT:C", "ANKRD11", "frameshift_variant"),
        "p.Lys803ArgfsTer5",
    ),
    "vep_get_refseq_X_31180437_31180437_C_T_1_2024": (
        *("vep", "X:31180437:C:T", "X:31180437:C:T", "DMD", "missense_variant", "p.Cys3332Tyr"),
    ),
    "vep_get_refseq_NM_005912_3_c_253A_G_2023": (
        *("vep-hgvs", "NM_005912.3:c.253A>G", "18:60372097:T:C", "MC4R", "missense_variant", None),
    ),
    "vep_hgvs_get_agt_2024": (
        *("vep-hgvs", "ENST00000366667.6:c.803C>T", "1:230710021:G:A", "AGT", "missense_variant"),
        None,
    ),
    "vep_hgvs_get_rs699_2019": (
        *("vep-hgvs", "AGT:c.803T>C", "1:230710048:A:G", "AGT", "missense_variant", None),
    ),
    "vep_region_post_merged_pcsk9_regulatory_2025": (
        *("vep", "1:55039974:G:A", "1:55039974:G:A", "PCSK9", "missense_variant", "p.Arg46His"),
    ),
    "vep_region_post_merged_rs6025_2025": (
        *("vep", "1:169549811:C:A", "1:169549811:C:A", "F5", "missense_variant", "p.Arg534Leu"),
    ),
}
# These responses have no anchor base, so the test serves a synthetic homopolymer.
INDELS = {
    "vep_get_refseq_NM_005912_3_c_1_3dup_2023": ("G", "18:60372349:G:GCAT", "5_prime_UTR_variant"),
    "vep_get_refseq_NM_017503_5_c_333_334insAGC_2023": (
        "T",
        "9:133357810:T:TAGC",
        "inframe_insertion",
    ),
    "vep_get_refseq_NM_017503_5_c_334_336del_2023": ("T", "9:133357810:TAAA:T", "inframe_deletion"),
    "vep_get_refseq_1_156114921_156114920_ins_A_1_2024": (
        "T",
        "1:156114920:T:TA",
        "frameshift_variant",
    ),
}
GENES = {
    "lookup_ENSG00000133703": ("KRAS", "ENSG00000133703", "12", 25205246, -1),
    "lookup_expand_ENSG00000150779_2025": ("TIMM8B", "ENSG00000150779", "11", 112084800, -1),
    "lookup_expand_ENSG00000157764_2025": ("BRAF", "ENSG00000157764", "7", 140719327, -1),
}
NOT_GENES = (
    "lookup_ENSP00000256078",
    "lookup_ENST00000256078",
    "lookup_expand_ENST00000646891_2025",
)
SCORES = "vep_region_post_4_variants_all_scores_2026"
BY_ID = "vep_id_post_rs116035550_cosm476_2020"
GRCH37 = "vep_region_get_grch37_braf_v600e_2026"
REGIONS = {
    "overlap_region_variation_1kb_old": 140425943,
    "overlap_region_variation_200kb_old": 140624564,
}
SEQUENCE, VARIATION = "sequence_region_x_old", "variation_rs7412_2016"


@pytest.fixture
def recording_directory(shared):
    return shared / "recordings" / "ensembl"


@pytest.fixture
def replay_query(recording_directory):
    def run(name, offer, keys, base=None, **options):
        replay_call = make_replay_handler(recording_directory / f"{name}.json")

        def handle_call(call):
            if base and call.path.startswith("/sequence"):
                return [
                    make_sequence_record(r, lambda a, b: base * (b - a + 1))
                    for r in call.json["regions"]
                ]
            return replay_call(call)

        with Loopback(handle_call) as server:
            return ask(open_source(Ensembl, url=server.url, rate=999), offer, keys, **options)

    return run


def get_alleles(result):
    return {
        ":".join(map(str, row)) for row in result.values("Variant", "chrom", "pos", "ref", "alt")
    }


def test_every_recording_is_tested_or_listed_as_unused(recording_directory):
    tested = {
        *VEP,
        *INDELS,
        *GENES,
        *NOT_GENES,
        *REGIONS,
        SCORES,
        BY_ID,
        GRCH37,
        SEQUENCE,
        VARIATION,
    }
    names = {path.stem for path in recording_directory.glob("*.json")}
    assert {name for name in names if not name.startswith(tuple(UNUSED_RECORDINGS))} == tested


@pytest.mark.parametrize("name", VEP)
def test_vep_parses_consequences(name, replay_query):
    offer, key, allele, *consequence = VEP[name]
    result = replay_query(name, offer, [key])
    assert get_alleles(result) == {allele}
    assert (allele, *consequence) in result.values(
        "Consequence", "variant", "gene", "term", "protein_change"
    )


@pytest.mark.parametrize("name", INDELS)
def test_vep_indel_fails_without_anchor_base(name, replay_query, recording_directory):
    base, allele, term = INDELS[name]
    key = Recording.load(recording_directory / f"{name}.json").response.body[0]["input"]
    assert replay_query(name, "vep-hgvs", [key]).outcomes[key] == "failed"
    result = replay_query(name, "vep-hgvs", [key], base)
    assert get_alleles(result) == {allele}
    assert term in result.values("Consequence", "term", variant=allele)


def test_vep_parses_scores_frequencies_and_clinvar(replay_query):
    keys = p72r, insertion, f508del, delins = (
        *("17:7676154:G:C", "1:55516888:T:TA", "7:117559590:ATCT:A", "17:7675088:CGC:TA"),
    )
    result = replay_query(SCORES, "vep", keys)
    assert get_alleles(result) == set(keys)
    assert result.values("Variant", "key", "rsid") == {
        *((p72r, "rs1042522"), (f508del, "rs113993960"), (insertion, None), (delins, None))
    }
    assert result.values("Prediction", "method", "score", "commercial", key=p72r) >= {
        *(("sift", 0.14, None), ("polyphen", 0.047, None), ("alphamissense", 0.0724, None)),
        *(("revel", 0.368, False), ("cadd", 12.91, False), ("spliceai", 0, False)),
    }
    frequencies = result.values("Frequency", "key", "study", "population", "frequency")
    assert frequencies >= {
        (p72r, "1000 Genomes", "ALL", 0.5429),
        (p72r, "1000 Genomes", "AFR", 0.3313),
        (p72r, "gnomAD genomes", "ALL", 0.6268),
        (f508del, "gnomAD exomes", "NFE", 0.01498),
    }
    assert result.values("ClinicalAssertion", "key", "significance", "upstream") == {
        (p72r, "conflicting", "clinvar"),
        (f508del, "pathogenic", "clinvar"),
    }
    assert "30409984" in result.values("Citation", "pmid", key=p72r)
    assert result.values("Consequence", "term", key=delins) == {"frameshift_variant"}
    assert ("ENST00000269305", "NM_000546.6") in result.values("Transcript", "id", "mane")
    assert ("TP53", "ENSG00000141510") in result.values("Gene", "id", "ensembl_id")


@pytest.mark.parametrize("name", [name for name in VEP if "merged" in name])
def test_vep_ignores_classification_of_other_allele(name, replay_query):
    result = replay_query(name, "vep", [VEP[name][1]])
    assert result["ClinicalAssertion"] == []
    assert result.values("Variant", "rsid") < {"rs6025", "rs11591147"}
    if "pcsk9" in name:
        assert result.values("RegulatoryFeature", "kind", "feature") == {
            ("promoter", "ENSR1_9RSSX")
        }


def test_vep_minus_strand_retains_frequencies_and_classifications(replay_query):
    result = replay_query("vep_hgvs_get_rs699_2019", "vep-hgvs", ["AGT:c.803T>C"])
    assert result.values("Variant", "rsid") == {"rs699"}
    assert result.values("Frequency", "frequency", population="EAS", upstream="1000genomes") == {
        0.8532
    }
    assert result.values("ClinicalAssertion", "significance") == {"benign"}


def test_vep_rsid_assigns_records_per_allele(replay_query):
    result = replay_query(BY_ID, "vep-rsid", ["rs116035550", "COSM476", "rs999999999999"])
    assert get_alleles(result) == {"11:212464:G:A", "11:212464:G:C"}
    assert result.values("Frequency", "variant", "absent") == {
        ("11:212464:G:A", None),
        ("11:212464:G:C", True),
    }
    by_allele = result.values("Prediction", "variant", "method", "score")
    assert {("11:212464:G:A", "sift", 0), ("11:212464:G:A", "polyphen", 0.932)} < by_allele
    assert ("11:212464:G:C", "polyphen", 0.932) not in by_allele
    assert result.outcomes["COSM476"] == result.outcomes["rs999999999999"] == "nothing_there"


def test_vep_detects_assembly_mismatch(replay_query):
    key = "7:140453136:A:T"
    result = replay_query(GRCH37, "vep", [key], assembly="GRCh37")
    assert "p.Val600Glu" in result.values("Consequence", "protein_change", canonical=True)
    assert result.values("Variant", "rsid") == {"rs113488022"}
    assert "serves GRCh37" in replay_query(GRCH37, "vep", [key], assembly="GRCh38").reasons[key]


@pytest.mark.parametrize("name", GENES)
def test_gene_lookup_parses_gene(name, replay_query):
    symbol, accession, *_ = GENES[name]
    result = replay_query(name, "gene", [symbol, f"{accession}.3", "NOSUCH"])
    assert result.values("Gene", "id", "ensembl_id", "chrom", "start", "strand") == {GENES[name]}
    assert list(result.outcomes.values()) == ["answered", "answered", "nothing_there"]
    assert "[Source" not in result["Gene"][0]["name"]


@pytest.mark.parametrize("name", NOT_GENES)
def test_gene_lookup_rejects_transcripts_and_proteins(name, replay_query):
    (key,) = (part for part in name.split("_") if part.startswith("ENS"))
    assert "not a gene" in replay_query(name, "gene", [key]).reasons[key]


@pytest.mark.parametrize("name", REGIONS)
def test_region_lookup_parses_variants(name, replay_query):
    key = f"7:140424943-{REGIONS[name]}"
    result = replay_query(name, "region", [key], base="N")
    assert ("rs7793448", 140425023, "T", "A") in result.values(
        "Variant", "rsid", "pos", "ref", "alt"
    )
    assert result.outcomes[key] == "answered"
    assert not any("-" in allele for allele in get_alleles(result))


async def test_reference_bases_parses_sequence(recording_directory):
    record = Recording.load(recording_directory / f"{SEQUENCE}.json").response.body
    spans = pl.DataFrame({"chrom": ["X", "X"], "start": [1000000, 5], "end": [1000100, 6]})
    with Loopback(lambda call: [record]) as server:
        source = open_source(Ensembl, url=server.url, release="-")
        bases, missing = await source.fetch_reference_bases(spans, "GRCh37")
    assert (bases[:10], len(bases), missing) == ("GAAACAGCTA", 101, None)


def test_ld_locates_proxy_from_variation_record(recording_directory):
    record = Recording.load(recording_directory / f"{VARIATION}.json").response.body
    pair = {"variation1": "rs1", "variation2": "rs7412", "r2": "0.9", "d_prime": "1"}  # synthetic
    lead = {"mappings": [record["mappings"][0] | {"start": 100}]}
    replies = {"GET": [pair], "POST": {"rs7412": record, "rs1": lead}}
    with Loopback(lambda call: replies[call.method]) as server:
        source = open_source(Ensembl, url=server.url, release="-")
        result = ask(source, "ld", [{"key": "19:100:C:T", "rsid": "rs1"}])
    assert result.values("Linkage", "proxy", "r2") == {("19:44908822:C:T", 0.9)}


def test_vep_truncation_has_position_and_loftee_verdict(replay_query):
    name = "vep_get_refseq_16_89279135_89279135_G_C_1_2024"
    result = replay_query(name, "vep", ["16:89279135:G:C"])
    fields = ("hgvs_c", "exon", "minor_transcript", "loftee", "escapes_nmd")
    assert result.values("Consequence", *fields, "protein_fraction_lost", mane=True) == {
        ("c.7407C>G", "9/13", False, "HC", False, 0.0732)
    }
    assert result.values("Consequence", "minor_transcript", mane=False) == {True}
