from conformance.mutants import Mutant

PIPELINE, BLOSC, ZSTD = "arrays/pipeline.py", "arrays/codecs/blosc.py", "arrays/codecs/zstd.py"

MUTANTS = [
    Mutant(
        "PAR-001",
        "transposes compose in the wrong order",
        PIPELINE,
        "[self.order[dimension] for dimension in order]",
        "[order[dimension] for dimension in self.order]",
    ),
    Mutant(
        "PAR-001", "Blosc's blocks are taken to be in order", BLOSC, "np.sort(starts)", "starts"
    ),
    Mutant(
        "PAR-002",
        "every run is merged with the next",
        "arrays/runs.py",
        "reach > (length + max(gap, min(2 * length, _WIDEST_GAP))) * (len(axis) - 1)",
        "False",
    ),
    Mutant(
        "PAR-003", "a Blosc chunk is fetched whole", BLOSC, "min(guess, stored.size)", "stored.size"
    ),
    Mutant(
        "PAR-004",
        "a shard is fetched whole",
        "arrays/codecs/sharding.py",
        "_InShard(stored)",
        "_InShard(InMemory(stored.whole()))",
    ),
    Mutant(
        "PAR-005",
        "the seek table is ignored",
        ZSTD,
        "frames = _seek_table(stored)",
        "frames = None",
    ),
    Mutant(
        "PAR-006",
        "each chunk is a request",
        "core/ranges.py",
        "starts[1:] > ends[:-1] + gap",
        "True",
    ),
    Mutant(
        "PAR-007",
        "inflating stops early",
        "arrays/codecs/compressors.py",
        "return super().decode_part(stored, ranges, size)",
        "return [__import__('zlib').decompressobj(47)"
        ".decompress(stored.whole(), at + n)[at:] for at, n in ranges]",
    )
    .also(PIPELINE, "and not source.seek_points:", "and False:")
    .also(PIPELINE, "and not codec.seeks(stored):", "and False:"),
    Mutant(
        "PAR-008",
        "the chunk's size is not checked",
        PIPELINE,
        "self.stored_size not in (None, stored.size)",
        "False",
    ),
    Mutant("PAR-008", "the seek table is trusted", ZSTD, "plain_sizes.sum() != size", "False"),
]
