"""Objects on S3. botocore finds credentials and signs; requests take the checked HTTP path."""

import json
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from urllib.parse import quote, unquote, unquote_plus, urlencode
from xml.etree import ElementTree

from zchunkstore.core.errors import (
    SourceUnavailableError,
    WriteFailedError,
    ZChunkStoreError,
    needs_extra,
)
from zchunkstore.core.ranges import Buffer
from zchunkstore.core.source import Source
from zchunkstore.core.uris import Parts, child, display, join, split
from zchunkstore.sources.backend import NETWORK
from zchunkstore.sources.lease import Lease, require_leases
from zchunkstore.sources.policy import Options
from zchunkstore.sources.threads import run_all
from zchunkstore.sources.transport import Answer, Request
from zchunkstore.sources.web import ABSENT, WebBackend, failure, send

with needs_extra("s3"):
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

_SIGNATURE_SECONDS = 60
_SMALL = 16 * 2**20
_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_ENDPOINT_URL_S3",
    "AWS_PROFILE",
    "AWS_ENDPOINT_URL",
)

_accounts: dict[str, "_Account"] = {}
_creating = threading.Lock()
_signing = threading.local()


def _forget_accounts() -> None:
    global _creating
    _creating = threading.Lock()
    _accounts.clear()


os.register_at_fork(after_in_child=_forget_accounts)
# At DEBUG level botocore logs what it signs, which includes the session token.
logging.getLogger("botocore.auth").addFilter(lambda _: not getattr(_signing, "now", False))


@contextmanager
def _finding_credentials() -> Iterator[None]:
    _signing.now = True
    try:
        yield
    except (BotoCoreError, ClientError, ValueError) as error:
        raise SourceUnavailableError(
            f"cannot set up access to S3 ({type(error).__name__}). Check the storage options"
        ) from None
    finally:
        _signing.now = False


class _Account:
    """An endpoint and credentials, from s3fs's options and AWS's own configuration."""

    def __init__(self, given: Options) -> None:
        from fsspec.config import conf

        options = {**conf.get("s3", {}), **given}
        options = {**(options.get("client_kwargs") or {}), **options}
        session = Session(profile=options.get("profile"))
        key = options.get("key") or options.get("username") or options.get("aws_access_key_id")
        if key:
            session.set_credentials(
                key,
                options.get("secret")
                or options.get("password")
                or options.get("aws_secret_access_key"),
                options.get("token") or options.get("aws_session_token"),
            )
        self.credentials = None if options.get("anon") else session.get_credentials()
        self.region = (
            options.get("region_name")
            or os.environ.get("AWS_REGION")
            or session.get_config_variable("region")
            or "us-east-1"
        )
        self.endpoint = (
            options.get("endpoint_url")
            or os.environ.get("AWS_ENDPOINT_URL_S3")
            or os.environ.get("AWS_ENDPOINT_URL")
            or session.get_scoped_config().get("endpoint_url")
        )
        self.trust = options.get("verify", session.get_config_variable("ca_bundle") or True)
        self.virtual = ((options.get("config_kwargs") or {}).get("s3") or {}).get(
            "addressing_style"
        ) == "virtual"
        self.headers = {"x-amz-request-payer": "requester"} if options.get("requester_pays") else {}
        self.put_headers = _put_headers(session, options.get("s3_additional_kwargs") or {})
        self.regions: dict[str, str] = {}
        self._signatures: dict[tuple[Parts, str], tuple[float, dict[str, str]]] = {}

    def url(self, uri: str, query: str) -> Parts:
        _, _, bucket, path, _ = split(uri)
        path = quote(unquote(path, errors="surrogateescape"), errors="surrogateescape") or "/"
        region = self.regions.get(bucket, self.region)
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        base = split(self.endpoint or f"https://s3.{region}.{domain}")
        plain_name = bucket.replace("-", "").isalnum() and bucket == bucket.lower()
        if plain_name and (self.virtual or not self.endpoint):
            return Parts(base.scheme, "", f"{bucket}.{base.host}", path, query)
        return Parts(
            base.scheme, "", base.host, f"{base.path.rstrip('/')}/{quote(bucket, '')}{path}", query
        )

    def signed(self, method: str, url: Parts, region: str, body: bytes | None) -> dict[str, str]:
        """Range is not signed, so that one signature serves every read of an object for a while."""
        headers = self.headers | (self.put_headers if method == "PUT" else {})
        if self.credentials is None:
            return headers
        now = time.monotonic()
        if method == "GET" and (kept := self._signatures.get((url, region))) and now < kept[0]:
            return kept[1]
        request = AWSRequest(method, join(url), headers, body)
        with _finding_credentials():
            S3SigV4Auth(self.credentials.get_frozen_credentials(), "s3", region).add_auth(request)
        headers = dict(request.headers)
        if method == "GET":
            if len(self._signatures) > 4096:
                self._signatures.clear()
            self._signatures[url, region] = now + _SIGNATURE_SECONDS, headers
        return headers


