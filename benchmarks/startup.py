"""One variant of the example, and --help, beside importing the three libraries underneath.

    python benchmarks/startup.py [--repeats 21]

Whole processes, taken in turns so that a busy moment costs each alike.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import polars as pl
from processes import VARWEIGH, measure_command, summarize_usage

import varweigh

VARIANT = "rs874100"
COMMANDS = {
    "import polars, httpx, pydantic": [sys.executable, "-c", "import polars, httpx, pydantic"],
    "varweigh --help": [*VARWEIGH, "--help"],
    "varweigh rank, table": [*VARWEIGH, "rank", VARIANT, "--example"],
    "varweigh rank, TSV": [*VARWEIGH, "rank", VARIANT, "--example", "--format", "tsv"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=21)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "out")
        # The first round fills the caches, and is not counted.
        _, *rounds = (
            [measure_command(c, output) for c in COMMANDS.values()] for _ in range(1 + repeats)
        )
        single_result = pl.read_csv(output, separator="\t").select("variant", "score")
    batch_result = (
        varweigh.rank(example=True).table.filter(rsid=VARIANT).select(single_result.columns)
    )
    assert single_result.equals(batch_result), "it scores differently alone"
    usages = [summarize_usage(command_usages) for command_usages in zip(*rounds, strict=True)]
    for name, usage in zip(COMMANDS, usages, strict=True):
        ratios = (
            f"{usage.seconds / usages[0].seconds:.2f}x ({usage.cpu / usages[0].cpu:.2f}x by CPU)"
        )
        print(f"{name:31} {ratios}  {usage}")


if __name__ == "__main__":
    main()
