"""What the frozen datasets hold."""

import numpy as np
import xarray as xr

GRID = np.arange(35, dtype=">i4").reshape(5, 7)
VOLUME = (np.arange(9 * 2**18) // 7 % 251).astype("u2").reshape(9, 512, 512)
TEXT = ["é", "", "three"]


def month(number):
    time = (np.datetime64(f"2020-0{number + 1}-01") + np.arange(3 + number)).astype("M8[ns]")
    return xr.Dataset({"level": ("time", np.arange(3.0 + number) + 10 * number)}, {"time": time})
