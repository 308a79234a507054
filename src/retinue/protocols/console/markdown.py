"""A model's Markdown as HTML that runs nothing and loads nothing."""

from collections.abc import Sequence

from linkify_it import LinkifyIt  # type: ignore[import-untyped]
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup

_AWAY = {"target": "_blank", "rel": "noopener noreferrer"}


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


class _Renderer(RendererHTML):
    def link_open(self, tokens: Sequence[Token], n: int, options: OptionsDict, env: EnvType) -> str:
        tokens[n].attrs |= _AWAY
        return self.renderToken(tokens, n, options, env)

    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """A link instead: fetching it unasked would send out whatever the model put in its URL."""
        label, source = tokens[idx].content or "image", tokens[idx].attrs["src"]
        link = Token("link_open", "a", 1, {"href": source, **_AWAY})
        return f"<a{self.renderAttrs(link)}>{Markup.escape(label)}</a>"

    def table_open(
        self, tokens: Sequence[Token], n: int, options: OptionsDict, env: EnvType
    ) -> str:
        """A wide one scrolls, which a keyboard must be able to do."""
        tokens[n].attrs["tabindex"] = "0"
        return self.renderToken(tokens, n, options, env)

    def td_open(self, tokens: Sequence[Token], n: int, options: OptionsDict, env: EnvType) -> str:
        """The content security policy allows no `style` attribute."""
        if style := tokens[n].attrs.pop("style", None):
            tokens[n].attrs["class"] = str(style).removeprefix("text-align:")
        return self.renderToken(tokens, n, options, env)

    th_open = td_open


# Only with its scheme is an address a link: `setup.py` is no site.
_addresses = LinkifyIt({"ftp:": None, "//": None}, {"fuzzy_link": False, "fuzzy_email": False})

_OPTIONS = {"breaks": True, "linkify": True, "maxNesting": 32}
_parser = _Parser("js-default", _OPTIONS, renderer_cls=_Renderer)
_parser.linkify = _addresses
_parser.disable("reference")  # Each use copies the definition, so 100 kB could become 600 MB.


def markdown(text: str) -> Markup:
    """HTML in the text is shown as it was written."""
    return Markup(_parser.render(text))


def linked(text: str) -> Markup:
    """Plain text, in which each address is a link."""
    pieces, end = list[str](), 0
    for found in _addresses.match(text) or ():
        link = Markup('<a href="{0}" target="{target}" rel="{rel}">{0}</a>')
        pieces += text[end : found.index], link.format(found.raw, **_AWAY)
        end = found.last_index
    return Markup().join([*pieces, text[end:]])
