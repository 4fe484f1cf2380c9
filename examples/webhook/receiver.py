"""Print each webhook message whose signature is right. Run it as `python3 receiver.py 127.0.0.1:8080`."""

import hmac
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        digest = hmac.new(os.environ["WEBHOOK_SECRET"].encode(), body, "sha256").hexdigest()
        is_signed = hmac.compare_digest(self.headers.get("X-Driftline-Signature", ""), f"sha256={digest}")
        if is_signed:
            print(body.decode(), flush=True)
        self.send_response(204 if is_signed else 403)
        self.end_headers()


host, port = sys.argv[1].split(":")
HTTPServer((host, int(port)), Handler).serve_forever()
