"""Figures as Markdown tables."""

from collections.abc import Iterable, Sequence

from benchmarks.contenders import CONTENDERS
from benchmarks.targets import Figures, Target


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.{1 if value >= 1 else 2}f}"


def tables(figures: Figures, verdicts: Sequence[tuple[Target, float]]) -> str:
    shared = {name: row for name, row in figures.items() if row.keys() != {"retinue"}}
    ids = [id for id in CONTENDERS if any(id in row for row in shared.values())]
    compared = [
        [name, *(rounded(row[id]) if id in row else "" for id in ids)]
        for name, row in shared.items()
    ]
    alone = [[name, rounded(row["retinue"])] for name, row in figures.items() if name not in shared]
    judged = [
        [t.what, f"{value:.3g}", f"{t.side} {t.bound:.3g}", "yes" if t.is_met_by(value) else "NO"]
        for t, value in verdicts
    ]
    return "\n\n".join(
        _table(head, rows)
        for head, rows in (
            (["", *(CONTENDERS[id].title for id in ids)], compared),
            (["", "Retinue"], alone),
            (["", "Measured", "Target", "Met"], judged),
        )
        if rows
    )


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))
