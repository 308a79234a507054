"""What someone who mistyped a name may have meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggest(given: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name or, if none is near, all of them."""
    names = {name.casefold(): name for name in valid}
    typed = str(given)[:100].casefold()
    longer = [name for name in names if len(typed) > 2 and name.startswith(typed)]
    if near := get_close_matches(typed, names, n=1) or longer:
        return f"Did you mean `{names[near[0]]}`?"
    return f"Choose from: {', '.join(names.values())}." if names else "There are none."
