"""PgBouncer in transaction mode, in front of the tests' own PostgreSQL."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.postgres import free_port
from tests.support.programs import require

# Far fewer connections than its clients have, handed round, and wiped after each transaction.
CONFIG = """
[databases]
* = host=127.0.0.1 port={behind}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 4
max_client_conn = 200
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
server_login_retry = 1
"""


@contextmanager
def pgbouncer(behind):
    """The port that it listens on. `behind` is PostgreSQL's."""
    program, port = require("pgbouncer", "/usr/sbin"), free_port()
    user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "users").write_text('"postgres" ""\n')
        (folder / "config").write_text(CONFIG.format(behind=behind, port=port))
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen([program, "config"], cwd=folder, stderr=log, **user) as process,
        ):
            try:
                while not _is_open(port):
                    assert process.poll() is None, (folder / "log").read_text()
                    time.sleep(0.02)
                yield port
            finally:
                process.kill()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
