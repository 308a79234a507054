"""Podman, with a store of its own and an image that needs no registry.

The image is a skeleton. Podman's own settings mount this machine's programs into it, read-only.
"""

import io
import json
import os
import shutil
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import machines_path, require, require_in_sandbox, unavailable

IMAGE = "localhost/skeleton:1"

_SHOWN = ["/usr", "/etc/alternatives", "/etc/ssl"]
_FOLDERS = """etc/apt/apt.conf.d etc/apt/preferences.d opt tmp var/cache/apt/archives/partial
    var/lib/apt/lists/partial var/lib/dpkg/info var/lib/dpkg/updates var/log/apt"""


def add_image(name, files=()):
    """`files` are texts by path."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for folder in _FOLDERS.split():
            entry = tarfile.TarInfo(folder)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(entry)
        for link in filter(Path.is_symlink, map(Path, ["/bin", "/sbin", "/lib", "/lib64"])):
            archive.add(link, link.name)
        own = {"etc/passwd": "root:x:0:0::/root:/bin/bash\n", "var/lib/dpkg/status": ""}
        for path, text in {**own, "etc/group": "root:x:0:\n", **dict(files)}.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    podman("import", "--quiet", "-", name, input=data.getvalue())


def podman(*arguments, input=None):
    program = os.environ["RETINUE_CONTAINER_ENGINE"]
    done = subprocess.run([program, *arguments], input=input, capture_output=True)
    if done.returncode:
        unavailable(f"podman cannot {arguments[0]} ({done.stderr.decode().strip()})")
    return done.stdout.decode()


@contextmanager
def serve(folder, patch):
    """Everything that this process and its children start uses it."""
    program, runtime = require("podman"), require("runc")
    require_in_sandbox("python3")
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/run"\n'
    )
    (folder / "containers.conf").write_text(
        f"""[containers]
volumes = {json.dumps([f"{path}:{path}:ro" for path in _SHOWN])}
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "{runtime}"
cgroup_manager = "cgroupfs"
events_logger = "none"
tmp_dir = "{folder}/tmp"
lock_type = "file"
"""
    )
    wrapper = folder / "podman"  # Podman needs programs of its own, which tests keep off PATH.
    wrapper.write_text(f'#!{shutil.which("sh")}\nPATH="{machines_path()}" exec {program} "$@"\n')
    wrapper.chmod(0o755)
    patch.setenv("CONTAINERS_STORAGE_CONF", str(folder / "storage.conf"))
    patch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))
    patch.setenv("RETINUE_CONTAINER_ENGINE", str(wrapper))
    add_image(IMAGE)
    podman("run", "--rm", "--network=none", IMAGE, "true")
    try:
        yield
    finally:
        podman("rm", "--all", "--force", "--time=0")