def _put_headers(session: Any, parameters: Options) -> dict[str, str]:
    """The headers that PutObject's parameters, such as ACL or ServerSideEncryption, stand for."""
    if not parameters:
        return {}
    members = session.get_service_model("s3").operation_model("PutObject").input_shape.members
    return {
        members[name].serialization["name"]: str(value)
        for name, value in parameters.items()
        if name in members and members[name].serialization.get("location") == "header"
    }


def _account(options: Options) -> _Account:
    environment = [os.environ.get(name) for name in _VARIABLES]
    key = json.dumps([options, environment], sort_keys=True, default=repr)
    if key not in _accounts:
        with _creating, _finding_credentials():
            if key not in _accounts:
                _accounts[key] = _Account(options)
    return _accounts[key]


class S3Backend(WebBackend):
    def _call(
        self,
        method: str,
        uri: str,
        headers: dict[str, str],
        limits: dict[int, int],
        body: bytes | None = None,
        listing: str | None = None,
    ) -> Answer:
        """S3 redirects only to the bucket's own region, and the request is signed anew for it."""
        options = self.policy.options(uri)
        account, (scheme, _, bucket, _, query) = _account(options), split(uri)
        for _ in range(2):
            region = account.regions.get(bucket, account.region)
            url = account.url(f"{scheme}://{bucket}" if listing else uri, listing or query)
            sent = account.signed(method, url, region, body) | headers
            answer = send(uri, Request(method, url, sent, limits, body, account.trust), options)
            named = answer.headers.get("x-amz-bucket-region", region)
            if answer.status < 300 or named == region or not named.replace("-", "").isalnum():
                break
            account.regions[bucket] = named
        return answer

    def fetch(self, uri: str, headers: dict[str, str], limits: dict[int, int]) -> Answer:
        return self._call("GET", uri, headers, limits)

    def identify(self, uri: str) -> Source | None:
        path = split(uri).path
        found = super().identify(uri) if path and not path.endswith("/") else None
        # Stores that keep real folders answer for one as if it were an empty object.
        return None if found and not found.size and self.names(uri) else found

    def _list(self, uri: str, **parameters: str) -> Iterator[str]:
        """What lies below a folder, relative to it."""
        prefix = unquote(split(child(uri, "")).path)[1:]
        parameters |= {"list-type": "2", "prefix": prefix, "encoding-type": "url"}
        while True:
            query = urlencode(sorted(parameters.items()), quote_via=quote)
            answer = self._call("GET", uri, {}, {200: _SMALL}, listing=query)
            if answer.status in ABSENT:
                return
            if answer.status != 200:
                raise failure(uri, answer)
            try:
                page = ElementTree.fromstring(answer.body or b"")
            except ElementTree.ParseError:
                raise SourceUnavailableError(f"the listing of {display(uri)} is damaged") from None
            encoded = page.findtext("{*}EncodingType") == "url"
            for key in page.findall("{*}Contents/{*}Key") + page.findall(
                "{*}CommonPrefixes/{*}Prefix"
            ):
                name = unquote_plus(key.text or "") if encoded else key.text or ""
                if name := name.removeprefix(prefix):
                    yield name
            if page.findtext("{*}IsTruncated") != "true":
                return
            parameters["continuation-token"] = page.findtext("{*}NextContinuationToken", "")

    def names(self, uri: str) -> list[str] | None:
        return sorted(set(self._list(uri, delimiter="/")))

    def _write(self, method: str, uri: str, body: bytes | None, condition: dict[str, str]) -> bool:
        try:
            status = self._call(method, uri, condition, {}, body).status
        except ZChunkStoreError as error:
            raise WriteFailedError(str(error).replace("cannot read", "cannot write", 1)) from None
        if status < 300 or (method == "DELETE" and status in ABSENT):
            return True
        if (condition and status in (409, 412)) or (status in ABSENT and "If-Match" in condition):
            return False
        raise WriteFailedError(f"cannot write {display(uri)}: the server answered HTTP {status}")

    def put(self, uri: str, data: Buffer) -> None:
        require_leases(uri)
        self._write("PUT", uri, bytes(data), {})

    def swap(self, uri: str, expected: bytes | None, data: bytes) -> bool:
        condition = {"If-None-Match": "*"}
        if expected is not None:
            current = self.fetch(uri, {}, {200: len(expected)})
            if current.status != 200 or current.body != expected:
                return False
            condition = {"If-Match": current.headers.get("etag", "")}
        # A write that was sent twice is refused the second time, though it took place.
        return self._write("PUT", uri, data, condition) or self.get(uri, _SMALL) == data

    def delete(self, uri: str) -> None:
        require_leases(uri)
        doomed = [child(uri, name) for name in self._list(uri)]
        run_all(lambda one: self._write("DELETE", one, None, {}), doomed, NETWORK.in_flight)
        self._write("DELETE", uri, None, {})

    def lock(self, uri: str) -> AbstractContextManager[object]:
        return Lease(self, uri)
