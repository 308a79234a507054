"""`--attach` and `--repo`."""

import mimetypes
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from retinue import Document, File, Image, InvalidInput, LimitExceeded, Repository, Session
from retinue.cli.setup.loading import Loaded
from retinue.cli.setup.readiness import members_of, why_not_clonable, workspace_tools
from retinue.cli.setup.resources import CatalogSupplier
from retinue.core.acceptance import IMAGE_TYPES, accept_prompt, require_readable
from retinue.core.documents import is_text, signature_type
from retinue.core.manifest import PinnedFile, PinnedRepository
from retinue.service.limits import default_limits

_READERS = {"bash", "read", "grep"}
_REF = re.compile(r"(?P<location>(?:\w+://[^/]*/|[^/:]+:(?!//)|(?![^/]*:)).+)@(?P<ref>[^@]+)")


@dataclass(frozen=True)
class Attachments:
    files: Sequence[Path] = ()
    repositories: Sequence[str] = ()
    token_variable: str | None = None

    def split(self, loaded: Loaded) -> tuple["Attachments", list[Image | Document]]:
        """What goes into the workspace, and what with the prompt, since nobody could read it."""
        if self.token_variable and not self.repositories:
            raise InvalidInput("--repo-token-env goes with --repo.")
        if workspace_tools(loaded) & _READERS or any(s.expert.runtime for s in members_of(loaded)):
            return self, []
        if self.repositories:
            raise InvalidInput("No expert could read a repository. Give one the tool `read`.")
        limit = default_limits().prompt_bytes
        if sum(path.stat().st_size for path in self.files) > limit:
            raise LimitExceeded(
                f"A prompt takes {limit:,} bytes (Limits.prompt_bytes). For larger files, give an "
                "expert the tool `read`."
            )
        prompt_files = [_prompt_file(path) for path in self.files]
        if prompt_files:  # Refused now, before a session is made.
            require_readable(accept_prompt(prompt_files, default_limits()))
        return replace(self, files=()), prompt_files

    async def inputs(self, database: str) -> list[File | Repository]:
        inputs: list[File | Repository] = []
        for name, times in Counter(path.name for path in self.files).items():
            if times > 1:
                raise InvalidInput(f"Two attachments are named {name}. Rename one.")
        async with aclosing(CatalogSupplier(database)) as supplier:
            for given in self.repositories:
                location, ref = split_ref(given)
                if problem := why_not_clonable(location):
                    raise InvalidInput(problem)
                variable = self.token_variable
                credential = variable and await supplier.credential(variable, location)
                inputs.append(Repository(location, ref=ref, credential=credential))
            for path in self.files:
                inputs.append(File(await supplier.file(path), mount=path.name))
        return inputs


def split_ref(given: str) -> tuple[str, str | None]:
    """An `@` before the path is a user's name, as in `git@host:path`. Paths come out absolute."""
    parts = None if Path(given).exists() else _REF.fullmatch(given)
    location, ref = (parts["location"], parts["ref"]) if parts else (given, None)
    if re.match("[^/]+:", location):
        return location, ref
    if not Path(location).exists():
        raise InvalidInput(f"There is no repository at {location}.")
    return str(Path(location).resolve()), ref


async def attach_anew(session: Session, inputs: Sequence[File | Repository]) -> None:
    """What the session has already is left alone, and a file that has changed is replaced."""
    for input in inputs:
        pinned = session.manifest.inputs
        if isinstance(input, Repository):
            held = [(p.url, p.ref) for p in pinned if isinstance(p, PinnedRepository)]
            if (input.url, input.ref) not in held:
                await session.attach(input)
        else:
            files = {p.mount: p.file_id for p in pinned if isinstance(p, PinnedFile)}
            if (old := files.get(input.mount or "")) != input.id:
                await session.attach(replace(input, replaces=old and input.mount))


def _prompt_file(path: Path) -> Image | Document:
    if not (data := path.read_bytes()):
        raise InvalidInput(f"{path} is empty.")
    media_type = signature_type(data) or mimetypes.guess_type(path)[0] or "application/octet-stream"
    if media_type in IMAGE_TYPES:
        return Image(data, media_type)
    document = Document(data, media_type, path.name)
    return Document(data, "text/plain", path.name) if is_text(document) else document
