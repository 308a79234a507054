"""What someone who mistyped a name may have meant."""

from collections.abc import Collection
from difflib import get_close_matches


def suggest(given: object, valid: Collection[str]) -> str:
    """A sentence that offers the nearest valid name or, if none is near, all of them."""
    if near := nearest(given, valid):
        return f"Did you mean `{near}`?"
    return f"Choose from: {', '.join(valid)}." if valid else "There are none."


def nearest(given: object, valid: Collection[str]) -> str | None:
    names = {name.casefold(): name for name in valid}
    typed = str(given)[:100].casefold()
    longer = [name for name in names if len(typed) > 2 and name.startswith(typed)]
    near = get_close_matches(typed, names, n=1, cutoff=0.65) or longer
    return names[near[0]] if near else None
