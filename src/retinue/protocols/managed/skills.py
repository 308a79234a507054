"""`/v1/skills`, and their versions."""

from datetime import datetime
from typing import IO, Literal

from fastapi import Response

from retinue.catalog import skills as stored
from retinue.catalog.bundles import SkillSource
from retinue.core.errors import InvalidInput
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.downloads import DESCRIBED, download
from retinue.server.paging import LongLimit, Page, page_of
from retinue.server.uploads import Upload, Uploaded, described
from retinue.server.wire import Label, Wire, moment

router = keyed_router("/v1/skills", "skills", uploads=True)

_FILES = {"files[]", "files"}


class NewSkill(Wire):
    display_name: Label | None = None


class NewSkillVersion(Wire):
    pass


class SkillOrigin(Wire):
    type: Literal["custom"] = "custom"


class Skill(Wire):
    type: Literal["skill"] = "skill"
    id: str
    display_name: str
    latest_version_id: str
    source: SkillOrigin
    created_at: datetime
    updated_at: datetime


class SkillVersion(Wire):
    type: Literal["skill_version"] = "skill_version"
    id: str
    skill_id: str
    name: str
    description: str
    created_at: datetime


class DeletedSkill(Wire):
    type: Literal["skill_deleted"] = "skill_deleted"
    id: str
    skill_id: str


class DeletedSkillVersion(Wire):
    type: Literal["skill_version_deleted"] = "skill_version_deleted"
    id: str
    skill_version_id: str


@router.post("", openapi_extra=described(NewSkill, "files[]", many=True))
async def create_skill(call: Caller, upload: Uploaded) -> Skill:
    """Send the skill's files, each named by its path, or one zip of them."""
    source, name = _source(upload), upload.fields(NewSkill, besides=_FILES).display_name
    return _show(await call.catalog.skills.create(source, display_name=name, also=call.also(_show)))


@router.get("")
async def list_skills(
    call: Caller,
    source: Literal["custom", "anthropic", "anthropic_example", "plugin"] = "custom",
    limit: LongLimit = 20,
    page: str | None = None,
) -> Page[Skill]:
    """Newest first. Every skill here is `custom`."""
    if source != "custom":
        return Page(data=[])
    found = await call.catalog.skills.records.page(cursor=page or None, limit=limit)
    return page_of(found, _show)


@router.get("/{skill_id}")
async def get_skill(call: Caller, skill_id: str) -> Skill:
    return _show(await call.catalog.skills.records.get(skill_id))


@router.delete("/{skill_id}")
async def delete_skill(call: Caller, skill_id: str) -> DeletedSkill:
    """With all its versions."""
    await call.catalog.skills.delete(skill_id)
    return DeletedSkill(id=skill_id, skill_id=skill_id)


@router.post("/{skill_id}/versions", openapi_extra=described(NewSkillVersion, "files[]", many=True))
async def create_skill_version(call: Caller, skill_id: str, upload: Uploaded) -> SkillVersion:
    source, also = _source(upload), call.also(_show_version)
    upload.fields(NewSkillVersion, besides=_FILES)
    return _show_version(await call.catalog.skills.add_version(skill_id, source, also=also))


@router.get("/{skill_id}/versions")
async def list_skill_versions(
    call: Caller, skill_id: str, limit: LongLimit = 20, page: str | None = None
) -> Page[SkillVersion]:
    skill = await call.catalog.skills.records.get(skill_id)
    found = await call.catalog.skills.versions.page(
        parent=skill.id, cursor=page or None, limit=limit
    )
    return page_of(found, _show_version)


@router.get("/{skill_id}/versions/{version}")
async def get_skill_version(call: Caller, skill_id: str, version: str) -> SkillVersion:
    return _show_version(await _version(call, skill_id, version))


@router.get("/{skill_id}/versions/{version}/content", response_class=Response, responses=DESCRIBED)
async def download_skill_version(call: Caller, skill_id: str, version: str) -> Response:
    found = await _version(call, skill_id, version)
    path = call.catalog.skills.path(found.id)
    return await download(path, f"{found.name}.zip", "application/zip")


@router.delete("/{skill_id}/versions/{version}")
async def delete_skill_version(call: Caller, skill_id: str, version: str) -> DeletedSkillVersion:
    """By its id alone: a repeated request for `latest` would delete a second version."""
    deleted = await call.catalog.skills.delete_version(skill_id, version)
    return DeletedSkillVersion(id=deleted.id, skill_version_id=deleted.id)


async def _version(call: Call, skill_id: str, version: str) -> stored.SkillVersion:
    return await call.catalog.skills.version(skill_id, None if version == "latest" else version)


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


def _show(skill: stored.StoredSkill) -> Skill:
    return Skill(
        id=skill.id,
        display_name=skill.display_name,
        latest_version_id=skill.version_id,
        source=SkillOrigin(),
        created_at=moment(skill.created_at),
        updated_at=moment(skill.updated_at),
    )


def _show_version(version: stored.SkillVersion) -> SkillVersion:
    return SkillVersion(
        id=version.id,
        skill_id=version.parent,
        name=version.name,
        description=version.description,
        created_at=moment(version.created_at),
    )
