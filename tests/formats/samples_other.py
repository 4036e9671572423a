"""Small valid files of each format, written by its own library or from its specification."""

import bz2
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np


def values(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(2, 100, shape).astype(dtype)


def npy(folder):
    np.save(folder / "a.npy", values((4, 5), "f4"))
    return folder / "a.npy"


def npz(folder):
    np.savez_compressed(folder / "a.npz", a=values((4, 5), "f4"), b=values(3, ">i2"))
    return folder / "a.npz"


def zarr_zip(folder):
    import shutil

    import zarr

    group = zarr.open_group(folder / "zipped", mode="w")
    group.create_array("v", data=values((4, 5), "i4"), chunks=(2, 3))
    return Path(shutil.make_archive(folder / "a.zarr", "zip", folder / "zipped"))


def safetensors(folder):
    from safetensors.numpy import save_file

    save_file({"w": values((4, 5), "f4"), "b": values(5, "f2")}, folder / "a.safetensors")
    return folder / "a.safetensors"


def nifti(folder):
    import nibabel

    nibabel.save(nibabel.Nifti1Image(values((4, 5, 3), "i2"), np.eye(4)), folder / "a.nii")
    return folder / "a.nii"


def matlab(folder):
    from scipy.io import savemat

    struct_ = {"z": values((2, 2), "f8") * (1 + 2j), "name": "text"}
    savemat(folder / "a.mat", {"s": struct_, "m": values((4, 5), "f8")})
    return folder / "a.mat"


def dicom_dataset(pixels, photometric="MONOCHROME2", bits=None, **tags):
    from pydicom import Dataset, uid

    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.CTImageStorage, "1.2.3.4"
    dataset.SeriesInstanceUID, dataset.PatientName, dataset.Modality = "1.2.3", "Doe^Jane", "CT"
    dataset.set_pixel_data(
        pixels, photometric, bits or 8 * pixels.itemsize, generate_instance_uid=False
    )
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return dataset


def dicom(folder):
    from pydicom.uid import RLELossless

    dataset = dicom_dataset(values((2, 4, 5), "i2"))
    dataset.compress(RLELossless, encoding_plugin="pydicom", generate_instance_uid=False)
    dataset.save_as(folder / "a.dcm", enforce_file_format=True)
    return folder / "a.dcm"


def parquet(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({"n": [1, 2, 3, 4, 5], "s": ["a", None, "b", "a", ""]})
    pq.write_table(table, folder / "a.parquet", row_group_size=2, store_schema=False)
    return folder / "a.parquet"


def csv(folder):
    (folder / "a.csv").write_text('n,x,s\n1,0.5,"a,\nb"\n2,,c\n3,2.5,d\n')
    return folder / "a.csv"


def rainbow(folder, kind="vol"):
    slices, blobs = "", b""
    for number in range(2):
        angles = (np.arange(36) * 65536 // 36 // (4 if kind == "ele" else 1)).astype(">u2")
        slices += (
            f'<slice refid="{number}">\n<posangle>{number + 0.5}</posangle>\n'
            '<slicedata time="01:02:03" date="2020-01-02">\n'
            f'<rayinfo refid="startangle" blobid="{2 * number}" rays="36" depth="16"/>\n'
            f'<rawdata blobid="{2 * number + 1}" rays="36" type="dBZ" bins="9" min="-31.5" '
            f'max="95.5" depth="{8 * (number + 1)}"/>\n</slicedata>\n</slice>\n'
        )
        for offset, array in enumerate([angles, values((36, 9), f">u{number + 1}", number)]):
            data = struct.pack(">I", array.nbytes) + zlib.compress(array.tobytes())
            tag = f'<BLOB blobid="{2 * number + offset}" size="{len(data)}" compression="qt">\n'
            blobs += tag.encode() + data + b"\n</BLOB>\n"
    header = (
        f'<volume version="5.36.5" datetime="2020-01-02T01:02:03" type="{kind}">\n<scan>\n'
        "<pargroup>\n<start_range>0</start_range>\n<stoprange>2.25</stoprange>\n"
        "<rangestep>0.25</rangestep>\n"
        f"<anglestep>2</anglestep>\n<antspeed>20</antspeed>\n</pargroup>\n{slices}</scan>\n"
        "<sensorinfo>\n<lon>6.5</lon>\n<lat>50.5</lat>\n<alt>99</alt>\n</sensorinfo>\n</volume>\n"
        "<!-- END XML -->\n"
    )
    (folder / f"a.{kind}").write_bytes(header.encode() + blobs)
    return folder / f"a.{kind}"


def _nexrad_message(kind, body):
    message = bytes(12) + struct.pack(">HBB12x", (16 + len(body)) // 2, 0, kind) + body
    return message if kind == 31 else message.ljust(2432, b"\0")


def _nexrad_radial(cut, ray, status):
    blocks = [b"RVOL" + struct.pack(">HBBffhH24x", 44, 1, 0, 33.5, -101.5, 1000, 20)]
    for name, gates, dtype in ((b"DREF", 12, ">u1"), (b"DPHI", 8, ">u2")):
        bits = 8 * np.dtype(dtype).itemsize
        header = struct.pack(">4xHhh5xBff", gates, 2125, 250, bits, 2, 66)
        blocks.append(name + header + values(gates, dtype, 100 * cut + ray).tobytes())
    pointers = 72 + np.cumsum([0, *map(len, blocks[:-1])])
    fields = (b"KTST", 1000 + 50 * ray, 18000, ray + 1, 36.0 * ray, 0, 2, status, cut, cut / 2, 3)
    header = struct.pack(">4sIHHfB3xBBBxf2xH10I", *fields, *pointers, *[0] * 7)
    return _nexrad_message(31, header + b"".join(blocks))


def _legacy_radial(cut, ray, status):
    fields = (1000 + 50 * ray, 18000, ray * 6552, ray + 1, status, 88 * cut, cut)
    geometry = (0, 0, 1000, 250, 12, 8, 100, 112, 120, 2)
    header = struct.pack(">IH2xHHHHH4h2H6x4H", *fields, *geometry).ljust(100, b"\0")
    return _nexrad_message(1, header + values(28, "u1", 100 * cut + ray).tobytes())


def nexrad(folder, compressed=True, legacy=False):
    """Two sweeps of ten rays, with a status message in the middle of the first."""
    radial = _legacy_radial if legacy else _nexrad_radial
    statuses = {1: [3, *[1] * 8, 2], 2: [0, *[1] * 8, 4]}
    messages = [radial(cut, ray, s) for cut in (1, 2) for ray, s in enumerate(statuses[cut])]
    messages.insert(6, _nexrad_message(2, bytes(54)))
    plan = struct.pack(">6xH14x" + "h44x" * 2, 2, 88, 176)
    records = [bytes(2432 * 132) + _nexrad_message(5, plan) + _nexrad_message(2, bytes(54))]
    records += [b"".join(messages[at : at + 4]) for at in range(0, len(messages), 4)]
    if compressed:
        records = [struct.pack(">i", len(data)) + data for data in map(bz2.compress, records)]
    header = b"AR2V0006.001" + struct.pack(">II4s", 18000, 1000, b"KTST")
    (folder / "KTST_V06").write_bytes(header + b"".join(records))
    return folder / "KTST_V06"


def _sigmet_ray(ray, bins):
    """Literal words, a run of zeros, more literal words, and the end of the ray."""
    words = bins.view("<u2").tolist()
    header = [ray * 1820, 91, ray * 1820 + 1820, 91, len(bins), ray]
    return [0x8000 + 8, *header, *words[:2], 3, 0x8000 + len(words) - 5, *words[5:], 1]


def sigmet(folder):
    """Two sweeps of DBZ and the 16-bit ZDR2. Ray 7 is missing, and rays cross records."""
    body = b""
    for sweep in (1, 2):
        common = (24, 3600, 0, 2020, 1, 2, sweep, 36, 0, 36, 35, 91 * sweep)
        data = b"".join(
            struct.pack("<h10xiHhhh5hHhH36x", *common, bits, kind)
            for bits, kind in ((8, 2), (16, 12))
        )
        for ray in range(36):
            for dtype in ("u1", "<u2"):
                words = [1] if ray == 7 else _sigmet_ray(ray, values(80, dtype, ray + sweep))
                data += np.array(words, "<u2").tobytes()
        for at in range(0, len(data), 6132):
            header = struct.pack("<hh8x", 2 + len(body) // 6144, sweep)
            body += (header + data[at : at + 6132]).ljust(6144, b"\0")
    head = bytearray(2 * 6144)
    for offset, layout, *fields in (
        (0, "<hhi4xh10xH", 27, 8, len(head) + len(body), 26, 15),
        (452, "<i24xi12xi", 1000, 530, 80),
        (6144, "<h", 23),
        (6144 + 180, "<II12xi", 2**29, 2**32 - 2**29, 12300),
        (6144 + 628, "<I", 1 << 2 | 1 << 12),
        (6144 + 1264, "<iihhii", 0, 4000000, 80, 80, 50000, 50000),
        (6144 + 1424, "<H4xh", 4, 2),
    ):
        struct.pack_into(layout, head, offset, *fields)
    (folder / "a.RAW").write_bytes(head + body)
    return folder / "a.RAW"


def furuno(folder, version=10):
    """Twelve rays of DBZH, PHIDP and QUAL."""
    recorded = 1 << 1 | 1 << 5 | 1 << 8
    header = bytearray(156 if version == 10 else 80)
    struct.pack_into("<HH", header, 0, len(header), version)
    if version == 10:
        struct.pack_into("<H5BxH5B", header, 4, 2021, 7, 30, 16, 0, 0, 2021, 7, 30, 16, 0, 12)
        struct.pack_into("<3iH", header, 26, 5355478, 1324397, 3800, 1500)
        struct.pack_into("<5H", header, 96, 1, 50, 12, 7, 75)
        struct.pack_into("<H", header, 136, recorded)
    else:
        time = (2021, 7, 30, 16, 0, 0)
        struct.pack_into("<6HhHHhHH3H", header, 4, *time, 47, 4, 38000, 15, 26, 50000, 4, 790, 50)
        struct.pack_into("<3H", header, 42, 12, 7, 5000)
        struct.pack_into("<8H", header, 60, 1500, *time, recorded)
    rays = values((12, 4 + 3 * 7), "<u2") * 400
    rays[:, 1], rays[:, 2] = np.arange(12) * 3000, 780
    path = folder / ("a.scnx" if version == 10 else "a.scn")
    path.write_bytes(header + rays.tobytes())
    return path


_WRITERS = (
    npy, npz, zarr_zip, safetensors, nifti, matlab, dicom, parquet, csv, rainbow, nexrad, sigmet,
    furuno,
)  # fmt: skip
SAMPLES: dict[str, Callable[[Path], Path]] = {writer.__name__: writer for writer in _WRITERS}
