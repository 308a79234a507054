"""What the operator supplies to every tenant: skills by name, and what the server's file names.

A tenant gets copies in its own catalog, so nothing that one does to them can reach another.
"""

from dataclasses import replace
from pathlib import Path
from typing import cast

from retinue.catalog.skills import StoredSkill
from retinue.core.errors import InvalidInput
from retinue.definitions.environments import Container, Environment, Sandbox
from retinue.definitions.inputs import File, Input, Memory, Repository, Skill
from retinue.server.agents.translation import SUPPLIED
from retinue.server.context import Call
from retinue.service.host import DEFAULT_TENANT
from retinue.service.inputs import Declared
from retinue.threads import to_thread


async def skill_folders(call: Call) -> dict[str, Path]:
    """The operator's skills, each by the name of its folder."""

    def find(root: Path) -> dict[str, Path]:
        found = root.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")
        return {file.parent.name: file.parent for file in sorted(found)}

    root = call.server.settings.skills
    return await to_thread(find, root) if root else {}


async def supplied_skill(call: Call, name: str) -> StoredSkill:
    """The tenant's copy, which gets a new version whenever the folder has changed."""
    if (folder := (folders := await skill_folders(call)).get(name)) is None:
        raise InvalidInput(
            f"This server supplies no anthropic skill {name!r} (it has: "
            f"{', '.join(folders) or 'none'}). Its operator can add one to RETINUE_SKILLS, or you "
            "can upload it and attach it as custom."
        )
    return await call.catalog.skills.add(folder, if_changed=True, supplied_as=name)


class Supplies:
    """For one new session, whose expert may be `of_file`."""

    def __init__(self, call: Call, *, of_file: bool) -> None:
        self._call, self._own = call, call.owners_catalog
        self._operators = call.server.host.tenancy(DEFAULT_TENANT).inputs.catalog
        self._copies = (
            of_file and call.server.settings.share_file and call.key.tenant != DEFAULT_TENANT
        )

    async def adopt(self, declared: Declared, /) -> Declared:
        if isinstance(declared, Skill) and declared.id.startswith(SUPPLIED):
            skill = await supplied_skill(self._call, declared.id.removeprefix(SUPPLIED))
            return cast(Declared, Skill(skill.id))
        return cast(Declared, await self._copy(declared)) if self._copies else declared

    async def environment(self, declared: Environment | None) -> Environment | None:
        if not (self._copies and isinstance(declared, Sandbox | Container)):
            return declared
        secrets = [replace(x, credential=await self._token(x.credential)) for x in declared.secrets]
        return replace(declared, secrets=secrets)

    async def _token(self, id: str) -> str:
        secret = await self._operators.credentials.secret(id)
        return (await self._own.credentials.named(id, secret)).id

    async def _copy(self, declared: Input | Skill) -> Input | Skill:
        """A memory store is copied without its memories, which are the default tenant's own."""
        source, own = self._operators, self._own
        match declared:
            case File():
                file = await source.files.get(declared.id)
                name, type = file.name, file.media_type
                with await source.files.open(file) as content:
                    copy = await own.files.add(content, name=name, media_type=type, reuse=True)
                return replace(declared, id=copy.id)
            case Skill():
                version = await source.skills.version(declared.id, declared.version)
                with await source.skills.open(version) as bundle:
                    skill = await own.skills.add(bundle, if_changed=True)
                return Skill(skill.id, version=skill.version_id)
            case Memory():
                store = await source.memories.records.get(declared.id)
                store = await own.memories.named(store.name, description=store.description)
                return replace(declared, id=store.id)
            case Repository(credential=str(id)):
                return replace(declared, credential=await self._token(id))
        return declared
