"""Which tags become attributes. By default only listed, technical ones do."""

from typing import Any

import numpy as np

from zchunkstore.core.errors import needs_extra

with needs_extra("dicom"):
    from pydicom.datadict import keyword_for_tag, tag_for_keyword

_TECHNICAL = frozenset(
    tag_for_keyword(keyword)
    for keyword in """
    SOPClassUID Modality ImageType Rows Columns NumberOfFrames SamplesPerPixel
    PhotometricInterpretation BitsAllocated BitsStored HighBit PixelRepresentation
    PixelPaddingValue PixelSpacing ImagerPixelSpacing PixelAspectRatio SliceThickness
    SpacingBetweenSlices SliceLocation ImagePositionPatient ImageOrientationPatient
    PatientPosition RescaleSlope RescaleIntercept RescaleType Units WindowCenter WindowWidth
    LossyImageCompression SeriesNumber AcquisitionNumber InstanceNumber FrameTime KVP
    RepetitionTime EchoTime InversionTime FlipAngle MagneticFieldStrength DoseUnits
    DoseGridScaling GridFrameOffsetVector
""".split()  # noqa: SIM905
)
_BINARY = ("SQ", "OB", "OW", "OF", "OD", "OL", "OV", "UN")


def attributes(tags: Any, identifying: bool) -> dict[str, Any]:
    found = {}
    for tag in sorted(tags.keys()):
        if tag in _TECHNICAL or (identifying and keyword_for_tag(tag)):
            element = tags[tag]
            if element.VR[:2] not in _BINARY and element.VM:
                values = element.value if element.VM > 1 else [element.value]
                plain = [_plain(value) for value in values]
                found[element.keyword] = plain if element.VM > 1 else plain[0]
    return found


def _plain(value: Any) -> Any:
    return next((kind for kind in (int, float) if isinstance(value, kind)), str)(value)


def with_scaling(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes, with the rescaling also in the form that xarray applies."""
    scale = attributes.get("RescaleSlope", attributes.get("DoseGridScaling", 1))
    offset = attributes.get("RescaleIntercept", 0)
    if (scale, offset) == (1, 0) or not all(isinstance(n, int | float) for n in (scale, offset)):
        return attributes
    return attributes | {"scale_factor": np.float64(scale), "add_offset": np.float64(offset)}
