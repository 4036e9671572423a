"""Faults in the codecs of HDF5 and HDF4."""

from conformance.mutants import Mutant


def _mutant(rule: str, fault: str, codec: str, old: str, new: str) -> Mutant:
    return Mutant(rule, fault, f"arrays/format_codecs/{codec}.py", old, new)


MUTANTS = [
    _mutant("HDF-001", "no sign is extended", "hdf5_fields", '== "signed" else', '== "" else'),
    _mutant("HDF-001", "text goes on after a null", "hdf5_fields", "text != 0", "text >= 0"),
    _mutant("HDF-002", "bits come lowest first", "hdf5_nbit", "[::-1]", ""),
    _mutant("HDF-003", "fill is ignored", "hdf5_scaleoffset", "self.fill is not None", "False"),
    _mutant("HDF-003", "decimals are binary", "hdf5_scaleoffset", "10.0**", "2.0**"),
    _mutant("HDF-004", "every block is decoded", "hdf5_lz4", "len(block) == size", "False"),
    _mutant("HDF-005", "blocks have one size", "hdf5_bitshuffle", "blocksize=count", "blocksize=0"),
    _mutant("HDF-006", "a header is expected", "lzf", "lzf_decode(data,", "lzf_decode(data[4:],"),
    _mutant("HDF-007", "runs are too short", "hdf4_rle", "0x80 + 3", "0x80 + 2"),
    _mutant(
        "HDF-008",
        "pieces are sorted",
        "pieces",
        'self.configuration["pieces"]',
        'sorted(self.configuration["pieces"])',
    ),
    _mutant(
        "HDF-009",
        "the size is taken for data",
        "szip",
        "szip_decode(data[4:],",
        "szip_decode(data,",
    ),
    _mutant(
        "HDF-010",
        "the array is in F order",
        "hdf5_blosc2",
        "plain.reshape(-1)",
        "plain.T.reshape(-1)",
    ),
]
