"""Loopback servers: one that answers as told, and one that serves a git repository."""

import base64
import os
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.programs import require


@contextmanager
def serve(answer, host="127.0.0.1", tls=None):
    """`answer(request)` gives a status, headers and a body, or a list of a body's pieces.

    The server has `url` and `paths`.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            status, headers, body = answer(self)
            self.send_response(status)
            pieces = body if isinstance(body, list) else [body]
            for name, value in {**headers, "Content-Length": sum(map(len, pieces))}.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(ConnectionError):
                for piece in pieces:
                    self.wfile.write(piece)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url, server.paths = f"http://{host}:{server.server_port}", []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    argv = [require("git"), "-C", folder, *identity, *arguments]
    return subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, **files):
    if not folder.exists():
        folder.mkdir(parents=True)
        git(folder, "init", "--initial-branch=main")
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def git_backend(parent, token=None, on_request=lambda: None):
    """Answers for the repositories in `parent`, by way of `git http-backend`."""
    expected = "Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()

    def answer(request):
        on_request()
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if token and request.headers.get("Authorization") != expected:
            return 401, {"WWW-Authenticate": 'Basic realm="git"'}, b""
        path, _, query = request.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": str(parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        }
        argv = [require("git"), "http-backend"]
        output = subprocess.run(argv, env=env, input=body, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), headers, body

    return answer
