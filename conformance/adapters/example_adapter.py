"""A whole adapter, in the standard library alone: byte ranges of chunks in local datasets."""

import base64
import json
import sys
from urllib.parse import urljoin
from urllib.request import urlopen


class Refusal(Exception):
    """Raised with an error code and a message."""


# The implementation under test. Yours goes here.


def fetch(url):
    with urlopen(url) as response:
        return response.read()


def chunk_bytes(dataset, key):
    path, _, coordinates = f"/{key}".rpartition("/c/")
    location = f"{dataset}{path}/.zchunkstore"
    manifest = json.loads(fetch(location))
    entry = manifest["chunks"].get(coordinates.replace("/", "."))
    if entry is None:
        return None
    if "data" in entry:
        return base64.b64decode(entry["data"])
    source = fetch(urljoin(location, manifest["sources"][entry.get("source", 0)]["uri"]))
    starts = (entry["offset"] + n * entry.get("stride", 0) for n in range(entry.get("count", 1)))
    return b"".join(source[start : start + entry["size"]] for start in starts)


def cut(data, wanted):
    if min(wanted.values()) < 0 or wanted.get("end", 0) < wanted.get("start", 0):
        raise Refusal("invalid-range", f"{wanted} is not a range")
    if "suffix" in wanted:
        return data[max(len(data) - wanted["suffix"], 0) :]
    return data[wanted.get("offset", wanted.get("start")) : wanted.get("end")]


# The adapter: from a request to a call, and from what that returns to a result.


def get(dataset, item):
    data = chunk_bytes(dataset, item["key"])
    if data is not None and "range" in item:
        data = cut(data, item["range"])
    return None if data is None else base64.b64encode(data).decode()


def reply_to(request):
    if request["op"] == "hello":
        claims = {"profiles": ["ranges"], "rules": ["RNG-00[6-9]", "RNG-01*"]}
        return {"result": {"protocol": 1, "name": "example", "version": "1", **claims}}
    if request["op"] == "get":
        return {"result": {"bytes": get(request["dataset"], request)}}
    if request["op"] == "get_many":
        return {"result": {"bytes": [get(request["dataset"], item) for item in request["items"]]}}
    return {"unsupported": f"no operation {request['op']}"}


for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = reply_to(request)
    except Refusal as refusal:
        reply = {"error": {"code": refusal.args[0], "message": refusal.args[1]}}
    except Exception as error:
        reply = {"crash": repr(error)}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
