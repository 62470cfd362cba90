"""A synthetic ranked table for the tests of the output writers."""

import polars as pl

RANKED_TABLE = pl.DataFrame(
    {
        "rank": [1, 2, None],
        "input": ["chr1:5:A:G", "chr1:9:CAA:CA", "chr1:5:A:*"],
        "variant": ["1:5:A:G", "1:9:CA:C", None],
        "rsid": ["rs123456789", None, None],
        "gene": ["[bold]APP\x1b[2J", "B", None],
        "consequence": ["non_coding_transcript_exon_variant", "intron_variant", None],
        "score": [2.5, -1.0, None],
        "status": ["ranked", "ranked", "refused"],
        "reason": ["a=b; c, d " * 12, None, "Not a variant."],
        "candidate_genes": [["APP", "B"], [], None],
    }
)
