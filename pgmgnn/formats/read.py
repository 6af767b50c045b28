"""Choosing the reader for a model file."""

import gc
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pgmgnn.convert.factor_model import FactorModel, as_factor_model
from pgmgnn.formats.bif import parse_bif, parse_dsc
from pgmgnn.formats.dne import parse_dne
from pgmgnn.formats.fg import parse_fg
from pgmgnn.formats.net import parse_net
from pgmgnn.formats.network import Network
from pgmgnn.formats.text import (
    ARCHIVES,
    decode,
    fault,
    format_suffix,
    naming,
    read_bytes,
    read_text,
)
from pgmgnn.formats.uai import read_uai
from pgmgnn.formats.xml import parse_xdsl, parse_xml, parse_xmlbif
from pgmgnn.runtime.files import PathLike

_TEXT_NETWORKS: dict[str, Callable[[str], Network]] = {
    ".bif": parse_bif,
    ".net": parse_net,
    ".hugin": parse_net,
    ".oobn": parse_net,
    ".dsc": parse_dsc,
    ".dne": parse_dne,
    ".dnet": parse_dne,
}
_XML_NETWORKS = {"bif": parse_xmlbif, "smile": parse_xdsl}  # by their outermost element
_XML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")

UAI_SUFFIXES = (".uai", ".lg")
MODEL_SUFFIXES = (*UAI_SUFFIXES, ".fg", *_TEXT_NETWORKS, ".xmlbif", ".bifxml", ".xml", ".xdsl")


def read_model(path: PathLike) -> FactorModel:
    """Read a BIF, XMLBIF, Hugin NET, GeNIe XDSL, DSC, Netica DNE, libDAI FG, UAI or LG file.

    The suffix tells the format, and `.gz`, `.xz` or `.bz2` may follow it. Variables and states keep
    their names and order, and a Bayesian network keeps its direction.

    Args:
        path: The file.

    Returns:
        The model, which every engine takes.

    Raises:
        InvalidModelError: The file is faulty, or holds a node that is not a discrete chance node.
            The message gives the line.
        TooLargeError: The file or its tables are past a limit, or past the free memory.
        ValueError: The suffix is not that of a model file.

    Examples:
        >>> from importlib.resources import files
        >>> from pgmgnn import read_model
        >>> model = read_model(files("pgmpy") / "utils/example_models/asia.bif.gz")
        >>> model.variables[0], list(model.states("asia"))
        ('asia', ['yes', 'no'])
    """
    suffix = format_suffix(path)
    if suffix in UAI_SUFFIXES:
        return read_uai(path)
    with naming(path), _no_cycle_collection():
        if suffix not in MODEL_SUFFIXES:
            raise ValueError(
                f"a model file must end in one of {', '.join(MODEL_SUFFIXES)}, "
                f"and then perhaps in {', '.join(ARCHIVES)}"
            )
        if suffix == ".fg":
            return as_factor_model(parse_fg(read_text(path)))
        network = _parse_network(read_bytes(path), suffix)
        model = network.to_model()
    for remark in network.remarks():
        warnings.warn(f"{path}: {remark}", stacklevel=2)
    return as_factor_model(model)


def _parse_network(content: bytes, suffix: str) -> Network:
    # Weka gives its XMLBIF files the suffix of BIF.
    if suffix in _TEXT_NETWORKS and not _XML_START.match(content):
        return _TEXT_NETWORKS[suffix](decode(content))
    root = parse_xml(content)
    if root.tag not in _XML_NETWORKS:
        raise fault(root.line, f"expected XMLBIF's <BIF> or XDSL's <smile>, but found <{root.tag}>")
    return _XML_NETWORKS[root.tag](root)


@contextmanager
def _no_cycle_collection() -> Iterator[None]:
    """Python would search the growing heap again and again, which doubles a large file's time."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
