"""An adapter that misbehaves in the way that its argument names."""

import json
import sys
import time

behaviour = sys.argv[1]
for line in sys.stdin:
    request = json.loads(line)
    key = request.get("key")
    right = {"result": {"bytes": "AQI="}} if key != "bad" else {"error": {"code": "invalid-range"}}
    reply = {
        "accept-all": {"result": {"bytes": "AQI="}},
        "reject-all": {"error": {"code": "invalid-range"}},
        "reject-all-uncoded": {"error": {}},
        "support-nothing": {"unsupported": "no"},
        "markup": {"error": {"code": "x", "message": "<script>alert(1)</script>\x01\ud800"}},
    }.get(behaviour, right)
    if request["op"] == "hello":
        profiles = [] if behaviour == "claim-nothing" else ["ranges"]
        identity = {"protocol": 1, "name": f"<i>{behaviour}", "version": "0", "profiles": profiles}
        identity["error_codes"] = "uncoded" not in behaviour
        reply = {"result": identity | ({"rules": ["RNG-001"]} if behaviour == "partly" else {})}
    elif key == "first":
        if behaviour == "crash":
            sys.exit("last words")
        if behaviour == "hang":
            time.sleep(60)
        if behaviour == "chatter":
            print("loading...")
        if behaviour == "wrong-id":
            request["id"] += 1
        if behaviour == "wrong":
            reply = {"result": {"bytes": "AQM="}}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
