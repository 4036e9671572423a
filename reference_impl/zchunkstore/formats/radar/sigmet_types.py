"""Sigmet's data types: their names, and how those with a linear scale are decoded."""

_NAMES = """
    XHDR DBT DBZ VEL WIDTH ZDR ORAIN DBZC DBT2 DBZ2 VEL2 WIDTH2 ZDR2 RAINRATE2 KDP KDP2 PHIDP VELC
    SQI RHOHV RHOHV2 DBZC2 VELC2 SQI2 PHIDP2 LDRH LDRH2 LDRV LDRV2 FLAGS FLAGS2 FLOAT32 HEIGHT
    VIL2 RAW SHEAR DIVERGE2 FLIQUID2 USER OTHER DEFORM2 VVEL2 HVEL2 HDIR2 AXDIL2 TIME2 RHOH RHOH2
    RHOV RHOV2 PHIH PHIH2 PHIV PHIV2 USER2 HCLASS HCLASS2 ZDRC ZDRC2 TEMPERATURE16 VIR16 DBTV8
    DBTV16 DBZV8 DBZV16 SNR8 SNR16 ALBEDO8 ALBEDO16 VILD16 TURB16 DBTE8 DBTE16 DBZE8 DBZE16 PMI8
    PMI16 LOG8 LOG16 CSP8 CSP16 CCOR8 CCOR16 AH8 AH16 AV8 AV16 AZDR8 AZDR16
""".split()  # noqa: SIM905
SIGNED = frozenset(
    f"DB_{n}" for n in ["KDP", "DIVERGE2", "DEFORM2", "VVEL2", "HVEL2", "HDIR2", "AXDIL2"]
)

# A value is (stored - zero) * step.
_ZERO_AND_STEP = {
    f"DB_{name}": scale
    for names, scale in {
        "DBT DBZ DBZC DBTV8 DBZV8 SNR8 DBTE8 DBZE8 LOG8 CSP8": (64, 0.5),
        "DBT2 DBZ2 DBZC2 DBTV16 DBZV16 SNR16 DBTE16 DBZE16 LOG16 CSP16": (32768, 0.01),
        "VEL2 VELC2 ZDR2 ZDRC2 KDP2 LDRH2 LDRV2": (32768, 0.01),
        "WIDTH2": (0, 0.01),
        "ZDR ZDRC": (128, 1 / 16),
        "VELC": (128, 75 / 127),
        "LDRH LDRV": (226, 0.2),
        "PHIDP PHIH PHIV": (1, 180 / 254),
        "PHIDP2 PHIH2 PHIV2": (1, 360 / 65534),
        "RHOHV2 SQI2 RHOH2 RHOV2 PMI16": (1, 1 / 65533),
    }.items()
    for name in names.split()
}


def type_name(number: int) -> str:
    return f"DB_{_NAMES[number] if number < len(_NAMES) else f'UNKNOWN_{number}'}"


def scale_and_offset(name: str, nyquist: float, unfolding: int) -> tuple[float, float] | None:
    """`nyquist` is for one pulse rate. With two, velocities reach `unfolding` times it."""
    by_nyquist = {"DB_VEL": (128, nyquist * unfolding / 127), "DB_WIDTH": (0, nyquist / 256)}
    if found := by_nyquist.get(name) or _ZERO_AND_STEP.get(name):
        zero, step = found
        return step, -zero * step
    return None
