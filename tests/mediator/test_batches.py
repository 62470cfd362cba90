"""The batch size and spilling change no output."""

import random

import polars as pl
import pytest
from support.synthetic_genome import SEQUENCE
from support.synthetic_source import make_synthetic_config

import varweigh
from varweigh.io import frame_batches, stored_frame

PEDIGREE = "F kid dad mum 1 2\nF dad 0 0 1 1\nF mum 0 0 2 1\n"
HEADER = (
    "##fileformat=VCFv4.2\n"
    '##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: Allele|Consequence|SYMBOL|Feature">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tmum\tkid\tdad\n"
)
TERMS = ("missense_variant", "stop_gained", "intron_variant", "synonymous_variant")
GENOTYPES = ("0/0", "0/0", "0/1", "0/1", "0/1", "0|1", "1|0", "1/1", "./.", "1/2")


def generate_record(generator, pos, ref, genes):
    """Return a synthetic record that may be multi-allelic, filtered or in two genes."""
    alts = generator.sample([base for base in "ACGT*" if base != ref], generator.choice([1, 1, 2]))
    consequences = ",".join(
        f"{alt}|{generator.choice(TERMS)}|{gene}|T{gene}"
        for alt in alts
        for gene in generator.sample(genes, generator.choice([1, 1, 2]))
    )
    calls = [f"{generator.choice(GENOTYPES)}:{generator.choice([5, 30, 30])}" for _ in range(3)]
    filter_value = generator.choice(["PASS"] * 9 + ["LowQual"])
    fields = [1, pos, ".", ref, ",".join(alts), ".", filter_value, f"CSQ={consequences}", "GT:DP"]
    return "\t".join(map(str, [*fields, *calls])) + "\n"


def write_trio(path, record_count, gene_count, get_ref=lambda _: "A"):
    """Write an unsorted VCF with repeated positions, in which every gene spans every batch."""
    generator, genes = random.Random(1), [f"G{number}" for number in range(gene_count)]
    positions = [generator.randrange(1000, 1000 + record_count) for _ in range(record_count)]
    records = (generate_record(generator, pos, get_ref(pos), genes) for pos in positions)
    path.write_text(HEADER + "".join(records))
    return path


def reduce_batch_size(monkeypatch, batch_size):
    monkeypatch.setattr(frame_batches, "BATCH_SIZE", batch_size)
    monkeypatch.setattr(stored_frame, "MAX_MEMORY_ROWS", 0)


def collect_outputs(result, path):
    result.write(path)
    explanations = result.explain(result.table["variant"][0])
    counts = [*result.counts.items(), *result.filter_counts.items()]
    return path.read_text(), result.genes.rows(), result.entries.rows(), explanations, counts


@pytest.mark.parametrize(
    ("gene_count", "options"),
    [(2, {}), (40, {}), (40, {"where": "consequence != stop_gained", "sort": "gene", "top": 99})],
)
def test_family_outputs_are_independent_of_batches(tmp_path, monkeypatch, gene_count, options):
    path = write_trio(tmp_path / "trio.vcf", 400, gene_count)
    options = {"ped_text": PEDIGREE, "local": True, **options}
    result = varweigh.rank(path, **options)
    assert result.table["partners"].count() > 10
    expected = collect_outputs(result, tmp_path / "expected.tsv")
    reduce_batch_size(monkeypatch, 90)
    batched = varweigh.rank(path, **options)
    assert len(batched.sorted_entries.allele_counts) > 3
    assert collect_outputs(batched, tmp_path / "batched.tsv") == expected


def test_resolution_is_independent_of_batches(tiny, tmp_path, monkeypatch):
    def get_ref(pos):
        """Return a mismatch, several bases, or the reference base."""
        return "NN" if pos % 17 == 0 else SEQUENCE[pos - 1 : pos + (pos % 5 == 0)]

    path, config = write_trio(tmp_path / "trio.vcf", 100, 2, get_ref), make_synthetic_config(tiny)
    expected = collect_outputs(varweigh.rank(path, config=config), tmp_path / "expected.tsv")
    reduce_batch_size(monkeypatch, 30)
    assert collect_outputs(varweigh.rank(path, config=config), tmp_path / "batched.tsv") == expected


@pytest.mark.parametrize("row_count", [0, 3, 50])
@pytest.mark.parametrize("max_memory_rows", [0, 100])
def test_gathered_rows_equal_those_of_one_frame(monkeypatch, row_count, max_memory_rows):
    monkeypatch.setattr(frame_batches, "BATCH_SIZE", 7)
    monkeypatch.setattr(stored_frame, "MAX_MEMORY_ROWS", max_memory_rows)
    index = pl.int_range(50, dtype=pl.UInt32)
    frame = pl.select(index=index, text=pl.when(index > 20).then(index.cast(pl.String)), empty=None)
    spool = stored_frame.FrameSpool(frame.height)
    batches = stored_frame.BatchedFrame(list(map(spool.add, [frame[:0], *frame.iter_slices(9)])))
    indexes = frame["index"].sample(row_count, with_replacement=True, seed=1)
    assert pl.concat(batches.iter_gathered(indexes)).equals(frame[indexes])
    assert batches.gather(indexes, ["empty"]).equals(frame[indexes, ["empty"]])
