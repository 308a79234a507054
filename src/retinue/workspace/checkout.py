"""Checking a repository out with the `git` program.

A secret reaches git in its environment alone, so it is in no argument and in no file.
"""

import base64
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from retinue.catalog.redaction import redact
from retinue.core.errors import Refused
from retinue.core.manifest import PinnedRepository
from retinue.workspace.processes import Finished, Launch, run

if TYPE_CHECKING:
    from retinue.workspace.addresses import AddressGuard

# Set for hooks and the like, these would point git at the caller's own repository.
_FOREIGN = re.compile("GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|TRACE.*|CURL_.*)")
_PINS_ADDRESSES = (2, 37)


@dataclass(frozen=True)
class _Git:
    repository: PinnedRepository
    env: dict[str, str]
    secrets: tuple[str, ...]
    timeout: float
    cwd: Path

    async def attempt(self, *arguments: str) -> Finished:
        launch = Launch(["git", *arguments], self.env, self.cwd)
        try:
            return await run(launch, timeout=self.timeout, output_bytes=2**20)
        except FileNotFoundError:
            raise self.failure("git is not installed") from None

    async def __call__(self, *arguments: str) -> str:
        finished = await self.attempt(*arguments)
        if finished.status is None:
            raise self.failure(f"it took over {self.timeout:g} s (Limits.checkout_time)")
        if finished.status != 0:
            raise self.failure(finished.output.strip())
        return finished.output.strip()

    def failure(self, why: str) -> Refused:
        why = redact(why, self.secrets)  # A server may echo what it was sent.
        if "could not read Username" in why:
            why = "the server refused the credential" if self.secrets else "it needs a credential"
        elif re.search(r"error: 30\d", why):
            why = "the server redirects it. Use the URL that it leads to"
        return Refused(
            f"Cannot check out {self.repository} at {self.repository.mount!r}: "
            f"{why[-1000:].rstrip('.')}.",
            code="repository_unavailable",
        )


async def check_out(
    repository: PinnedRepository,
    secret: str | None,
    target: Path,
    guard: "AddressGuard",
    timeout: float,
) -> str:
    """Clone it into the new folder `target`, and return the commit that is checked out."""
    url, config = repository.url, {"core.hooksPath": os.devnull, "maintenance.auto": "false"}
    git = _Git(repository, _environment(repository.untrusted), (), timeout, target.parent)
    if repository.untrusted:
        url, pinned = await _guarded(git, guard)
        config |= pinned
    if secret is not None:
        pair = secret if ":" in secret else f"x-access-token:{secret}"
        basic = base64.b64encode(pair.encode()).decode()
        git = replace(git, secrets=(basic, pair.partition(":")[2] or secret))
        # After a redirect, git would send the header to the new host too.
        config |= {f"http.{url}.extraHeader": f"Authorization: Basic {basic}"}
        config |= {"http.followRedirects": "false", "credential.helper": ""}
    git = replace(git, env=_configured(git.env, config))

    # Without --no-local, the clone of a path would share its objects' inodes with the source.
    options = ["--quiet", "--no-local", "--template=", "--origin=origin"]
    options += ["--no-checkout"] if repository.ref else []
    await git("clone", *options, "--", url, str(target))
    git = replace(git, cwd=target)
    if (ref := repository.ref) and (await git.attempt("checkout", "-q", ref, "--")).status != 0:
        await git("fetch", "--quiet", "origin", ref)  # Such as refs/pull/1/head.
        await git("checkout", "--quiet", "--detach", "FETCH_HEAD")
    head = await git.attempt("rev-parse", "--verify", "--quiet", "HEAD")
    if head.status != 0:
        raise git.failure("its default branch has no commit. Name a ref")
    return head.output.split()[-1]


async def _guarded(git: _Git, guard: "AddressGuard") -> tuple[str, dict[str, str]]:
    """The URL, and the settings that keep git to the addresses that were checked."""
    to = await guard.check(git.repository.url)
    if tuple(map(int, re.findall(r"\d+", await git("version"))[:2])) < _PINS_ADDRESSES:
        raise git.failure("an untrusted URL needs git 2.37 or later")
    config = {"http.followRedirects": "false"}
    if ":" not in to.host:
        addresses = ",".join(f"[{a}]" if a.version == 6 else str(a) for a in to.addresses)
        config["http.curloptResolve"] = f"{to.host}:{to.port}:{addresses}"
    return to.url, config


def _environment(untrusted: bool) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not _FOREIGN.fullmatch(name)}
    if untrusted:
        env = {name: env[name] for name in ("PATH", "GIT_SSL_CAINFO") if name in env}
        env |= {"HOME": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ALLOW_PROTOCOL": "http:https"}
    return env | {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "LC_ALL": "C"}


def _configured(env: dict[str, str], config: dict[str, str]) -> dict[str, str]:
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    settings = {"GIT_CONFIG_COUNT": str(first + len(config))}
    for number, (key, value) in enumerate(config.items(), start=first):
        settings |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env | settings
