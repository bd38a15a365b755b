"""Cloud Storage on loopback: objects and prefixes, with no folders and no rename.

Beam's client is pointed at it by its emulator variable. TensorFlow's has fixed addresses, so the
fake is also its HTTPS proxy, which answers every request itself and forwards none.
"""

import base64
import collections
import contextlib
import datetime
import email
import hashlib
import itertools
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

BUCKET = "fake-bucket"
PAGE_SIZE = 5
_MISSING = 404, {"error": {"code": 404, "message": "No such object or bucket"}}
_CHANGED = 412, {"error": {"code": 412, "message": "Precondition failed"}}


class FakeStorage:
    def __init__(self):
        self.objects, self._generations, self._uploads = {}, {}, {}
        self.requests = []
        self.sent = collections.Counter()  # Bytes of content, by object.
        self.refusal = None  # A status and a message, in answer to every request.
        self._ids = itertools.count(1)
        self._creating = threading.Lock()
        # A test may hold an upload here, to choose the order of two clients' requests.
        self.before_create = lambda name: None

    def put(self, name, content):
        self._generations[name], self.objects[name] = next(self._ids), content
        return f"gs://{BUCKET}/{name}"

    def read(self, url):
        return self.objects[url.removeprefix(f"gs://{BUCKET}/")]

    def answer(self, method, target, headers, body):
        """The status, the content, and perhaps headers."""
        self.requests.append(target)
        if self.refusal:
            status, message = self.refusal
            return status, {"error": {"code": status, "message": message}}
        url = urlsplit(target)
        query, parts = dict(parse_qsl(url.query)), [*map(unquote, url.path[1:].split("/"))]
        if parts[:1] == ["download"]:
            parts = parts[1:]
        match method, parts:
            case "POST", ["batch", *_]:
                return self._batch(headers, body)
            case "PUT", ["resume", session]:
                return self._resume(session, headers, body)
            case "POST", ["upload", "storage", "v1", "b", bucket, "o"] if bucket == BUCKET:
                return self._upload(query, headers, body)
            case _, ["storage", "v1", "b", bucket, *rest] if bucket == BUCKET:
                return self._json_api(method, rest, query, headers)
            case "GET", [bucket, *name] if bucket == BUCKET:
                return self._content("/".join(name), headers)
        return _MISSING

    def _json_api(self, method, parts, query, headers):
        match method, parts:
            case "GET", []:
                return 200, {"name": BUCKET, "location": "US", "projectNumber": "123456789"}
            case "GET", ["storageLayout"]:
                return 200, {"bucket": BUCKET, "hierarchicalNamespace": {"enabled": False}}
            case "GET", ["o"]:
                return 200, self._list(query)
            case _, ["o", name, *_] if name not in self.objects:
                return _MISSING
            case "GET", ["o", name]:
                if query.get("ifGenerationMatch") not in (None, str(self._generations[name])):
                    return _CHANGED
                media = query.get("alt") == "media"
                return self._content(name, headers) if media else (200, self._describe(name))
            case "DELETE", ["o", name]:
                del self.objects[name]
                return 204, b""
            case "POST", ["o", name, ("copyTo" | "rewriteTo") as verb, "b", _, "o", copy]:
                self.put(copy, self.objects[name])
                made = self._describe(copy)
                sizes = dict.fromkeys(("totalBytesRewritten", "objectSize"), made["size"])
                return 200, made if verb == "copyTo" else {"done": True, "resource": made, **sizes}
        return _MISSING

    def _describe(self, name):
        content = self.objects.get(name, b"")
        return {
            "bucket": BUCKET,
            "name": name,
            "size": str(len(content)),
            "generation": str(self._generations[name]),
            "updated": "2026-01-01T00:00:00.000Z",
            "md5Hash": base64.b64encode(hashlib.md5(content).digest()).decode(),
            "crc32c": base64.b64encode(google_crc32c.value(content).to_bytes(4, "big")).decode(),
        }

    def _list(self, query):
        prefix, entries = query.get("prefix", ""), set()
        for name in list(self.objects):
            if name.startswith(prefix) and name >= query.get("startOffset", ""):
                head, slash, _ = name[len(prefix) :].partition("/")
                grouped = slash and query.get("delimiter")
                entries.add((f"{prefix}{head}/", True) if grouped else (name, False))
        size = min(PAGE_SIZE, int(query.get("maxResults", PAGE_SIZE)))
        rest = sorted(entry for entry in entries if entry[0] > query.get("pageToken", ""))
        reply = {
            "items": [self._describe(name) for name, grouped in rest[:size] if not grouped],
            "prefixes": [name for name, grouped in rest[:size] if grouped],
            "nextPageToken": rest[size - 1][0] if rest[size:] else None,
        }
        return {key: value for key, value in reply.items() if value}

    def _content(self, name, headers):
        if name not in self.objects:
            return _MISSING
        content = self.objects[name]
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", headers.get("Range", ""))):
            self.sent[name] += len(content)
            return 200, content
        start = int(asked[1])
        if not (piece := content[start : int(asked[2] or len(content)) + 1]):
            return 416, b""
        self.sent[name] += len(piece)
        place = f"bytes {start}-{start + len(piece) - 1}/{len(content)}"
        return 206, piece, {"Content-Range": place}

    def _upload(self, query, headers, body):
        if query["uploadType"] == "multipart":
            boundary = re.search(r'boundary="?([^"]+)', headers["Content-Type"])[1].encode()
            parts = body.split(b"--" + boundary)[1:3]
            described, content = (part.partition(b"\r\n\r\n")[2][:-2] for part in parts)
            return self._create(json.loads(described)["name"], content, query)
        name = query.get("name") or json.loads(body)["name"]
        if query["uploadType"] == "media":
            return self._create(name, body, query)
        session = str(next(self._ids))
        self._uploads[session] = name, bytearray(), query
        return 200, b"", {"Location": f"{self.address}/resume/{session}"}

    def _resume(self, session, headers, body):
        name, held, query = self._uploads[session]
        held += body
        if headers.get("Content-Range", "").endswith("/*"):
            return 308, b"", {"Range": f"bytes=0-{len(held) - 1}"}
        return self._create(name, bytes(held), query)

    def _create(self, name, content, query):
        self.before_create(name)
        with self._creating:
            if query.get("ifGenerationMatch") == "0" and name in self.objects:
                return _CHANGED
            self.put(name, content)
            return 200, self._describe(name)

    def _batch(self, headers, body):
        head = f"Content-Type: {headers['Content-Type']}\n\n".encode()
        replies = ""
        for part in email.message_from_bytes(head + body).get_payload():
            method, target, _ = part.get_payload().split(maxsplit=2)
            status, reply = self.answer(method, target, {}, b"")
            replies += (
                "--next\nContent-Type: application/http\nContent-ID: <reply>\n\n"
                f"HTTP/1.1 {status} -\nContent-Type: application/json\n\n"
                f"{json.dumps(reply or {})}\n"
            )
        kind = {"Content-Type": "multipart/mixed; boundary=next"}
        return 200, f"{replies}--next--\n".encode(), kind


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError), self.server.tls.wrap_socket(self.request, True) as inner:
            _Handler(inner, self.client_address, self.server)
        self.close_connection = True

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while not pieces or pieces[-1]:
            pieces.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(pieces)

    def _answer(self):
        body = self._body()
        status, reply, *more = self.server.fake.answer(self.command, self.path, self.headers, body)
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (headers | dict(*more)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = _answer

    def log_message(self, *_):
        pass


def _write_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now()
    name, day = x509.Name.from_rfc4514_string("CN=fake storage"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("*.googleapis.com")]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)


@contextlib.contextmanager
def running(monkeypatch, folder):
    """A fake that this process and its children reach in place of Cloud Storage."""
    fake, certificate = FakeStorage(), folder / "fake-storage.pem"
    _write_certificate(certificate)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.fake, server.tls = fake, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificate)
        fake.address = f"http://127.0.0.1:{server.server_port}"
        variables = {
            "STORAGE_EMULATOR_HOST": fake.address,
            "https_proxy": fake.address,
            "no_proxy": "127.0.0.1,localhost",
            "CURL_CA_BUNDLE": str(certificate),
            # With a token at hand, TensorFlow looks for no credentials.
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "anonymous",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield fake
        finally:
            server.shutdown()
