"""Drawing a model's boxes and links in matplotlib. Lengths are in points, at full size."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from pgmgnn.engines.display import Share, label, shares
from pgmgnn.engines.picture.layers import in_layers
from pgmgnn.engines.picture.layout import Layout, by_distance, by_time
from pgmgnn.engines.picture.neighbourhood import Neighbourhood
from pgmgnn.engines.results import Marginals
from pgmgnn.model.arrays import Floats

_MOST_ROWS = 8
_FONT = 8.0
_HEADER_HEIGHT = 15.0
_ROW_HEIGHT = 11.0
_PADDING = 4.0
_SHORTEST_BAR = 40.0
_SQUARE = 9.0
_ARROW_LENGTH = 6.5
_MARGIN = 6.0
_LARGEST_AREA = 600.0  # square inches; a larger picture is drawn smaller

_INK = "#22303c"
_LINK = "#6b7885"
_TRACK = "#eceff2"
# A box's header, and its bars.
_BLUE = "#dbe9f7", "#4c8fd6"
_AMBER = "#ffe3a8", "#e39b1b"
_VIOLET = "#e4d4f4", "#8a55c4"


def draw(shown: Neighbourhood, marginals: Marginals, is_dynamic: bool, ax: Axes | None) -> Axes:
    """Draw the neighbourhood, whose variables are those of `marginals`."""
    boxes = [_box(shown, marginals, node, is_dynamic) for node in range(len(marginals))]
    sizes = np.full((len(shown.graph), 2), _SQUARE)
    sizes[: len(boxes)] = [box.size for box in boxes]
    if is_dynamic:
        layout = by_time(shown.graph, sizes, cast(list[tuple[Hashable, int]], list(marginals)))
    elif shown.graph.is_directed():
        layout = in_layers(shown.graph, sizes)
    else:
        layout = by_distance(shown.graph, sizes)

    corners = layout.centres - sizes / 2
    points = np.vstack([corners, corners + sizes, *layout.routes])
    left, top = points.min(axis=0)
    right, bottom = points.max(axis=0)
    caption = _caption(shown, marginals)
    right = max(right, left + max(map(_width, caption)))
    caption_top = bottom + _ROW_HEIGHT
    bottom = caption_top + len(caption) * _ROW_HEIGHT
    if ax is None:
        inches = (np.array([right - left, bottom - top]) + 3 * _MARGIN) / 72
        inches *= min(1, np.sqrt(_LARGEST_AREA / inches.prod()))
        _, ax = plt.subplots(figsize=tuple(inches), layout="constrained")
    ax.set(xlim=(left - _MARGIN, right + _MARGIN), ylim=(bottom + _MARGIN, top - _MARGIN))
    ax.set_aspect("equal")
    ax.set_axis_off()

    _draw_links(ax, layout, shown.graph.is_directed())
    for box, corner in zip(boxes, corners, strict=False):
        box.draw(ax, *corner)
    for x, y in corners[len(boxes) :]:
        ax.add_patch(Rectangle((x, y), _SQUARE, _SQUARE, color=_INK, zorder=2))
    for row, line in enumerate(caption):
        _write(ax, left, caption_top + (row + 0.5) * _ROW_HEIGHT, line, colour=_LINK)
    return ax


@dataclass(frozen=True)
class _Box:
    """A variable's name, and under that a row for each state: its name, a bar and a number."""

    name: str
    rows: list[Share]
    error: float
    colours: tuple[str, str]
    is_named: bool
    is_cut: bool

    @cached_property
    def error_text(self) -> str:
        return (
            f"±{100 * self.error:.{0 if self.error >= 0.1 else 1}f}%" if self.error >= 5e-4 else ""
        )

    @cached_property
    def label_width(self) -> float:
        return max(_width(row.label) for row in self.rows)

    @cached_property
    def size(self) -> tuple[float, float]:
        of_header = _width(self.name, is_bold=True) + _width(self.error_text) + 3 * _PADDING
        of_rows = self.label_width + _SHORTEST_BAR + _width(">99.9%") + 4 * _PADDING
        return max(of_header, of_rows), _HEADER_HEIGHT + len(self.rows) * _ROW_HEIGHT + _PADDING

    def draw(self, ax: Axes, left: float, top: float) -> None:
        width, height = self.size
        right = left + width
        header_colour, bar_colour = self.colours
        fills = [
            (_corners(left, top, width, height), "white"),
            (_corners(left, top, width, _HEADER_HEIGHT), header_colour),
        ]
        _write(ax, left + _PADDING, top + _HEADER_HEIGHT / 2, self.name, is_bold=True)
        if self.error_text:
            _write(ax, right - _PADDING, top + _HEADER_HEIGHT / 2, self.error_text, "right")

        bar_left = left + self.label_width + 2 * _PADDING
        bar_width = right - _width(">99.9%") - 2 * _PADDING - bar_left
        whiskers = []
        for row, (state, probability) in enumerate(self.rows):
            y = top + _HEADER_HEIGHT + _PADDING / 2 + (row + 0.5) * _ROW_HEIGHT
            _write(ax, left + _PADDING, y, state)
            _write(ax, right - _PADDING, y, _percentage(probability), "right")
            fills.append((_corners(bar_left, y - 3.5, bar_width, 7), _TRACK))
            fills.append((_corners(bar_left, y - 3.5, bar_width * probability, 7), bar_colour))
            if self.error:
                ends = np.clip([probability - self.error, probability + self.error], 0, 1)
                whiskers.append([(bar_left + bar_width * end, y) for end in ends])

        shapes, colours = zip(*fills, strict=True)
        ax.add_collection(PolyCollection(shapes, facecolors=colours, linewidths=0, zorder=2), False)
        ax.add_collection(LineCollection(whiskers, colors=_INK, linewidths=1, zorder=3), False)
        frame = Rectangle((left, top), width, height, fill=False, color=_INK, zorder=3)
        frame.set_linewidth(1.8 if self.is_named else 0.7)
        frame.set_linestyle("--" if self.is_cut else "-")
        ax.add_patch(frame)


