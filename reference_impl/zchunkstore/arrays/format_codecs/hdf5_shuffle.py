"""The byte shuffle, named apart where bytes are left over, because zarr's own refuses those."""

from zchunkstore.arrays.codecs.shuffle import Shuffle

CODEC = Shuffle
