"""A folder, served with the two headers by which a client knows a Hugging Face hub."""

import http.server


class HubHandler(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"tag"')
        super().end_headers()
