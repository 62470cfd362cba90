from varweigh.genomics.assembly import infer_assembly


def test_infer_assembly_from_contig_lengths():
    assert infer_assembly({"chr22": 51304566, "chrM": 16569}) == "GRCh37"
    assert infer_assembly({"X": 156040895}) == "GRCh38"
    assert infer_assembly({"X": 156040895, "22": 51304566}) is None
