"""Signing in and out. Each needs a header or a method that a page of another origin cannot send."""

from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from retinue.protocols.console.auth import cookie_name, open_router
from retinue.protocols.console.rendering import page
from retinue.server.auth import admit_key
from retinue.server.context import server_of
from retinue.server.sign_ins import SIGN_IN_SECONDS, cookie_of

router = open_router()

Secret = Annotated[str, Header()]


@router.get("/")
async def front() -> Response:
    return RedirectResponse("/console")


@router.get("/console/sign-in")
async def sign_in_page() -> Response:
    return await page("sign_in.html")


@router.post("/console/sign-in")
async def sign_in(request: Request, x_api_key: Secret = "", x_link_code: Secret = "") -> Response:
    server = server_of(request)
    sign_ins = server.sign_ins
    key = await sign_ins.redeem(x_link_code) if x_link_code else x_api_key
    await admit_key(server, key)
    if replaced := request.cookies.get(cookie_name(request)):
        await sign_ins.end(replaced)
    token = await sign_ins.begin(key)
    response = JSONResponse({"token": token})
    response.set_cookie(
        cookie_name(request),
        cookie_of(token),
        max_age=SIGN_IN_SECONDS,
        path="/console",
        httponly=True,
        samesite="lax",
        secure=request.headers.get("origin", "").startswith("https:"),  # A proxy may end the TLS.
    )
    return response


@router.delete("/console/sign-in")
async def sign_out(request: Request) -> Response:
    name, response = cookie_name(request), JSONResponse({})
    if cookie := request.cookies.get(name):
        await server_of(request).sign_ins.end(cookie)
    response.delete_cookie(name, path="/console")
    return response
