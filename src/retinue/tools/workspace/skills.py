"""Skills: the model is told their names and descriptions, and reads one when it needs it."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from retinue.catalog.contents import too_large
from retinue.catalog.skill_file import SKILL_FILE, decode_skill_text
from retinue.core.manifest import Manifest, PinnedRepository, PinnedSkill
from retinue.threads import to_tool_thread
from retinue.tools.bound import RunContext, ToolError, ToolGroup
from retinue.tools.workspace.access import Access
from retinue.tools.workspace.builtin import Action, Builtin
from retinue.tools.workspace.files import Read, as_attachment
from retinue.tools.workspace.repository_skills import FoundSkill, find_skills
from retinue.workspace.mounting import open_bundle

MOST_LISTED = 200
LONGEST_DESCRIPTION = 1024  # The format's limit. A longer one loads, and is cut.


class ReadSkill(Action, frozen=True):
    """Read a skill's instructions or, with `path`, another of its files."""

    name: str
    path: str | None = None

    tool = "read_skill"
    idempotent = True

    async def perform(self, access: Access, context: RunContext) -> object:
        skills = (await access.manifest(context)).skills
        if (skill := next((s for s in skills if s.name == self.name), None)) is None:
            return await self._of_a_repository(access, context)
        await (stored := access.catalog(context).skills).fetch([skill.version_id])
        source = stored.path(skill.version_id)
        return await to_tool_thread(self._read, skill, source, access.limits.workspace_text_bytes)

    async def _of_a_repository(self, access: Access, context: RunContext) -> object:
        found = await repository_skills(access, context)
        if (skill := next((s for s in found if s.name == self.name), None)) is None:
            raise ToolError(f"There is no skill {self.name!r:.80}. Your instructions list them.")
        content = await Read(f"{skill.mount}/{self.path or SKILL_FILE}").perform(access, context)
        return content if self.path else f"[Its files are in {skill.mount}/.]\n{content}"

    def _read(self, skill: PinnedSkill, source: Path, limit: int) -> object:
        path = posixpath.normpath(self.path or SKILL_FILE)
        with open_bundle(skill, source) as bundle:
            members = {member.filename.partition("/")[2]: member for member in bundle.infolist()}
            others = ", ".join([name for name in members if name != SKILL_FILE][:MOST_LISTED])
            if path not in members:
                raise ToolError(f"The skill has no {path!r:.200}. It has: {others or SKILL_FILE}.")
            if members[path].file_size > limit:
                raise too_large(path, limit, "workspace_text_bytes")
            data = bundle.read(members[path])
        if attachment := as_attachment(data, posixpath.basename(path)):
            return attachment
        try:
            text = decode_skill_text(data)
        except UnicodeDecodeError:
            raise ToolError(f"{path} is neither UTF-8 text, an image nor a PDF.") from None
        if path == SKILL_FILE and others:
            return f"{text}\n[Its other files, also in the workspace at {skill.mount}: {others}]"
        return text


async def repository_skills(access: Access, context: RunContext) -> Sequence[FoundSkill]:
    """Only with a lasting shell. They are looked for once, so that the instructions stand still."""
    if not access.tool.persistent:
        return ()
    manifest, key = await access.manifest(context), (context.session_id, context.revision)
    if not (mounts := [e.mount for e in manifest.inputs if isinstance(e, PinnedRepository)]):
        return ()
    if key not in access.found_skills:
        tree = (await access.workspace(context)).tree
        access.found_skills[key] = await to_tool_thread(find_skills, tree, mounts, access.limits)
        if len(access.found_skills) > 4 * access.limits.warm_sessions:
            del access.found_skills[next(iter(access.found_skills))]
    return access.found_skills[key]


def skill_tools(
    manifest: Manifest, expert_id: str, access: Access, found: Sequence[FoundSkill]
) -> ToolGroup:
    pinned = {skill.name for skill in manifest.skills}
    skills: list[PinnedSkill | FoundSkill] = [s for s in manifest.skills if expert_id in s.experts]
    if not (skills := [*skills, *(skill for skill in found if skill.name not in pinned)]):
        return ToolGroup()
    lines = [
        "You have these skills. When one fits the task, read it with read_skill and follow it.",
        *(f"- {s.name}: {' '.join(s.description.split())[:LONGEST_DESCRIPTION]}" for s in skills),
    ]
    return ToolGroup([Builtin(ReadSkill, access)], "\n".join(lines))
