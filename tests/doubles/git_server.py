"""One repository over git's smart HTTP protocol, on loopback. Git itself gives the answers."""

import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from tests.doubles.loopback import serving_http


@contextmanager
def serving_git(repository):
    def upload_pack(*options, request=b""):
        command = ["git", "upload-pack", "--stateless-rpc", *options, repository]
        return subprocess.run(command, input=request, capture_output=True).stdout

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heading = b"001e# service=git-upload-pack\n0000"
            self._reply("advertisement", heading + upload_pack("--advertise-refs"))

        def do_POST(self):
            self._reply("result", upload_pack(request=self._body()))

        def _body(self):
            if length := self.headers["Content-Length"]:
                return self.rfile.read(int(length))
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return body

        def _reply(self, kind, body):
            self.send_response(200)
            self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with serving_http(Handler) as server:
        yield f"http://127.0.0.1:{server.server_port}/repository"
