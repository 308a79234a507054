"""`/v1/skills`, and their versions. The operator's can be read, under their names."""

from functools import partial
from typing import IO, Literal

from fastapi import Response

from retinue.catalog import skills as stored
from retinue.catalog.bundles import SkillSource
from retinue.core.errors import InvalidInput
from retinue.protocols.managed.skill_models import (
    DeletedSkill,
    DeletedSkillVersion,
    NewSkill,
    NewSkillVersion,
    Shaped,
    Skill,
    SkillVersion,
)
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.downloads import DESCRIBED, download
from retinue.server.paging import LongLimit, Page, position
from retinue.server.responses import respond
from retinue.server.supplies import skill_folders, supplied_skill
from retinue.server.uploads import Upload, Uploaded, described

router = keyed_router("/v1/skills", "skills", uploads=True)

_FILES = {"files[]", "files"}
_IGNORED = {*_FILES, "files[][]"}  # Under the last, older Python SDKs repeat the files as text.


@router.post("", response_model=Skill, openapi_extra=described(NewSkill, "files[]", many=True))
async def create_skill(call: Caller, shape: Shaped, upload: Uploaded) -> Response:
    """Send the skill's files, each named by its path, or one zip of them."""
    source, fields = _source(upload), upload.fields(NewSkill, besides=_IGNORED)
    name, also = fields.display_name or fields.display_title, call.also(shape.skill)
    skill = await call.catalog.skills.create(source, display_name=name, also=also)
    return respond(shape.skill(skill))


@router.get("", response_model=Page[Skill])
async def list_skills(
    call: Caller,
    shape: Shaped,
    source: Literal["custom", "anthropic", "anthropic_example", "plugin"] = "custom",
    limit: LongLimit = 20,
    page: str | None = None,
) -> Response:
    """The tenant's own, newest first, or the operator's by name."""
    if source == "custom":
        found = await call.catalog.skills.records.matching(
            lambda skill: not skill.supplied_as, cursor=page or None, limit=limit
        )
        return respond(shape.page([shape.skill(each) for each in found.items], found.next))
    names = list(await skill_folders(call)) if source == "anthropic" else []
    end = (start := position(page) or 0) + limit
    data = [shape.skill(await supplied_skill(call, name)) for name in names[start:end]]
    return respond(shape.page(data, str(end) if end < len(names) else None))


@router.get("/{skill_id}", response_model=Skill)
async def get_skill(call: Caller, shape: Shaped, skill_id: str) -> Response:
    return respond(shape.skill(await _find(call, skill_id)))


@router.delete("/{skill_id}")
async def delete_skill(call: Caller, skill_id: str) -> DeletedSkill:
    """With all its versions."""
    await call.catalog.skills.delete(skill_id)
    return DeletedSkill(id=skill_id, skill_id=skill_id)


@router.post(
    "/{skill_id}/versions",
    response_model=SkillVersion,
    openapi_extra=described(NewSkillVersion, "files[]", many=True),
)
async def create_skill_version(
    call: Caller, shape: Shaped, skill_id: str, upload: Uploaded
) -> Response:
    source, also = _source(upload), call.also(partial(shape.version, skill_id=skill_id))
    upload.fields(NewSkillVersion, besides=_IGNORED)
    version = await call.catalog.skills.add_version(skill_id, source, also=also)
    return respond(shape.version(version, skill_id))


@router.get("/{skill_id}/versions", response_model=Page[SkillVersion])
async def list_skill_versions(
    call: Caller, shape: Shaped, skill_id: str, limit: LongLimit = 20, page: str | None = None
) -> Response:
    skill = await _find(call, skill_id)
    found = await call.catalog.skills.versions.page(
        parent=skill.id, cursor=page or None, limit=limit
    )
    return respond(shape.page([shape.version(each, skill_id) for each in found.items], found.next))


@router.get("/{skill_id}/versions/{version}", response_model=SkillVersion)
async def get_skill_version(call: Caller, shape: Shaped, skill_id: str, version: str) -> Response:
    return respond(shape.version(await _version(call, skill_id, version), skill_id))


@router.get("/{skill_id}/versions/{version}/content", response_class=Response, responses=DESCRIBED)
async def download_skill_version(call: Caller, skill_id: str, version: str) -> Response:
    found = await _version(call, skill_id, version)
    return download(await call.catalog.skills.open(found), f"{found.name}.zip", "application/zip")


@router.delete("/{skill_id}/versions/{version}")
async def delete_skill_version(call: Caller, skill_id: str, version: str) -> DeletedSkillVersion:
    """Not as `latest`: a repeated request would delete a second version."""
    deleted = await call.catalog.skills.delete_version(skill_id, _numbered(version))
    return DeletedSkillVersion(id=version, skill_version_id=deleted.id)


async def _find(call: Call, id: str) -> stored.StoredSkill:
    if id in await skill_folders(call):
        return await supplied_skill(call, id)
    return await call.catalog.skills.records.get(id)


async def _version(call: Call, skill_id: str, version: str) -> stored.SkillVersion:
    """An operator's skill is as its folder has it now, whichever version is asked for."""
    skill = await _find(call, skill_id)
    latest = version == "latest" or skill.supplied_as is not None
    return await call.catalog.skills.version(skill.id, None if latest else _numbered(version))


def _numbered(version: str) -> int | str:
    return int(version) if version.isascii() and version.isdigit() else version


def _source(upload: Upload) -> SkillSource:
    if not (parts := upload.files(_FILES)):
        raise InvalidInput("files: send the skill's files, or one zip of them.")
    if len(parts) == 1 and not parts[0].filename.lower().endswith(".md"):
        return upload.open(parts[0])
    contents: dict[str, IO[bytes]] = {}
    for part in parts:
        if part.filename in contents:
            raise InvalidInput(
                f"files: two are named {part.filename!r:.200}. Name each by its path."
            )
        contents[part.filename] = upload.open(part)
    return contents
