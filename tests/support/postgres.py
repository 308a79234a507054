"""A PostgreSQL server of the tests' own, on loopback."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.programs import require


def programs():
    """The folder of PostgreSQL's programs, which Debian keeps off PATH."""
    packaged = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return Path(require("initdb", packaged[-1].parent if packaged else None)).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """Unless it is `durable`, it never waits for the disk."""

    def __init__(self, *, durable=False):
        self._programs = programs()
        self._durable = durable
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        self.port = free_port()

    def __enter__(self):
        in_memory = not self._durable and Path("/dev/shm").is_dir()
        roomy = in_memory and shutil.disk_usage("/dev/shm").free > 2**31
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-", dir="/dev/shm" if roomy else None))
        if self._user:
            shutil.chown(self._folder, self._user["user"])
        options = ["--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C"]
        subprocess.run(
            [self._programs / "initdb", *options, "--no-sync", "data"],
            cwd=self._folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **self._user,
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
            "dynamic_shared_memory_type": "mmap",  # In its folder, so a kill leaves none behind.
            "wal_retrieve_retry_interval": "100ms",
        }
        if self._durable:
            settings["wal_keep_size"] = "256MB"  # for a standby that is catching up
        else:
            settings |= {"fsync": "off", "full_page_writes": "off", "max_wal_size": "128MB"}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        log = self._folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *flags],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self._user,
            )
        probe = [self._programs / "pg_isready", "--quiet", "--dbname", self.url()]
        while subprocess.run(probe).returncode:
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.02)

    def stop(self, *, crash=False):
        """With `crash` there is no checkpoint, and the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait()

    @contextmanager
    def standby(self, *, synchronous=False):
        with Server(durable=self._durable) as standby:
            standby.follow(self, synchronous=synchronous)
            yield standby

    def follow(self, primary, *, synchronous):
        """Become its standby, from a base backup."""
        self.stop(crash=True)
        shutil.rmtree(data := self._folder / "data")
        backup = [
            self._programs / "pg_basebackup",
            "-d",
            primary.url(),
            "-D",
            data,
            "-RN",
            "-cfast",
        ]
        subprocess.run(backup, check=True, cwd=self._folder, **self._user)
        with (data / "postgresql.auto.conf").open("a") as settings:
            settings.write("synchronous_standby_names = ''\n")  # Once promoted, it is alone.
        self.start()
        if synchronous:
            primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.sql("SELECT pg_reload_conf()")
        wanted = f"streaming|{'sync' if synchronous else 'async'}"
        while primary.sql("SELECT state, sync_state FROM pg_stat_replication") != wanted:
            assert self.sql("SELECT pg_is_in_recovery()") == "t"

    def kill(self):
        """SIGKILL to every one of its processes, as when its machine is lost."""
        self._process.send_signal(signal.SIGSTOP)
        for process in psutil.Process(self._process.pid).children():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.kill()
        self._process.wait()

    def url(self, name="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}?sslmode=disable"

    def sql(self, statement, url=None):
        """What a statement prints. It works with or without a running event loop."""
        psql = [self._programs / "psql", "-XAtq", "--dbname", url or self.url(), "-c", statement]
        env = {**os.environ, "PGOPTIONS": "-c search_path=retinue"}
        return subprocess.run(
            psql, check=True, text=True, env=env, stdout=subprocess.PIPE
        ).stdout.strip()

    def create(self, template="template0"):
        """The name of a new database."""
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        return name

    def drop(self, name):
        self.sql(f"DROP DATABASE {name} WITH (FORCE)")
