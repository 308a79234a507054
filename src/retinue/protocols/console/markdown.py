"""A model's Markdown as HTML that runs nothing and loads nothing."""

from collections.abc import Sequence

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

    def td_open(self, tokens: Sequence[Token], n: int, options: OptionsDict, env: EnvType) -> str:
        """The content security policy allows no `style` attribute."""
        if style := tokens[n].attrs.pop("style", None):
            tokens[n].attrs["class"] = str(style).removeprefix("text-align:")
        return self.renderToken(tokens, n, options, env)

    th_open = td_open


_parser = _Parser("js-default", {"breaks": True, "maxNesting": 32}, renderer_cls=_Renderer)
_parser.disable("reference")  # Each use copies the definition, so 100 kB could become 600 MB.


def markdown(text: str) -> Markup:
    """HTML in the text is shown as it was written."""
    return Markup(_parser.render(text))
