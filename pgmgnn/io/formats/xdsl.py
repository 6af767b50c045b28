"""GeNIe's XDSL.

<smile><nodes>
    <cpt id><state id/><parents/><probabilities/></cpt>
    <deterministic id><state id/><parents/><resultingstates/></deterministic>
    <noisymax id><state id/><parents/><strengths/><parameters/></noisymax>
</nodes></smile>
"""

import numpy as np

from pgmgnn.io.formats.elements import Element
from pgmgnn.io.formats.network import (
    Family,
    Network,
    flat_table,
    interval_names,
    state_names,
    unsupported,
)
from pgmgnn.io.formats.tokens import numbers
from pgmgnn.model.checks import CPD_TOLERANCE
from pgmgnn.model.structured.noisy import NoisyMax


def parse_xdsl(root: Element) -> Network:
    network = Network()
    nodes = root.one("nodes").children
    for temporal in (node for part in root.all("dynamic") for node in part.children):
        raise unsupported(_id(temporal), "dynamic", temporal.line)
    for node in nodes:
        if node.tag not in ("cpt", "deterministic", "noisymax"):
            raise unsupported(_id(node), node.tag, node.line)
        network.declare(_id(node), _states(node), node.line)

    editors = [editor for part in root.all("extensions") for editor in part.all("genie")]
    by_agrum = any(editor.attributes.get("app", "").startswith("aGrUM") for editor in editors)
    for node in nodes:
        names = network.names_in(node.text_of("parents"))
        family = network.family(_id(node), names, node.line, is_table=node.tag != "noisymax")
        if node.tag == "deterministic":
            values = {state: value for value, state in enumerate(family.child.states)}
            network.define_function(family, node.one("resultingstates").text.split(), values.get)
        elif node.tag == "noisymax":
            *sizes, width = family.shape
            network.reserve(family, (sum(sizes) + width) * width**2)  # once it is lowered
            network.define(family, _noisy_max(family, node))
        elif by_agrum and len(family.parents) > 1:
            network.remark(_id(node), "tables are read in aGrUM's order of parents, not GeNIe's")
            table = flat_table(family, _numbers(node.one("probabilities")))
            *parents, width = family.shape
            network.define(family, np.moveaxis(table.reshape(*parents[::-1], width).T, 0, -1))
        else:
            network.define(family, _numbers(node.one("probabilities")))
    return network


def _id(element: Element) -> str:
    return element.attributes.get("id", "")


def _numbers(element: Element) -> list[float]:
    return numbers(element.text, element.line)


def _states(node: Element) -> list[str]:
    meanings = interval_names(node.text_of("intervals").split())
    labels = [_id(state) for state in node.all("state")]
    return state_names(labels, meanings or node.text_of("pointvalues").split())


def _noisy_max(family: Family, node: Element) -> NoisyMax:
    """Each parent, and the leak, draws a state of the child. The earliest of these states wins.

    `strengths` orders each parent's states. `parameters` holds the distribution of that parent's
    draw for each state in that order, and last the leak's.
    """
    *sizes, width = family.shape
    parameters = np.array(_numbers(node.one("parameters")))
    if len(parameters) != (needed := (sum(sizes) + 1) * width):
        raise family.fault(f"has {len(parameters)} noisy-MAX parameters, but needs {needed}")
    if not ((parameters >= 0) & (parameters <= 1 + 1e-9)).all():
        raise family.fault("has a noisy-MAX parameter that is no probability")
    strengths = numbers(node.text_of("strengths"), node.line)
    strengths = strengths or [value for size in sizes for value in range(size)]
    if len(strengths) != sum(sizes):
        raise family.fault(f"has {len(strengths)} strengths, but needs {sum(sizes)}")

    rows = parameters.reshape(-1, width)
    if (gaps := np.abs(rows.sum(axis=1) - 1)).max() > CPD_TOLERANCE:
        raise family.fault(
            f"has noisy-MAX parameters that sum to {rows[gaps.argmax()].sum():g}, not to 1"
        )
    draws = []
    first = 0
    for parent, size in zip(family.parents, sizes, strict=True):
        order = strengths[first : first + size]
        if sorted(order) != list(range(size)):
            raise family.fault(f"has strengths that are no order of the states of {parent.name!r}")
        draws.append(rows[first + np.argsort(order)])
        first += size
    return NoisyMax(draws, rows[-1], first_wins=True)
