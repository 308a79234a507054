"""A webhook receiver on loopback, which checks each post with the `standardwebhooks` package."""

import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + b64encode(b"thirty-two bytes, for tests only").decode()


class Receiver:
    """It answers `status`, once `open` is set. `posts` are the (id, payload) that it accepted."""

    def __init__(self):
        self.status, self.posts, self.attempts = 204, [], 0
        self.raw = {}  # by id, the body and the headers
        self.open, self._changed = threading.Event(), threading.Condition()
        self.open.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                payload = Webhook(SECRET).verify(body, dict(self.headers))
                receiver.raw[self.headers["webhook-id"]] = body.decode(), dict(self.headers)
                self.send_response(receiver._take(self.headers["webhook-id"], payload))
                self.end_headers()

            def log_message(self, *_): ...

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.handle_error = lambda *_: None  # A sender that was killed
        self._server.server_bind()
        self._server.server_activate()
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def wait_until(self, condition):
        with self._changed:
            assert self._changed.wait_for(condition, 50)

    def _take(self, id, payload):
        with self._changed:
            self.attempts += 1
            status = self.status
            self._changed.notify_all()
        self.open.wait()
        with self._changed:
            self.posts += [(id, payload)] if status < 300 else []
            self._changed.notify_all()
        return status
