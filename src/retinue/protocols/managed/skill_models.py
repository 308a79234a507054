"""Skills on the wire. Under the beta header `skills-2025-10-02` they take their older shape."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Depends, Request

from retinue.catalog import skills as stored
from retinue.server.wire import Label, Wire, moment

OLDER = "skills-2025-10-02"


class NewSkill(Wire):
    """`display_title` is the older name of `display_name`."""

    display_name: Label | None = None
    display_title: Label | None = None


class NewSkillVersion(Wire):
    pass


class SkillOrigin(Wire):
    type: Literal["custom", "anthropic"] = "custom"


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


@dataclass(frozen=True)
class Shape:
    """The older one keeps the newer one's fields too, except that `source` is a string.

    A copy of an operator's skill goes by the operator's name for it.
    """

    older: bool

    def skill(self, skill: stored.StoredSkill) -> dict[str, Any]:
        source = SkillOrigin(type="anthropic" if skill.supplied_as else "custom")
        shown = Skill(
            id=skill.supplied_as or skill.id,
            display_name=skill.display_name,
            latest_version_id=skill.version_id,
            source=source,
            created_at=moment(skill.created_at),
            updated_at=moment(skill.updated_at),
        )
        title, latest = skill.display_name, str(skill.version)
        return self._fields(shown, display_title=title, latest_version=latest, source=source.type)

    def version(self, version: stored.SkillVersion, skill_id: str) -> dict[str, Any]:
        shown = SkillVersion(
            id=version.id,
            skill_id=skill_id,
            name=version.name,
            description=version.description,
            created_at=moment(version.created_at),
        )
        return self._fields(shown, version=str(version.number), directory=version.name)

    def page(self, data: list[dict[str, Any]], next_page: str | None) -> dict[str, Any]:
        more = {"has_more": next_page is not None} if self.older else {}
        return {"data": data, "next_page": next_page, **more}

    def _fields(self, shown: Wire, **older: str) -> dict[str, Any]:
        return shown.model_dump(mode="json") | (older if self.older else {})


async def _shape(request: Request) -> Shape:
    betas = ",".join(request.headers.getlist("anthropic-beta")).split(",")
    return Shape(OLDER in map(str.strip, betas))


Shaped = Annotated[Shape, Depends(_shape)]
