"""XMLBIF 0.3, as JavaBayes, Weka, AIspace, pgmpy and aGrUM write it.

<BIF VERSION="0.3"><NETWORK>
    <VARIABLE TYPE="nature"><NAME/><OUTCOME/><OUTCOME/></VARIABLE>
    <DEFINITION><FOR/><GIVEN/><GIVEN/><TABLE/></DEFINITION>
</NETWORK></BIF>
"""

from pgmgnn.io.formats.elements import OLD_XMLBIF, Element
from pgmgnn.io.formats.network import Network, unsupported
from pgmgnn.io.formats.tokens import numbers
from pgmgnn.io.text import fault


def parse_xmlbif(root: Element) -> Network:
    network = Network()
    (body, *others) = root.all("network") or [root.one("network")]
    for other in others:
        name = other.text_of("name").strip() or "<NETWORK>"
        network.remark_on_line(other.line, name, "networks after the first are passed over")
    variables = body.all("variable")
    has_old_tags = body.all("probability") or any(variable.all("value") for variable in variables)
    if has_old_tags or root.attributes.get("version") in ("0.1", "0.2"):
        raise fault(root.line, OLD_XMLBIF)

    for variable in variables:
        name = _name(variable.one("name"))
        kind = variable.attributes.get("type") or variable.text_of("type").strip() or "nature"
        if kind.lower() not in ("nature", "chance", "discrete"):
            raise unsupported(name, kind, variable.line)
        network.declare(name, [_name(state) for state in variable.all("outcome")], variable.line)
    for definition in body.all("definition"):
        parents = [_name(parent) for parent in definition.all("given")]
        family = network.family(_name(definition.one("for")), parents, definition.line)
        table = definition.one("table")
        network.define(family, numbers(table.text, table.line))
    return network


def _name(element: Element) -> str:
    """Space on both sides is layout. On one side it belongs to a name that came from a data set."""
    text = element.text
    return text.strip() if text[:1].isspace() and text[-1:].isspace() else text
