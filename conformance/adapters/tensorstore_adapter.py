"""tensorstore, on ordinary Zarr stores."""

import tensorstore

from conformance.adapters.libraries import LAYOUT_RULES, ordinary_array, serve_library
from conformance.adapters.translation import document
from zchunkstore_conformance.adapting import decode_selection, encode_values
from zchunkstore_conformance.resources import Json


def read(request: Json) -> Json:
    url = ordinary_array(request)
    driver = "zarr" if document(f"{url}/zarr.json") is None else "zarr3"
    array = tensorstore.open({"driver": driver, "kvstore": f"{url}/"}, read=True).result()
    return {"values": encode_values(array.oindex[decode_selection(request)].read().result())}


if __name__ == "__main__":
    serve_library(
        "tensorstore", ["tensorstore"], {"read": read}, profiles=["layout"], rules=LAYOUT_RULES
    )
