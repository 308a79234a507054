"""`/v1/sessions/{id}/resources`. A change applies from the session's next turn."""

from retinue.catalog.mounted_files import MountedFiles
from retinue.core.errors import InvalidInput, NotFound
from retinue.core.manifest import Manifest, PinnedInput, PinnedRepository
from retinue.protocols.managed.sessions.resource_models import (
    DeletedResource,
    NewFile,
    NewToken,
    Resource,
    input_of,
    shown_resource,
)
from retinue.protocols.managed.sessions.start import check_confined, check_mountable
from retinue.server.auth import keyed_router
from retinue.server.context import Call, Caller
from retinue.server.paging import LongLimit, Page, position
from retinue.service.session import SessionService, Writes

router = keyed_router("/v1/sessions/{session_id}/resources", "sessions")


@router.post("")
async def add_resource(call: Caller, session_id: str, body: NewFile) -> Resource:
    session = await call.session(session_id)
    check_confined(await call.manifest(session.state))
    check_mountable(await call.details(session), body)

    def show(revised: Manifest) -> Resource:
        return shown_resource(revised.inputs[-1])

    def also(revised: Manifest) -> Writes:
        mounting = MountedFiles(call.catalog).mounting(body.file_id, session_id)
        return [*mounting, *call.receipt(show(revised))]

    return show(await call.tenancy.inputs.attach(session.live, input_of(body), also))


@router.get("")
async def list_resources(
    call: Caller, session_id: str, limit: LongLimit = 1000, page: str | None = None
) -> Page[Resource]:
    manifest = await call.manifest((await call.session(session_id)).state)
    start = position(page) or 0
    data = [shown_resource(each) for each in manifest.inputs[start : start + limit]]
    more = start + limit < len(manifest.inputs)
    return Page(data=data, next_page=str(start + limit) if more else None)


@router.get("/{resource_id}")
async def get_resource(call: Caller, session_id: str, resource_id: str) -> Resource:
    return shown_resource(await _find(call, await call.session(session_id), resource_id))


@router.post("/{resource_id}")
async def rotate_token(call: Caller, session_id: str, resource_id: str, body: NewToken) -> Resource:
    pinned = await _find(call, await call.session(session_id), resource_id)
    if (id := await _token_of(call, pinned)) is None:
        raise InvalidInput(
            "Only a repository that was given an authorization_token can get another."
        )
    response, token = shown_resource(pinned), body.authorization_token.get_secret_value()
    await call.catalog.credentials.change(id, {"": token}, also=call.receipt(response))
    return response


@router.delete("/{resource_id}")
async def delete_resource(call: Caller, session_id: str, resource_id: str) -> DeletedResource:
    session = await call.session(session_id)
    await call.tenancy.inputs.detach(session.live, (await _find(call, session, resource_id)).mount)
    return DeletedResource(id=resource_id, session_resource_id=resource_id)


async def _find(call: Call, session: SessionService, id: str) -> PinnedInput:
    for pinned in (await call.manifest(session.state)).inputs:
        if pinned.id == id:
            return pinned
    raise NotFound(f"Session {session.id} has no resource {id!r}. List its resources.")


async def _token_of(call: Call, pinned: PinnedInput) -> str | None:
    """The id of the credential that a client sent. One of the operator's belongs to no session."""
    if not isinstance(pinned, PinnedRepository) or pinned.credential_id is None:
        return None
    credential = await call.catalog.credentials.records.get(pinned.credential_id)
    return credential.id if credential.parent else None
