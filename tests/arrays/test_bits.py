import random

import pytest

from zchunkstore.arrays.bits import unpack_bits


@pytest.mark.parametrize("bits", range(1, 65))
def test_numbers_of_any_width(bits):
    numbers = [*map(random.Random(bits).getrandbits, [bits] * 20), 2**bits - 1]
    text = "".join(f"{number:0{bits}b}" for number in numbers)
    data = bytes(int(text[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(text), 8))
    assert unpack_bits(data, bits, len(numbers)).tolist() == numbers
