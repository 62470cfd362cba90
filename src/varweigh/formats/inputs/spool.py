"""A temporary copy of a piped VCF, from which its annotations are read as a source."""

from dataclasses import replace

import polars as pl

from varweigh.formats.inputs import vcf
from varweigh.formats.inputs.row_validation import ReadOptions
from varweigh.io.lines import LineReader, translate_read_errors
from varweigh.schema.inputs import ParsedInput, Spool


def read_piped_vcf(text: LineReader, options: ReadOptions) -> ParsedInput:
    """Parse `text`, and copy it to a file that is deleted with the last reference to the input."""
    spool = Spool()
    with (
        translate_read_errors(f"a temporary copy of {text.name}"),
        spool.path.open("wb") as file,
    ):

        def copy_block(block: pl.DataFrame) -> pl.DataFrame:
            block.select("text").write_csv(file, include_header=False, quote_style="never")
            return block

        head = copy_block(text.head)
        rest = map(copy_block, text.rest)
        parsed, _ = vcf.read_vcf(replace(text, head=head, rest=rest), options)
    return replace(parsed, spool=spool)
