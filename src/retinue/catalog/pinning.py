"""Looks declared inputs up for the resolver, and checks that pinned ones are still permitted."""

import re
from collections.abc import Sequence
from pathlib import Path

from retinue.catalog.catalog import Catalog
from retinue.core.content import storable
from retinue.core.errors import InvalidInput, NotFound, Refused
from retinue.core.manifest import (
    PLAIN,
    Manifest,
    Pinned,
    PinnedFile,
    PinnedMemory,
    PinnedRepository,
    PinnedSecret,
    PinnedSkill,
    Sandboxed,
    Unconfined,
)
from retinue.core.resolver import SKILLS, Candidate, Unavailable
from retinue.definitions.environments import (
    Container,
    Environment,
    Local,
    Sandbox,
    Secret,
    size_in_bytes,
)
from retinue.definitions.inputs import (
    File,
    FileAtTwoMounts,
    Input,
    Memory,
    Repository,
    Skill,
    location_of,
)


async def pin_environment(
    catalog: Catalog, environment: Environment | None
) -> Sandboxed | Unconfined:
    match environment:
        case None:
            return PLAIN.environment
        case Sandbox() | Container():
            return Sandboxed(
                environment.network,
                environment.image if isinstance(environment, Container) else None,
                tuple(environment.allow_hosts),
                tuple([await _secret(catalog, secret) for secret in environment.secrets]),
                tuple(sorted((m, tuple(sorted({*p}))) for m, p in environment.packages.items())),
                size_in_bytes(environment.memory, "memory"),
                environment.processes,
                size_in_bytes(environment.disk, "disk"),
            )
        case Local():
            return Unconfined(str(Path(environment.path).expanduser().resolve()))
    raise InvalidInput(
        f"An environment is a Sandbox, a Container or a Local, not {environment!r:.80}."
    )


async def _secret(catalog: Catalog, secret: Secret) -> PinnedSecret:
    try:
        await _check_credential(catalog, secret.credential)
    except NotFound:  # Its message would repeat what may be the secret itself.
        raise NotFound(
            f"The secret {secret.name} names no credential that can be used. Pass the id that "
            "app.credentials.add returns."
        ) from None
    hosts = tuple(secret.hosts)
    return PinnedSecret(secret.name, secret.credential, hosts, secret.headers, secret.body)


async def _check_credential(catalog: Catalog, id: str) -> None:
    credential = await catalog.credentials.records.get(id)
    if fault := catalog.credentials.fault(credential):
        raise NotFound(f"The credential {credential.name} ({credential.id}) {fault}.")


async def look_up(catalog: Catalog, declared: Input) -> Candidate:
    if not isinstance(declared, Input):
        kind = type(declared).__name__
        raise InvalidInput(f"An input is a File, a Repository or a Memory, not {kind}.")
    try:
        return Candidate(await _pinned(catalog, declared), declared.replaces)
    except NotFound as error:
        return Candidate(Unavailable(declared.mount, str(error)), declared.replaces)


async def look_up_skill(catalog: Catalog, skill: Skill, expert_id: str) -> Candidate:
    version = await catalog.skills.version(skill.id, skill.version)
    pinned = PinnedSkill(
        mount=f"{SKILLS}/{version.name}",
        skill_id=skill.id,
        version=version.number,
        version_id=version.id,
        name=version.name,
        description=version.description,
        sha256=version.sha256,
        experts=(expert_id,),
    )
    return Candidate(pinned)


async def check_permitted(catalog: Catalog, manifest: Manifest) -> None:
    """Raises `Refused`, with the code `resource_denied`, and names the first that is not."""
    entries: list[Pinned] = [*manifest.inputs, *manifest.skills]
    for entry, fault in zip(entries, await _faults(catalog, entries), strict=True):
        if fault is not None:
            raise Refused(
                f"Cannot use {entry}: {fault}. Detach {entry.mount!r}, or attach another in its "
                "place.",
                code="resource_denied",
            )


async def _faults(catalog: Catalog, entries: Sequence[Pinned]) -> list[str | None]:
    files = await catalog.files.records.get_many(
        e.file_id for e in entries if isinstance(e, PinnedFile)
    )
    skills = await catalog.skills.versions.get_many(
        e.version_id for e in entries if isinstance(e, PinnedSkill)
    )
    stores = await catalog.memories.records.get_many(
        e.store_id for e in entries if isinstance(e, PinnedMemory)
    )
    credentials = await catalog.credentials.records.get_many(
        e.credential_id for e in entries if isinstance(e, PinnedRepository) and e.credential_id
    )

    def fault(entry: Pinned) -> str | None:
        match entry:
            case PinnedFile() if file := files.get(entry.file_id):
                return None if catalog.files.is_live(file) else "it has expired"
            case PinnedSkill() if entry.version_id in skills:
                return None
            case PinnedMemory() if store := stores.get(entry.store_id):
                return None if store.archived_at is None else "it is archived"
            case PinnedRepository(credential_id=None):
                return None
            case PinnedRepository(credential_id=str(id)):
                if (credential := credentials.get(id)) is None:
                    return f"its credential {id} was deleted"
                why = catalog.credentials.fault(credential)
                return why and f"its credential {credential.name} ({id}) {why}"
        return "it was deleted"

    return [fault(entry) for entry in entries]


async def _pinned(catalog: Catalog, declared: Input) -> Pinned:
    match declared:
        case File():
            file = await catalog.files.get(declared.id)
            return PinnedFile(
                mount=_or(declared.mount, file.name),
                file_id=file.id,
                name=file.name,
                size=file.size,
                sha256=file.sha256,
                also_at=declared.also_at if isinstance(declared, FileAtTwoMounts) else None,
            )
        case Memory():
            store = await catalog.memories.records.get(declared.id)
            if store.archived_at is not None:
                raise NotFound(f"The memory store {store.name} ({store.id}) is archived.")
            slug = re.sub(r"[\W_]+", "-", store.name.lower()).strip("-")[:60] or store.id
            return PinnedMemory(
                mount=_or(declared.mount, f"memory/{slug}"),
                store_id=store.id,
                version=store.revision,
                name=store.name,
                description=store.description,
                access=declared.access,
                instructions=storable(str(declared.instructions)),
            )
        case Repository():
            return await _repository(catalog, declared)


async def _repository(catalog: Catalog, declared: Repository) -> PinnedRepository:
    if declared.credential is not None:
        await _check_credential(catalog, declared.credential)
    url = location_of(declared)
    name = re.split("[/:]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    return PinnedRepository(
        mount=_or(declared.mount, name),
        url=url,
        ref=None if declared.ref is None else storable(str(declared.ref)),
        credential_id=declared.credential,
        untrusted=declared.untrusted,
    )


def _or(mount: str | None, default: str) -> str:
    return default if mount is None else mount


async def fetch_inputs(catalog: Catalog, manifest: Manifest) -> None:
    """Bring its files and skills to this machine, if they are in storage."""
    await catalog.files.fetch(e.file_id for e in manifest.inputs if isinstance(e, PinnedFile))
    await catalog.skills.fetch(skill.version_id for skill in manifest.skills)
