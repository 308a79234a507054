"""The main figures, in OpenAI's format, as bars. The file's suffix chooses its format."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.contenders import CONTENDERS
from benchmarks.report import rounded
from benchmarks.targets import API_CROWD, API_TURN, Figures

PANELS = {
    API_CROWD.format("OpenAI"): "100 sessions at once\nturns a second, more is better",
    API_TURN.format("OpenAI", 4): "A turn at 4 messages\nms, less is better",
    API_TURN.format("OpenAI", 4000): "A turn at 4,000 messages\nms, less is better",
}
OURS, DURABLE, IN_MEMORY = "#2457c5", "#8b94a3", "#d0d5dd"
STYLE = {"font.size": 10, "svg.hashsalt": "retinue", "text.color": "#1f2430"}


@rc_context(STYLE)
def draw(figures: Figures, path: Path) -> None:
    chart = Figure(figsize=(10, 2.9), layout="constrained")
    titles = [contender.title for contender in CONTENDERS.values()]
    colours = [OURS, *(DURABLE if c.durable else IN_MEMORY for c in list(CONTENDERS.values())[1:])]
    panels = chart.subplots(1, len(PANELS), sharey=True)
    for axes, (name, title) in zip(panels, PANELS.items(), strict=True):
        values = [figures[name][id] for id in CONTENDERS]
        bars = axes.barh(titles, values, height=0.66, color=colours)
        axes.bar_label(bars, [rounded(value) for value in values], padding=4)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set(xticks=[], xlim=(0, max(values) * 1.22))
        axes.tick_params(length=0, pad=6)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    chart.savefig(path, metadata={"Date": None})
