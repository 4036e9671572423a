"""What every radar format gives a sweep: coordinates, and attributes that decode its moments."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zchunkstore.core.ranges import Values
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.building import inline

_SITE_UNITS = {"latitude": "degrees_north", "longitude": "degrees_east", "altitude": "m"}


@dataclass
class Sweep:
    dataset: VirtualDataset
    number: int
    is_rhi: bool = False

    @property
    def dim(self) -> str:
        """The dimension of the rays, which are in the order of the file."""
        return "elevation" if self.is_rhi else "azimuth"

    def add(self, name: str, array: VirtualArray) -> None:
        self.dataset.add_array(f"sweep_{self.number}/{name}", array)

    def add_rays(
        self, azimuth: ArrayLike, elevation: ArrayLike, start: np.datetime64, seconds: ArrayLike
    ) -> None:
        for name, angles in (("azimuth", azimuth), ("elevation", elevation)):
            values = np.asarray(angles, np.float64)
            self.add(name, inline(values, dims=[self.dim], attrs={"units": "degrees"}))
        units = {"units": f"seconds since {start}", "standard_name": "time"}
        self.add("time", inline(np.asarray(seconds, np.float64), dims=[self.dim], attrs=units))

    def add_range(self, first: float, step: float, gates: int, name: str = "range") -> None:
        """`first` is the distance to the centre of the first gate, in metres."""
        centres = (first + step * np.arange(gates)).astype(np.float32)
        self.add(name, inline(centres, dims=[name], attrs={"units": "m"}))

    def add_site(self, fixed_angle: float | None, site: Mapping[str, float]) -> None:
        mode = "rhi" if self.is_rhi else "azimuth_surveillance"
        self.dataset.add_group(f"sweep_{self.number}", {"sweep_mode": mode})
        scalars = {name: (value, _SITE_UNITS[name]) for name, value in site.items()}
        if fixed_angle is not None:
            scalars["sweep_fixed_angle"] = (fixed_angle, "degrees")
        for name, (value, units) in scalars.items():
            self.add(name, inline(np.float64(value), dims=[], attrs={"units": units}))

    def moment_attributes(
        self, scale: float | None = None, offset: float = 0, **others: Any
    ) -> dict[str, Any]:
        attributes = {"coordinates": f"{'azimuth' if self.is_rhi else 'elevation'} time", **others}
        if scale is not None:
            attributes |= {"scale_factor": np.float64(scale), "add_offset": np.float64(offset)}
        return attributes


def signed(degrees: Any) -> Any:
    """Angles from -180 up to 180."""
    return (degrees + 180) % 360 - 180


def midway(start: Values, stop: Values) -> Values:
    """The centre of each ray, from 0 up to 360, whichever way the antenna turns."""
    centres: Values = (start + signed(stop - start) / 2) % 360
    return centres
