"""A sparse registry on loopback, after the cargo book's "Registry Index". It wants a login."""

import base64
import hashlib
import io
import json
import tarfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from tests.doubles.loopback import serving_http

CRATE = "tiny"


def _packed():
    files = {
        "Cargo.toml": f'[package]\nname = "{CRATE}"\nversion = "1.0.0"\nedition = "2021"\n',
        "src/lib.rs": 'pub const WORD: &str = "honest";\n',
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{CRATE}-1.0.0/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@contextmanager
def serving_crates(login=None):
    """It holds one crate. `paths` are those that were asked for."""
    mirror, crate = SimpleNamespace(paths=[]), _packed()
    expected = login and f"Basic {base64.b64encode(login.encode()).decode()}"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mirror.paths.append(self.path)
            body = pages.get(self.path)
            allowed = self.headers["Authorization"] == expected
            self.send_response((200 if body else 404) if allowed else 401)
            self.end_headers()
            self.wfile.write(body if body and allowed else b"")

        def log_message(self, *_):
            pass

    with serving_http(Handler) as server:
        mirror.port = server.server_port
        url = f"http://{f'{login}@' if login else ''}127.0.0.1:{mirror.port}"
        entry = {"name": CRATE, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        pages = {
            "/config.json": json.dumps({"dl": f"{url}/crates"}).encode(),
            "/ti/ny/tiny": json.dumps(
                entry | {"cksum": hashlib.sha256(crate).hexdigest()}
            ).encode(),
            "/crates/tiny/1.0.0/download": crate,
        }
        mirror.index = f"sparse+{url}/"
        mirror.config = f'source.crates-io.replace-with = "m"\nsource.m.registry = "{mirror.index}"'
        yield mirror