class _ScaledText(Text):
    """Text that grows and shrinks with the picture, so that it fits its box in axes of any size."""

    def draw(self, renderer: RendererBase) -> None:
        origin, unit = self.get_transform().transform([(0, 0), (1, 0)])
        scale = abs(unit[0] - origin[0]) / cast(float, renderer.points_to_pixels(1))
        # Going through the font leaves the figure fresh, so that this asks for no redraw.
        self.get_fontproperties().set_size(max(1, _FONT * scale))
        super().draw(renderer)


def _box(shown: Neighbourhood, marginals: Marginals, node: int, is_dynamic: bool) -> _Box:
    variable = shown.domain.variables[node]
    name = label(variable)
    if is_dynamic:
        plain_name, step = cast(tuple[Hashable, int], variable)
        name = f"{label(plain_name)}, t={step}"
    return _Box(
        f"do({name})" if shown.is_set[node] else name,
        shares(shown.domain.states(node), marginals[variable], _MOST_ROWS),
        0.0 if marginals.error is None else marginals.error[variable],
        _VIOLET if shown.is_set[node] else _AMBER if shown.is_observed[node] else _BLUE,
        shown.is_named[node],
        shown.is_cut[node],
    )


def _caption(shown: Neighbourhood, marginals: Marginals) -> list[str]:
    if marginals.exact:
        quality = "Exact."
    else:
        settled = "" if marginals.converged else ", not converged"
        errors = "with no error estimate" if marginals.error is None else "with errors as whiskers"
        quality = f"Approximate ({marginals.method}{settled}), {errors}."
    lines = [quality + " Amber is evidence." * bool(shown.is_observed.any())]
    if shown.is_set.any():
        lines.append("Violet is set by an intervention.")
    if len(marginals) < shown.model_size:
        lines.append(
            f"{len(marginals)} of {shown.model_size:,} variables."
            + " A dashed box has neighbours that are not drawn." * bool(shown.is_cut.any())
        )
    return lines


def _draw_links(ax: Axes, layout: Layout, is_directed: bool) -> None:
    ax.add_collection(LineCollection(layout.routes, colors=_LINK, linewidths=0.8, zorder=1), False)
    if is_directed:
        heads = [_arrowhead(route) for route in layout.routes]
        ax.add_collection(PolyCollection(heads, facecolors=_LINK, linewidths=0, zorder=1), False)


def _arrowhead(route: Floats) -> Floats:
    tip = route[-1]
    back = route[-2] - tip
    back *= _ARROW_LENGTH / np.linalg.norm(back)
    side = 0.4 * np.array([-back[1], back[0]])
    return np.array([tip, tip + back + side, tip + back - side])


def _write(
    ax: Axes,
    x: float,
    y: float,
    content: str,
    align: Literal["left", "right"] = "left",
    is_bold: bool = False,
    colour: str = _INK,
) -> None:
    """Write one line, centred on the height y. A name is never read as mathematics."""
    text = _ScaledText(x, y + 0.36 * _FONT, content, color=colour, horizontalalignment=align)
    text.set(fontproperties=_font(is_bold), usetex=False, parse_math=False, in_layout=False)
    text.set(zorder=4, clip_on=True)
    ax.add_artist(text)


def _font(is_bold: bool) -> FontProperties:
    return FontProperties(size=_FONT, weight="bold" if is_bold else "normal")


def _width(content: str, is_bold: bool = False) -> float:
    """Rounding each letter to whole pixels widens small text, for which this leaves room."""
    if not content:
        return 0.0
    return 1.06 * text_to_path.get_text_width_height_descent(content, _font(is_bold), False)[0]


def _corners(left: float, top: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]


def _percentage(probability: float) -> str:
    """Only what is impossible or certain is shown as 0% or 100%."""
    if probability == 0 or probability > 1 - 1e-12:
        return f"{probability:.0%}"
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"
