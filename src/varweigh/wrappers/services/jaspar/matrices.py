"""Loading of JASPAR's matrices from the optional package pyjaspar."""

from contextlib import closing
from functools import cache

from varweigh.errors import build_missing_extra_error
from varweigh.genomics.motifs import Motif

RELEASE = "JASPAR2026"


@cache
def load_core_vertebrates() -> tuple[Motif, ...]:
    """Return the latest version of each matrix in the CORE vertebrates collection."""
    try:
        from pyjaspar import jaspardb
    except ImportError:
        raise build_missing_extra_error("The source 'jaspar'", "jaspar") from None
    database = jaspardb(release=RELEASE)
    with closing(database.conn):
        records = database.fetch_motifs(collection="CORE", tax_group=["vertebrates"])
    return tuple(
        Motif(
            motif.matrix_id,
            motif.name,
            list(zip(*(motif.counts[base] for base in "ACGT"), strict=True)),
            "::".join(motif.tf_family or ()) or None,
        )
        for motif in records
    )
