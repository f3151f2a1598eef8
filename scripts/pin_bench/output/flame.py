"""A flame graph of a profile; for two servers, a differential one."""

from collections import Counter
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from pin_bench.output import plots, text

Stack = tuple[str, ...]

WIDTH, ROW_HEIGHT = 12, 0.22  # inches
LETTERS_ACROSS = 185
THINNEST = 0.002  # of the width


def _totals(stacks: Mapping[str, float]) -> Counter[Stack]:
    """Each frame's cost, with that of its callees."""
    totals: Counter[Stack] = Counter()
    for stack, cost in stacks.items():
        frames = tuple(stack.split(";"))
        totals.update({frames[:depth]: cost for depth in range(1, len(frames) + 1)})
    return totals


def _colour(own: float, other: float) -> str | tuple[float, float, float]:
    """Orange where this server does more than the other, and blue where it does less."""
    strength = 0.75 * abs(own - other) / max(own, other)
    full = (0.9, 0.4, 0.0) if own > other else (0.0, 0.5, 0.8)
    red, green, blue = (0.92 + strength * (channel - 0.92) for channel in full)
    return red, green, blue


def draw(profiles: Mapping[str, Mapping[str, float]], heading: Sequence[str]) -> Figure:
    """`profiles` has each server's cost by stack. Both are drawn, so that no frame is lost."""
    totals = {label: _totals(stacks) for label, stacks in profiles.items()}
    widest = max(sum(stacks.values()) for stacks in profiles.values())
    shown = {
        label: sorted(frame for frame, cost in frames.items() if cost >= THINNEST * widest)
        for label, frames in totals.items()
    }
    depths = [max(map(len, frames)) for frames in shown.values()]
    figure = Figure(
        figsize=(WIDTH, 0.7 + sum(0.8 + ROW_HEIGHT * n for n in depths)), layout="constrained"
    )
    key = ["Orange frames cost more than on the other server, and blue ones less."] * (
        len(totals) - 1
    )
    figure.suptitle("\n".join(map(text.printable, [*heading, *key])), x=0.01, ha="left", size=10)
    panels = figure.subplots(len(totals), squeeze=False, height_ratios=depths)[:, 0]

    for axes, (label, frames), other in zip(
        panels, totals.items(), reversed(totals.values()), strict=True
    ):
        free: dict[Stack, float] = {(): 0}  # under each frame, where its next callee starts
        for frame in shown[label]:
            left = free[frame] = free[frame[:-1]]
            cost, row = frames[frame], len(frame) - 1
            free[frame[:-1]] += cost
            colour = _colour(cost, other[frame]) if len(totals) > 1 else "#f3cf85"
            axes.barh(row, cost, 0.95, left, color=colour, edgecolor="white", linewidth=0.5)
            if (letters := int(LETTERS_ACROSS * cost / widest)) >= 3:
                axes.text(left + 0.002 * widest, row, frame[-1][:letters], va="center", size=7)
        axes.set_title(plots.short_label(label), loc="left")
        axes.set(xlim=(0, widest), yticks=[], xlabel="instructions for an op")
        axes.grid(visible=False)
        axes.spines["left"].set_visible(False)
    return figure
