"""Docker or Podman, set to give a command what bubblewrap would."""

import csv
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from retinue.core.errors import Refused
from retinue.core.resolver import WORKSPACE
from retinue.workspace.mounts import Mount
from retinue.workspace.processes import Finished, Launch, run

ENGINE_VARIABLE = "RETINUE_CONTAINER_ENGINE"
ANSWER_TIME = 60.0

_CONFINED = ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges")


@dataclass(frozen=True)
class ContainerEngine:
    program: str

    @classmethod
    def find(cls) -> "ContainerEngine":
        names = [chosen] if (chosen := os.environ.get(ENGINE_VARIABLE)) else ["podman", "docker"]
        if program := next(filter(None, map(shutil.which, names)), None):
            return cls(program)
        raise Refused(
            f"The container cannot start: {' or '.join(names)} is not installed. Install it, or "
            "give the session the environment Sandbox().",
            code="sandbox_unavailable",
        )

    async def pull(self, image: str, timeout: float) -> None:
        """Unless it is here already."""
        if not await self.has(image):
            await self._must(f"fetch the image {image}", "pull", "--quiet", image, timeout=timeout)

    async def has(self, image: str) -> bool:
        return (await self._ask("image", "inspect", "--format={{.Id}}", image)).status == 0

    async def commit(self, name: str, image: str, timeout: float) -> None:
        await self._must(f"save the image {image}", "commit", name, image, timeout=timeout)

    async def remove(self, name: str) -> None:
        await self._ask("kill", name)
        await self._ask("rm", "--force", name)

    def launch(
        self,
        image: str,
        name: str,
        argv: Sequence[str],
        mounts: Sequence[Mount],
        quotas: Mapping[str, int],
        *,
        network: bool,
        kept: bool = False,
    ) -> Launch:
        """A container that is `kept` runs as root and may change its image, to be committed."""
        options = [
            *("--interactive", f"--name={name}", "--hostname=sandbox", "--log-driver=none"),
            *([] if network else ["--network=none"]),
            *([] if kept else ["--rm", *_CONFINED, *self._as_this_user()]),
            *([] if any(m.target == "/tmp" for m in mounts) else ["--tmpfs=/tmp:exec,mode=1777"]),
            *(["--http-proxy=false"] if self._is_podman else []),
            *_limits(quotas),
            *map(_bind, mounts),
            *(f"--workdir={WORKSPACE}", f"--entrypoint={argv[0]}"),
        ]
        return Launch([self.program, "run", *options, image, *argv[1:]], os.environ, Path("/"))

    @property
    def _is_podman(self) -> bool:
        return "podman" in Path(self.program).name

    def _as_this_user(self) -> list[str]:
        """So that the files which it makes are ours to read and remove."""
        user = f"--user={os.getuid()}:{os.getgid()}"
        return [user, "--userns=keep-id"] if self._is_podman and os.getuid() else [user]

    async def _ask(self, *arguments: str, timeout: float = ANSWER_TIME) -> Finished:
        launch = Launch([self.program, *arguments], os.environ, Path(tempfile.gettempdir()))
        return await run(launch, timeout=timeout, output_bytes=2000)

    async def _must(self, what: str, *arguments: str, timeout: float) -> None:
        if (done := await self._ask(*arguments, timeout=timeout)).status != 0:
            why = done.output.strip() if done.status else f"It took over {timeout:g} s."
            raise Refused(
                f"{Path(self.program).name} cannot {what}. {why}", code="sandbox_unavailable"
            )


def _limits(quotas: Mapping[str, int]) -> Iterator[str]:
    """The kernel's, which leave the supervisor room to notice first, and say why."""
    if memory := quotas.get("memory"):
        hard = memory + memory // 4
        yield from (f"--memory={hard}", f"--memory-swap={hard}", f"--shm-size={memory}")
    if processes := quotas.get("processes"):
        yield f"--pids-limit={2 * processes}"


def _bind(mount: Mount) -> str:
    """Both engines read the option as a line of CSV."""
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields if mount.writable else [*fields, "ro=true"])
    return f"--mount={line.getvalue()}"
