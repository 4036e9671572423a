"""Cases for untrusted manifests."""

import zlib

from conformance.generators._integrity import (
    CHANGED,
    DATA,
    FORBIDDEN,
    KEY,
    MANIFEST,
    SECRET,
    UNAVAILABLE,
    Matrix,
    crcs,
    faults,
    flipped,
    inline,
    redirect,
)
from conformance.generators.kit.files import Files, dataset, edited, without
from conformance.generators.kit.steps import REMOTE, fails
from conformance.generators.kit.suite import Suite
from zchunkstore_conformance.adapting import encode_bytes


def generate(suite: Suite) -> None:
    matrix = Matrix(suite)
    for section in (origins, credentials, mirrors, hostile_chunks):
        section(suite, matrix)


def origins(suite: Suite, m: Matrix) -> None:
    twin = suite.case(
        "own-origin",
        "An absolute URL.",
        "INT-020",
        m.source(uri="${http}/data.bin"),
        m.read(dataset=REMOTE),
    )
    suite.case(
        "other-origin",
        "Another port is another origin.",
        "INT-020",
        m.source(uri="${other}/data.bin"),
        fails(m.read(io={"other:*": {"max_requests": 0}}), FORBIDDEN),
        twin=twin,
    )
    copies = {"open/data.bin": m.data, "opener/data.bin": m.data}
    read = m.read(dataset=REMOTE, options={"allow": ["${other}/open", "${file}/"]})
    files = m.source(uri="${other}/open/data.bin") | copies
    twin = suite.case(
        "allowed-prefix", "The caller allows it.", "INT-020 INT-021 INT-022", files, read
    )
    for name, text, rule, uri in (
        ("beside-the-prefix", "It is not under the prefix.", "INT-020", "${other}/data.bin"),
        ("longer-name", "Only whole names match.", "INT-020", "${other}/opener/data.bin"),
        ("local-file", "Allowing it does not help.", "INT-021", "${file}/data.bin"),
        (
            "chained-url",
            "A wrapper hides a local file.",
            "INT-021",
            "simplecache::${file}/data.bin",
        ),
        ("dots", "It climbs out of the prefix.", "INT-022", "${other}/open/../data.bin"),
        (
            "encoded-dots",
            "The dots are percent-encoded.",
            "INT-022",
            "${other}/open/%2e%2E/data.bin",
        ),
        ("backslash-dots", "A backslash follows them.", "INT-022", "${other}/open/..%5Cdata.bin"),
    ):
        suite.refusal(name, text, rule, twin, FORBIDDEN, m.source(uri=uri) | copies)


def credentials(suite: Suite, m: Matrix) -> None:
    options = {"headers": KEY, "allow": ["${other}/"]}
    guarded = {"kind": "require", "file": "d/*", "headers": KEY}
    read = m.read(options=options, io={"other:*": {"conceals": [SECRET], "min_requests": 1}})
    suite.case(
        "headers-sent",
        "Documents and sources get them.",
        "INT-024",
        m.files,
        m.read(dataset=REMOTE, options=options),
        serve=faults(guarded | {"file": "*"}),
    )
    suite.case(
        "headers-stay-home",
        "An allowed origin does not.",
        "INT-024",
        m.source(uri="${other}/data.bin"),
        read,
        serve=faults(guarded),
    )
    suite.case(
        "headers-stay-home-on-redirect",
        "Nor after a redirect.",
        "INT-024",
        m.source(uri="../../hop"),
        read,
        serve=faults(guarded, redirect("hop", "${other}/data.bin")),
    )
    query = f"z=a%2fb%7E+c&a=%3D&sig={SECRET}"
    signed = {"kind": "require", "query": query}
    files, read = m.source(uri=f"../../data.bin?{query}"), m.read(dataset=REMOTE)
    twin = suite.case(
        "signed-url",
        "The query is sent as it is.",
        "INT-016 INT-025",
        files,
        read,
        serve=faults(signed),
    )
    suite.case(
        "redirect-to-a-signed-url",
        "So is that of a redirect.",
        "INT-016",
        m.source(uri="../../hop"),
        read,
        serve=faults(signed, redirect("hop", f"data.bin?{query}")),
    )
    hidden = {"conceals": [SECRET], "mentions": [DATA]}
    suite.refusal(
        "signature-expired",
        "The error hides it.",
        "INT-025",
        twin,
        UNAVAILABLE,
        serve=faults(signed | {"query": "new"}),
        **hidden,
    )
    suite.refusal(
        "signed-and-missing",
        "So does this one.",
        "INT-025",
        twin,
        "source-missing",
        without(files, DATA),
        **hidden,
    )


def mirrors(suite: Suite, m: Matrix) -> None:
    files = m.source(uri="${other}/old/data.bin", size=m.size, checksums=inline(crcs(m.data)))
    read = m.read(dataset=REMOTE, options={"mirrors": {"${other}/old/": "${file}/"}})
    twin = suite.case(
        "mirror", "The source is read from a local copy.", "INT-026", files, read, optional=True
    )
    suite.refusal(
        "mirror-differs",
        "The copy differs.",
        "INT-026",
        twin,
        CHANGED,
        files | {DATA: flipped(m.data, 20)},
    )
    climbing = edited(files, MANIFEST, ["sources", 0, "uri"], "${other}/old/d/%2e%2e/data.bin")
    suite.refusal("mirror-dots", "A path climbs in the copy.", "INT-022", twin, FORBIDDEN, climbing)


def hostile_chunks(suite: Suite, m: Matrix) -> None:
    def stored(extra: int, name: str = "numcodecs.zlib") -> Files:
        codecs = [{"name": "bytes", "configuration": {"endian": "little"}}]
        codecs.append({"name": name, "configuration": {"level": 9}})
        chunk = {"data": encode_bytes(zlib.compress(m.values.tobytes() + bytes(extra), 9))}
        return edited(dataset(m.values, codecs=codecs), MANIFEST, ["chunks", "0.0"], chunk)

    twin = suite.case(
        "inflates-to-its-size", "A zlib chunk.", "INT-030 INT-031", stored(0), m.read()
    )
    for name, extra in (("one-byte", 1), ("32-mib", 2**25)):
        suite.refusal(
            f"inflates-{name}-more",
            "Zeros follow the values.",
            "INT-031",
            twin,
            "corrupt-chunk",
            stored(extra),
        )
    suite.refusal(
        "pickle",
        "The codec is pickle.",
        "INT-030",
        twin,
        "unknown-codec",
        stored(0, "numcodecs.pickle"),
    )
