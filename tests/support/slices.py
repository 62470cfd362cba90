"""Configurations for the real reference slices of the `shared` fixture."""


def build_chr22_config(shared, **extra_sources):
    directory = shared / "data/reference/grch37-chr22-20m"
    sources = {
        "genes": {"kind": "gene-models", "path": "genes.ensembl75.gtf.gz"},
        "known": {"kind": "sites", "path": "known_variants.vcf.gz"},
    }
    return {
        "folder": directory,
        "assembly": "GRCh37",
        "genome": "genome.fa.gz",
        "sources": sources | extra_sources,
    }


def build_chr1_config(shared, **extra_sources):
    directory = shared / "data/reference/grch37-chr1-1m"
    sources = {"genes": {"kind": "gene-models", "path": "genes.ensembl75.gtf.gz"}}
    return {
        "folder": directory,
        "assembly": "GRCh37",
        "genome": "genome.fa.gz",
        "sources": sources | extra_sources,
    }


def build_app_gene_config(shared):
    sources = {
        "genes": {"kind": "gene-models", "path": "genes.gff3.gz"},
        "known": {"kind": "sites", "path": "known_snvs.vcf.gz"},
        "vep": {"kind": "annotated-vcf", "path": "truth/vep.vcf.gz"},
    }
    return {
        "folder": shared / "data/reference/grch38-chr21-app",
        "assembly": "GRCh38",
        "sources": sources,
    }


CHAINS = {"to_GRCh37": "hg38ToHg19.over.chain.gz", "to_GRCh38": "hg19ToHg38.over.chain.gz"}
PHASED = {"kind": "genotypes", "path": "1000g.eur358.phased.vcf.gz"}
UNPHASED = {"kind": "genotypes", "path": "1000g.eur489.bed"}
CLINVAR = {"kind": "clinvar", "path": "clinvar.20230710.vcf.gz"}
