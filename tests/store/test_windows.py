"""No Windows is at hand, so this hides what Windows lacks from a Python on Linux."""

import subprocess
import sys

IMPORT_EVERYTHING = """
import asyncio, builtins, importlib, os, pkgutil, signal, socket, sys

MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "termios", "tty"}
NAMES = {
    os: "O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK O_PATH chown fchmod fork fwalk getegid "
    "geteuid getgid getpgid getuid killpg mkfifo setsid statvfs sync uname",
    signal: "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 SIGWINCH",
    socket: "AF_UNIX",
}

# Only our own code is kept from them: other packages ask sys.platform, and would be misled.
def is_ours(frame):
    return frame.f_globals.get("__name__", "").partition(".")[0] == "retinue"

class Lacking(type(os)):
    def __getattribute__(self, name):
        if name in NAMES[self].split() and is_ours(sys._getframe(1)):
            raise AttributeError(f"Windows has no {name}")
        return super().__getattribute__(name)

def guarded(name, *arguments, original=builtins.__import__, **options):
    if name in MODULES and is_ours(sys._getframe(1)):
        raise ModuleNotFoundError(f"Windows has no {name}")
    return original(name, *arguments, **options)

builtins.__import__ = guarded
for module in NAMES:
    module.__class__ = Lacking

import retinue

for module in pkgutil.walk_packages(retinue.__path__, "retinue."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


def test_every_module_imports_without_what_windows_lacks():
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], check=True)
