"""The remote reader returns the rows that htslib returns from the local file."""

import random
from contextlib import closing

import polars as pl
import pysam
import pytest
from support.range_server import RangeServer

from varweigh.io.bgzf import open_bgzf_writer
from varweigh.io.http_resource import HttpSession
from varweigh.io.remote_tabix import open_indexed_file
from varweigh.io.resource import LocalResource
from varweigh.io.tabix import BY_START

LAYOUTS = {
    "vcf": ("chr{0}\t{1}\t.\t{3}\tG\t.\t.\t{4}", {"preset": "vcf"}),
    "bed": ("chr{0}\t{1}\t{2}\t{4}", {"preset": "bed"}),
    "points": ("chr{0}\t{1}\t{4}", {"seq_col": 0, "start_col": 1, "end_col": 1}),
}


def write_rows(path, layout, is_csi):
    """Write clustered rows with repeated positions, a few of them long or wider than a block."""
    generator, (template, index_options) = random.Random(1), LAYOUTS[layout]
    with path.open("wb") as file, open_bgzf_writer(file) as writer:
        writer.write(b"#header\n")
        for chrom, row_count in (("1", 5000), ("2", 3), ("X", 500)):
            pos = 10_000
            for index in range(row_count):
                pos += generator.choices([0, 1, 5, 300, 40_000], [200, 400, 400, 5, 1])[0]
                length = generator.choices([1, 30, 20_000], [1000, 10, 1])[0]
                width = 140_000 if index == 2500 else 1500
                text = generator.randbytes(100).hex().ljust(width, "x")
                line = template.format(chrom, pos, pos + length, "A" * length, text)
                writer.write(f"{line}\n".encode())
    pysam.tabix_index(str(path), csi=is_csi, **index_options)


def parse_rows(layout, lines):
    cells = pl.col("line").str.split_exact("\t", 3).struct
    start = cells[1].cast(pl.Int64) + (layout == "bed")
    ends = {"vcf": start + cells[3].str.len_bytes() - 1, "bed": cells[2], "points": start}
    return lines.to_frame("line").select(
        "line", chrom=cells[0].str.slice(3), start=start, end=ends[layout].cast(pl.Int64)
    )


@pytest.mark.parametrize(
    ("layout", "is_csi"), [("vcf", False), ("vcf", True), ("bed", False), ("points", True)]
)
def test_rows_equal_local_rows(tmp_path, layout, is_csi):
    write_rows(tmp_path / "rows.gz", layout, is_csi)
    with RangeServer(tmp_path) as server, closing(HttpSession()) as session:
        local, remote = (
            open_indexed_file(resource, lambda lines: parse_rows(layout, lines))
            for resource in (
                LocalResource(tmp_path / "rows.gz"),
                session.open_resource(f"{server.url}/rows.gz"),
            )
        )
        assert (remote.header, remote.list_contigs()) == (local.header, local.list_contigs())
        rows = local.read_all()
        for seed in range(8):
            sites = pl.concat([rows.sample(1 + seed % 4, seed=seed), rows[[0, 2500, -1][seed % 3]]])
            regions = sites.select(
                "chrom", start=pl.col("start") - seed % 2, end=pl.col("start") + seed**3 % 500
            )
            expected = local.fetch_regions(regions)
            assert remote.fetch_regions(regions).equals(expected)
            actual = remote.fetch_regions(regions.with_columns(pl.lit(True).alias(BY_START)))
            starts = regions.select("chrom", start=pl.int_ranges("start", pl.col("end") + 1))
            first, second = (
                frame.join(starts.explode("start"), on=["chrom", "start"], how="semi")
                for frame in (actual, expected)
            )
            assert first.equals(second)
        keys = pl.DataFrame({"chrom": list("12X3") * 3, "start": [1, 10_001, 10**7] * 4})
        keys = keys.with_row_index("key").with_columns(end="start")
        assert remote.find_uncovered_keys(keys)["key"].equals(
            local.find_uncovered_keys(keys)["key"]
        )
