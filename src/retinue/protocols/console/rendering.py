"""Templates. They escape every value, and run on a thread, so give them nothing that moves."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from urllib.parse import quote, urlencode

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from retinue.protocols.console import formats
from retinue.protocols.console.assets import asset_url
from retinue.protocols.console.markdown import linked, markdown
from retinue.protocols.console.mounting import MOUNTING


def url(*segments: object, **query: object) -> str:
    """A path of escaped segments, with the parameters that have a value."""
    path = "".join(f"/{quote(str(segment), safe='')}" for segment in segments)
    if segments[:1] in (("console",), ("v1",)):
        path = MOUNTING.get().root + path
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"asset": asset_url, "mounting": MOUNTING.get, "url": url}
_templates.filters |= {each.__name__: each for each in (*formats.FILTERS, linked, markdown)}
_templates.filters["kind"] = lambda value: type(value).__name__

# Its own, so that pages never keep the store's file work waiting for a thread.
_threads = ThreadPoolExecutor(4, "console")


async def render(template: str, /, **values: object) -> str:
    return await asyncio.get_running_loop().run_in_executor(
        _threads, copy_context().run, lambda: _templates.get_template(template).render(values)
    )


async def page(template: str, /, **values: object) -> HTMLResponse:
    return HTMLResponse(await render(template, **values))
