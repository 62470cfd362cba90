"""Controlled vocabularies: consequence terms and prediction methods."""

from typing import Literal, get_args

Term = Literal[
    "transcript_ablation",
    "splice_acceptor_variant",
    "splice_donor_variant",
    "stop_gained",
    "frameshift_variant",
    "stop_lost",
    "start_lost",
    "transcript_amplification",
    "feature_elongation",
    "feature_truncation",
    "inframe_insertion",
    "inframe_deletion",
    "missense_variant",
    "protein_altering_variant",
    "splice_donor_5th_base_variant",
    "splice_region_variant",
    "splice_donor_region_variant",
    "splice_polypyrimidine_tract_variant",
    "incomplete_terminal_codon_variant",
    "start_retained_variant",
    "stop_retained_variant",
    "synonymous_variant",
    "coding_sequence_variant",
    "mature_miRNA_variant",
    "5_prime_UTR_variant",
    "3_prime_UTR_variant",
    "non_coding_transcript_exon_variant",
    "intron_variant",
    "NMD_transcript_variant",
    "non_coding_transcript_variant",
    "coding_transcript_variant",
    "upstream_gene_variant",
    "downstream_gene_variant",
    "TFBS_ablation",
    "TFBS_amplification",
    "TF_binding_site_variant",
    "regulatory_region_ablation",
    "regulatory_region_amplification",
    "regulatory_region_variant",
    "intergenic_variant",
    "sequence_variant",
]

TERMS: tuple[str, ...] = get_args(Term)
"""Sequence Ontology terms in Ensembl's order, the most severe first."""

DISRUPTIVE_TERMS = TERMS[: TERMS.index("protein_altering_variant") + 1]
"""The terms for a change to a protein or to a canonical splice site."""

METHODS = {
    "sift": "SIFT, 0 to 1; lower is more damaging",
    "polyphen": "PolyPhen-2, 0 to 1",
    "sift_verdict": "SIFT's category, where its score is withheld: 0 tolerated, 1 deleterious",
    "polyphen_verdict": "PolyPhen-2's category: 0 benign, 0.5 possibly, 1 probably damaging",
    "revel": "REVEL, 0 to 1",
    "alphamissense": "AlphaMissense pathogenicity, 0 to 1",
    "mpc": "MPC",
    "primateai": "PrimateAI, 0 to 1",
    "mcap": "M-CAP, 0 to 1",
    "mutationassessor": "MutationAssessor",
    "cadd": "CADD, PHRED-scaled",
    "cadd_raw": "CADD, raw",
    "spliceai": "SpliceAI, the largest of its four delta scores",
    "pangolin": "Pangolin, the largest absolute delta score",
    "phylop": "phyloP across vertebrates",
    "phylop_mammal": "phyloP across mammals",
    "phylop_zoonomia": "phyloP across 241 or more mammals",
    "phylop_primate": "phyloP across primates",
    "phastcons": "phastCons across vertebrates, 0 to 1",
    "phastcons_mammal": "phastCons across mammals, 0 to 1",
    "phastcons_primate": "phastCons across primates, 0 to 1",
    "gerp": "GERP++ rejected substitutions at the base",
    "gerp_neutral": "GERP++ neutral rate at the base: how much of the mammal tree aligns",
    "grantham": "Grantham distance between the two amino acids",
}
"""The names under which built-in sources report predictions. Users' sources may add others."""

REGULATORY_KINDS = {"ctcf_binding_site": "ctcf_site", "open_chromatin_region": "open_chromatin"}
"""Maps Ensembl's lower-case regulatory biotypes to `RegulatoryFeature.kind`, where they differ."""
