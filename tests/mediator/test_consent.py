import polars as pl
import pytest

from varweigh import Mediator
from varweigh.formats.inputs import read_inputs, read_text
from varweigh.mediator.retrieval.consent import ConsentPolicy

GENOTYPE_VCF = """\
##fileformat=VCFv4.2
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT sample
1 1017 . C T . . . GT 0/1
""".replace(" ", "\t")


@pytest.fixture
def service():
    return Mediator({"sources": {"ensembl": {}}}, offline=True).sources["ensembl"]


@pytest.fixture
def file_source(tiny):
    return Mediator(tiny.config).sources["genes"]


@pytest.mark.parametrize(
    ("text", "consent", "expected"),
    [("rs1\n", False, True), (GENOTYPE_VCF, False, False), (GENOTYPE_VCF, True, True)],
    ids=["no genotypes", "genotypes", "genotypes with consent"],
)
def test_from_inputs_requires_consent_for_genotypes(service, file_source, text, consent, expected):
    policy = ConsentPolicy.from_inputs([read_text("rs2\n"), read_text(text)], consent)
    assert policy.allows(service) is expected
    assert policy.allows(file_source)


def test_from_previous_sources_requires_earlier_disclosure(service, file_source):
    assert not ConsentPolicy.from_previous_sources([file_source]).allows(service)
    assert ConsentPolicy.from_previous_sources([file_source, service]).allows(service)


PERSONAL_INPUTS = {
    "sites-only VCF": "1\t1017\t.\tC\tT\t50\tPASS\tAC=1\n",
    "unknown column": "chrom,pos,ref,alt,comment\n1,1017,C,T,seen\n",
    "person as ID": "ID,chrom,pos,ref,alt\nP1,1,1017,C,T\n",
    "caller's p-value": "Chrom Position Ref Alt Cons VarFreq Pvalue\n1 1017 C T Y 0.5 1e-9\n",
    "statistics with calls": "rsid beta se p S1\nrs1 0.1 0.01 1e-9 0/1\n",
    "statistics with bases": "rsid beta se p mine\nrs1 0.1 0.01 1e-9 AG\n",
    "array export": "rsid chromosome position allele1 allele2\nrs1 1 1017 C T\n",
    "headerless array export": "rs1\t1\t1017\tCT\nrs2\t1\t1018\tAA\n",
    "list with a call": "rs1 AG\n",
    "list with samples": "NA12878 rs1\nNA12878 rs2\n",
    "list with depth": "1 1017 C T 40\n",
    "BED with alleles": "1\t1016\t1017\t.\t50\tC\tT\n",
    "calls with start and end": "Chr,Start,End,Variant\n1,1017,1017,C>T\n",
    "copy numbers": "chrom start end copy_number\n1 1000 5000 1\n",
    "BIM": "1 rs1 0 1017 C T\n",
}
PUBLIC_INPUTS = {
    "list": "# hits\nrs1  # lead\n1:1,017:C:T\n1 1018 A G\nSORT1\n",
    "one line": "rs1, rs2, SORT1",
    "headed list": "rsid\nrs1\nrs2\n",
    "identifier columns": "chrom,pos,ref,alt,rsid\n1,1017,C,T,rs1\n",
    "p-values": "SNP CHR BP P N\nrs1 1 1017 1e-9 500\n",
    "effects": "SNP A1 A2 BETA SE P custom sample_size\nrs1 T C 0.1 0.01 1e-9 x 500\n",
    "fine-mapping": "variant pip cs method\n1:1017:C:T 0.9 1 susie\n",
    "headed regions": "chrom,start,end,name,score\n1,1000,2000,peak1,5\n",
    "BED": "chr1\t1000\t2000\tpeak1\t5\n",
}


@pytest.mark.parametrize("name", PERSONAL_INPUTS | PUBLIC_INPUTS)
def test_only_recognised_layouts_need_no_consent(name):
    parsed = read_text((PERSONAL_INPUTS | PUBLIC_INPUTS)[name])
    assert ConsentPolicy.from_inputs([parsed], False).may_disclose_keys is (name in PUBLIC_INPUTS)


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["rs1", "1:1017:C:T", "SORT1"], True),
        (["1 1017 C T 0/1"], False),
        (pl.DataFrame({"rsid": ["rs1"]}), True),
        (pl.DataFrame({"rsid": ["rs1"], "dosage": [1]}), False),
        (pl.DataFrame({"rsid": ["rs1"], "calls": [[0, 1]]}), False),
    ],
)
def test_arguments_and_frames_follow_the_same_policy(inputs, expected):
    assert ConsentPolicy.from_inputs(read_inputs(inputs), False).may_disclose_keys is expected
