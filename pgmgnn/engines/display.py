"""Results as text and as HTML. Both show only the first variables, so any size prints at once."""

import html
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Floats

_LONGEST_NAME = 32


class Share(NamedTuple):
    """A state's name and probability, or the sum over the states that are not shown."""

    label: str
    probability: float


class Line(NamedTuple):
    """One variable of a result. It has either its shares, or the name of its state."""

    name: str
    value: list[Share] | str
    error: float = 0.0


def label(name: Hashable) -> str:
    """Spell a name on one short line. Escapes stand for what would not print."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))
    if len(text) <= _LONGEST_NAME:
        return text
    # Long names often differ only at their ends.
    half = _LONGEST_NAME // 2
    return f"{text[: half - 1]}…{text[-half:]}"


def shares(states: Sequence[Hashable], probabilities: Floats, most: int) -> list[Share]:
    """List the states in order. Past `most` of them, list the likeliest and then the rest."""
    if len(states) <= most:
        return [Share(label(s), p) for s, p in zip(states, probabilities.tolist(), strict=True)]
    likeliest = np.sort(np.argsort(-probabilities, kind="stable")[: most - 1]).tolist()
    shown = [Share(label(states[at]), float(probabilities[at])) for at in likeliest]
    rest = float(np.delete(probabilities, likeliest).sum())
    return [*shown, Share(f"({len(states) - len(shown):,} others)", rest)]


def as_text(heading: str, lines: list[Line], total: int) -> str:
    """Set the lines under the heading, in aligned columns."""
    rows = [[line.name, *_text_cells(line)] for line in lines]
    widths = [
        max(len(row[column]) for row in rows if column < len(row))
        for column in range(max(map(len, rows), default=0))
    ]
    body = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if total > len(lines):
        body.append(f"  ... and {total - len(lines):,} more")
    return "\n".join([heading, *body])


def as_html(heading: str, lines: list[Line], total: int) -> str:
    """Make a table for a notebook. No name is read as markup, nor as mathematics."""
    rows = [[_cell(html.escape(line.name), "th"), *_html_cells(line)] for line in lines]
    table = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    more = f"<p>... and {total - len(lines):,} more</p>" if total > len(lines) else ""
    return (
        '<div class="mathjax_ignore tex2jax_ignore">'
        f"<p><code>{html.escape(heading)}</code></p><table>{table}</table>{more}</div>"
    )


def _text_cells(line: Line) -> list[str]:
    if isinstance(line.value, str):
        return [line.value]
    cells = [f"{share.label}: {_number(share.probability)}" for share in line.value]
    return [*cells, f"+- {line.error:.2g}"] if line.error else cells


def _html_cells(line: Line) -> list[str]:
    if isinstance(line.value, str):
        return [_cell(html.escape(line.value))]
    cells = []
    for name, probability in line.value:
        end = f"{probability:.1%}"
        bar = f"background:linear-gradient(to right,#4c8fd666 {end},transparent {end})"
        cells.append(_cell(f"{html.escape(name)}: {_number(probability)}", style=bar))
    return [*cells, _cell(f"&plusmn; {line.error:.2g}")] if line.error else cells


def _cell(content: str, tag: str = "td", style: str = "") -> str:
    return f'<{tag} style="text-align:left;padding:2px 8px;{style}">{content}</{tag}>'


def _number(probability: float) -> str:
    """Only a state that is impossible is shown as 0."""
    if probability in (0, 1):
        return f"{probability:.0f}"
    return f"{probability:.4f}" if probability >= 1e-4 else f"{probability:.0e}"
