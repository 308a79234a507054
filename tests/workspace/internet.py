"""Names under .test that lead to loopback, a certificate for them, and registries of packages."""

import hashlib
import io
import json
import socket
import ssl
import tarfile
import zipfile
from contextlib import contextmanager

import trustme

from tests.workspace.servers import serve


class Internet:
    """`looked_up` are the names that this process has asked for."""

    def __init__(self, folder, patch):
        self.looked_up = []
        self._authority = trustme.CA()
        self._authority.cert_pem.write_to_path(folder / "authority.pem")
        patch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
        patch.setenv("PIP_CONFIG_FILE", "/dev/null")
        patch.setenv("NPM_CONFIG_USERCONFIG", "/dev/null")
        for name in "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "NPM_CONFIG_REGISTRY":
            patch.delenv(name, raising=False)
            patch.delenv(name.lower(), raising=False)
        real = socket.getaddrinfo

        def getaddrinfo(host, *rest, **options):
            self.looked_up.append(host)
            if not (host.endswith(".test") or host in ("localhost", "127.0.0.1")):
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
            return real("127.0.0.1", *rest, **options)

        patch.setattr(socket, "getaddrinfo", getaddrinfo)

    @contextmanager
    def serve(self, answer, name, scheme, trusted=True):
        tls = None
        if scheme == "https":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            (self._authority if trusted else trustme.CA()).issue_cert(name).configure_cert(tls)
        with serve(answer, tls=tls) as server:
            server.url = f"{scheme}://{name}:{server.server_port}"
            yield server


def _wheel(version):
    info = f"greeting-{version}.dist-info"
    files = {
        "greeting.py": f"def main():\n    print('pip {version}')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: greeting\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ngreet = greeting:main\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def _tarball(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


_ABOUT = {"name": "hail", "version": "1.0.0", "bin": {"hail": "index.js"}}
_SCRIPT = "#!/usr/bin/env node\nconsole.log('npm 1')\n"
_HAIL = _tarball({"package/package.json": json.dumps(_ABOUT), "package/index.js": _SCRIPT})
_WHEELS = {f"greeting-{version}-py3-none-any.whl": _wheel(version) for version in "12"}


def registry(request):
    """The Python package `greeting`, in versions 1 and 2, and the npm package `hail`."""
    path, secure = request.path, isinstance(request.connection, ssl.SSLSocket)
    if path == "/simple/greeting/":
        links = "".join(f'<a href="/{name}">{name}</a>' for name in _WHEELS)
        return 200, {"Content-Type": "text/html"}, links.encode()
    if path == "/hail":
        url = f"{'https' if secure else 'http'}://{request.headers['Host']}/hail.tgz"
        version = {**_ABOUT, "dist": {"tarball": url, "shasum": hashlib.sha1(_HAIL).hexdigest()}}
        about = {"name": "hail", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        return 200, {"Content-Type": "application/json"}, json.dumps(about).encode()
    body = {**_WHEELS, "hail.tgz": _HAIL}.get(path[1:])
    return (200, {}, body) if body else (404, {}, b"")
