"""The part of Google Cloud Storage's JSON API that gcsfs uses here, on loopback and without credentials."""

import itertools
import json
import re
from datetime import UTC, datetime
from urllib.parse import unquote

import pytest

from tests.s3 import serving

# Without these, gcsfs may ask a metadata server who it is, and opens a gRPC channel to Google.
OFFLINE = {
    "GCSFS_NO_TELEMETRY": "1",
    "NO_GCE_CHECK": "true",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "NO_PROXY": "127.0.0.1",
}


class Bucket:
    """The bucket `maps`. `lost_bytes` are left off the end of each download."""

    def __init__(self):
        self.data, self.facts, self.uploads = {}, {}, {}
        self.numbers = itertools.count(1)
        self.lost_bytes, self.copies_allowed = 0, True

    def put(self, name, data, **headers):
        now, number = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"), str(next(self.numbers))
        self.data[name] = data
        self.facts[name] = headers | {
            "kind": "storage#object",
            "bucket": "maps",
            "name": name,
            "etag": number,
        }
        self.facts[name] |= {"size": str(len(data)), "generation": number, "updated": now, "timeCreated": now}
        return self.facts[name]

    def __call__(self, environ, start_response):
        from werkzeug import Request, Response

        request = Request(environ)
        parts = [unquote(part) for part in environ["RAW_URI"].partition("?")[0].split("/")[1:]]
        answer = self.upload if parts[0] in ("upload", "session") else self.answer
        status, body, *headers = answer(request, request.get_data(), parts)
        content = body if isinstance(body, bytes) else json.dumps(body)
        return Response(content, status, *headers)(environ, start_response)

    def upload(self, request, body, parts):
        if parts[0] == "session":
            if request.method == "DELETE":
                return 499, b""
            described, data = self.uploads[parts[1]]
            data += body
            if request.headers["Content-Range"].endswith("/*"):
                return 308, b"", {"Range": f"bytes=0-{len(data) - 1}"}
            return 200, self.put(data=bytes(data), **described)
        if request.args["uploadType"] == "resumable":
            session = str(next(self.numbers))
            kind = {"contentType": request.headers.get("X-Upload-Content-Type")}
            self.uploads[session] = (kind | json.loads(body), bytearray())
            return 200, b"", {"Location": f"{request.host_url}session/{session}?upload_id={session}"}
        sections = body.split(b"\n--" + request.mimetype_params["boundary"].encode())
        described, data = (section.partition(b"\n\n")[2] for section in sections[-3:-1])
        if request.args.get("ifGenerationMatch") == "0" and json.loads(described)["name"] in self.data:
            return 412, b""
        return 200, self.put(data=data, **json.loads(described))

    def answer(self, request, body, parts):
        _, *rest = parts[parts.index("b") + 1 :]
        if len(rest) < 2:
            return 200, self.listing(request.args.get("prefix", "")) if rest else {"name": "maps"}
        if (name := rest[1]) not in self.data:
            return 404, b""
        if "rewriteTo" in rest:
            if not self.copies_allowed:
                return 403, b""
            described = json.loads(body) if body else self.facts[name]
            return 200, {
                "done": True,
                "resource": self.put(data=self.data[name], **described | {"name": rest[-1]}),
            }
        if request.method == "DELETE":
            del self.data[name], self.facts[name]
            return 204, b""
        if request.args.get("alt") != "media":
            return 200, self.facts[name]
        data = self.data[name]
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
            if int(wanted[1]) >= len(data):
                return 416, b"Request range not satisfiable"
            data = data[int(wanted[1]) : int(wanted[2]) + 1]
        return 206 if wanted else 200, data[: len(data) - self.lost_bytes]

    def listing(self, prefix):
        below = [name.removeprefix(prefix) for name in sorted(self.data) if name.startswith(prefix)]
        return {
            "kind": "storage#objects",
            "items": [self.facts[prefix + name] for name in below if "/" not in name],
            "prefixes": sorted({f"{prefix}{name.partition('/')[0]}/" for name in below if "/" in name}),
        }


@pytest.fixture
def gcs(monkeypatch):
    """An empty `gs://maps`."""
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    pytest.importorskip("gcsfs")
    from fsspec.config import conf

    with serving(bucket := Bucket()) as endpoint:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
        for scheme in ("gs", "gcs"):
            monkeypatch.setitem(conf, scheme, {"token": "anon", "endpoint_url": endpoint, "project": "test"})
        yield bucket
