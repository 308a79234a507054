"""An OAuth token endpoint on loopback. Each refresh token that it accepts works once."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


class TokenEndpoint:
    """`requests` holds each form with its Authorization header. `reply` overrides the answer."""

    def __init__(self, access_token="access-good"):
        self.access_token, self.refresh_token = access_token, "refresh-1"
        self.requests, self.reply = [], None
        self.asked, self.open = threading.Event(), threading.Event()
        self.open.set()

    def __enter__(self):
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = self.rfile.read(int(self.headers["content-length"])).decode()
                status, body = endpoint._answer(form, self.headers["authorization"])
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/token"
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, text, authorization):
        self.requests.append((form := dict(parse_qsl(text)), authorization))
        self.asked.set()
        self.open.wait()
        if self.reply:
            return self.reply
        if form.get("refresh_token") != self.refresh_token:
            echo = {"form": form, "text": text, "authorization": authorization}
            return 400, json.dumps({"error": "invalid_grant", **echo})
        self.refresh_token = f"refresh-{len(self.requests) + 1}"
        tokens = {"access_token": self.access_token, "refresh_token": self.refresh_token}
        return 200, json.dumps({"token_type": "Bearer", "expires_in": 3600, **tokens})
