"""Import paths of the built-in sources, so that each is imported only on first use."""

FILE_KINDS = {
    "gene-models": "varweigh.wrappers.files.gene_models:GeneModelSource",
    "sites": "varweigh.wrappers.files.sites:SitesSource",
    "gnomad-sites": "varweigh.wrappers.files.gnomad_sites:GnomadSitesSource",
    "clinvar": "varweigh.wrappers.files.clinvar:ClinVarSource",
    "annotated-vcf": "varweigh.wrappers.files.annotated_vcf:AnnotatedVcfSource",
    "vcf": "varweigh.wrappers.files.vcf_info:VcfInfoSource",
    "table": "varweigh.wrappers.files.table.source:TableSource",
    "bed": "varweigh.wrappers.files.bed:BedSource",
    "bigwig": "varweigh.wrappers.files.bigwig:BigWig",
    "genotypes": "varweigh.wrappers.files.genotypes:GenotypeSource",
    "hgnc": "varweigh.wrappers.files.hgnc:HgncSource",
    "hpo": "varweigh.wrappers.files.hpo:HpoSource",
    "clingen-validity": "varweigh.wrappers.files.gene_diseases:ClinGenValiditySource",
    "gencc": "varweigh.wrappers.files.gene_diseases:GenccSource",
    "panelapp": "varweigh.wrappers.files.gene_diseases:PanelAppSource",
    "mitab": "varweigh.wrappers.files.mitab:MitabSource",
    "selection": "varweigh.wrappers.selection:SelectionSource",
    "http": "varweigh.wrappers.declared:DeclaredService",
}

SERVICES = {
    "ensembl": "varweigh.wrappers.services.ensembl:Ensembl",
    "ncbi": "varweigh.wrappers.services.ncbi:Ncbi",
    "myvariant": "varweigh.wrappers.services.myvariant:MyVariant",
    "mygene": "varweigh.wrappers.services.mygene:MyGene",
    "gnomad": "varweigh.wrappers.services.gnomad:Gnomad",
    "gwas-catalog": "varweigh.wrappers.services.gwas_catalog:GwasCatalog",
    "litvar": "varweigh.wrappers.services.litvar:LitVar",
    "ucsc": "varweigh.wrappers.services.ucsc:Ucsc",
    "gtex": "varweigh.wrappers.services.gtex:Gtex",
    "open-targets": "varweigh.wrappers.services.open_targets:OpenTargets",
    "reactome": "varweigh.wrappers.services.reactome:Reactome",
    "intact": "varweigh.wrappers.services.intact:IntAct",
    "string": "varweigh.wrappers.services.string:String",
    "jaspar": "varweigh.wrappers.services.jaspar:Jaspar",
}

DEFAULT_SOURCES = (
    *("ensembl", "myvariant", "ncbi", "gnomad", "gwas-catalog", "gtex", "open-targets"),
    *("mygene", "reactome", "intact", "string"),
)
"""The services used when there is no configuration. The others are too slow for long inputs."""
