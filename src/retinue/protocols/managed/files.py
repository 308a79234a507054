"""`/v1/files`: uploads, and the outputs of sessions."""

import mimetypes
import re
from datetime import datetime
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import Field

from retinue.catalog.files import StoredFile
from retinue.catalog.mounted_files import MountedFiles
from retinue.core.errors import InvalidInput
from retinue.server.auth import keyed_router
from retinue.server.context import Caller
from retinue.server.downloads import BINARY, DESCRIBED, MEDIA_TYPE, download
from retinue.server.paging import Page
from retinue.server.uploads import Part, Uploaded, described
from retinue.server.wire import Wire, moment

router = keyed_router("/v1/files", "files", uploads=True)

MOST_IDS = 100
_PAGE = "page_"


class NewFile(Wire):
    expires_in_seconds: Annotated[int, Field(ge=3600, le=90 * 86400)] | None = None


class FileScope(Wire):
    type: Literal["session"] = "session"
    id: str


class FileMetadata(Wire):
    type: Literal["file"] = "file"
    id: str
    filename: str
    mime_type: str
    size_bytes: int
    downloadable: bool = True
    scope: FileScope | None
    created_at: datetime
    expires_at: datetime | None


class DeletedFile(Wire):
    type: Literal["file_deleted"] = "file_deleted"
    id: str


@router.post("", openapi_extra=described(NewFile, "file"))
async def upload_file(call: Caller, upload: Uploaded) -> FileMetadata:
    if len(parts := upload.files({"file"})) != 1:
        raise InvalidInput(f"file: send one part with this name, not {len(parts)}.")
    fields = upload.fields(NewFile, besides={"file"})
    name, media_type = _name_and_type(parts[0])
    await call.catalog.files.delete_expired()
    file = await call.catalog.files.add(
        upload.open(parts[0]),
        name=name,
        media_type=media_type,
        expires_in=fields.expires_in_seconds,
        also=call.also(_show),
    )
    return _show(file)


@router.get("")
async def list_files(
    call: Caller,
    ids: Annotated[list[str] | None, Query()] = None,
    limit: Annotated[int | None, Query(ge=1, le=1000)] = None,
    page: str | None = None,
    scope_id: str | None = None,
) -> Page[FileMetadata]:
    """Newest first. With `scope_id`, what that session has left in its `outputs` folder."""
    if ids and (limit or page):
        raise InvalidInput("ids: the result is one page, so send neither limit nor page with it.")
    if ids and len(set(ids)) > MOST_IDS:
        raise InvalidInput(f"ids: ask for at most {MOST_IDS} at a time.")
    files = call.catalog.files
    await files.delete_expired()
    if scope_id is not None and not page:
        await call.tenancy.inputs.publish_outputs((await call.session(scope_id)).live)
    if ids:
        named = sorted((await files.records.get_many(ids)).values(), key=lambda f: -f.created_at)
        named = [file for file in named if file.archived_at is None]
        return Page(data=[_show(file) for file in named if scope_id in (None, file.parent)])
    cursor = page.removeprefix(_PAGE) if page else None
    found = await files.records.page(parent=scope_id, cursor=cursor, limit=limit or 20)
    return Page(data=[_show(f) for f in found.items], next_page=found.next and _PAGE + found.next)


@router.get("/{file_id}")
async def get_file(call: Caller, file_id: str) -> FileMetadata:
    return _show(await call.catalog.files.get(file_id))


@router.get("/{file_id}/content", response_class=Response, responses=DESCRIBED)
async def download_file(call: Caller, file_id: str) -> Response:
    file = await call.catalog.files.get(file_id)
    return download(await call.catalog.files.open(file), file.name, file.media_type)


@router.delete("/{file_id}")
async def delete_file(call: Caller, file_id: str) -> DeletedFile:
    """Sessions that have mounted it keep it. A confined caller can have mounted none."""
    files = call.catalog.files if call.confinement else MountedFiles(call.catalog)
    await files.delete(file_id)
    return DeletedFile(id=file_id)


def _name_and_type(part: Part) -> tuple[str, str | None]:
    """Where the type says only that these are bytes, the catalog goes by the name."""
    if part.media_type and not MEDIA_TYPE.fullmatch(part.media_type):
        raise InvalidInput(f"file: {part.media_type!r:.80} is not a media type.")
    media_type = None if part.media_type in ("", BINARY) else part.media_type
    name = re.split(r"[/\\]", part.filename)[-1]
    if re.search("[\0-\x1f\x7f]", name):
        raise InvalidInput("file: a filename cannot hold control characters.")
    if name in ("", ".", ".."):
        extension = media_type and mimetypes.guess_extension(media_type.partition(";")[0].strip())
        name = f"unnamed{extension or ''}"
    return name, media_type


def _show(file: StoredFile) -> FileMetadata:
    return FileMetadata(
        id=file.id,
        filename=file.name,
        mime_type=file.media_type,
        size_bytes=file.size,
        scope=FileScope(id=file.parent) if file.parent else None,
        created_at=moment(file.created_at),
        expires_at=moment(file.expires_at),
    )
