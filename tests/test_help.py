"""The help of every public name explains its arguments and result, and its examples are true."""

import doctest
import inspect
import re
import textwrap

import matplotlib.pyplot as plt
import pytest

import pgmgnn
from pgmgnn.engines.streams import Stream

# The attributes of these classes are internal, but for those listed.
ONLY = {
    "FactorModel": ["from_pgmpy", "to_pgmpy", "from_factors", "pairwise", "states", "log_score"],
    **{name: [] for name in ["Count", "NoisyOr", "Parity", "Potts", "TruncatedLinear"]},
}
# The library builds these, so their constructors need no help.
NOT_CALLED = (pgmgnn.Assignment, pgmgnn.Checkpoint, pgmgnn.FactorModel, pgmgnn.Marginals, Stream)


def is_ours(value):
    return inspect.isfunction(value) and value.__module__.startswith("pgmgnn.")


def public_calls():
    """Each function, class and method once, under the first name by which users reach it."""
    named = {name: getattr(pgmgnn, name) for name in pgmgnn.__all__}
    named |= {f"nn.{name}": getattr(pgmgnn.nn, name) for name in pgmgnn.nn.__all__}
    named["Stream"] = Stream
    found = {}
    for name, value in named.items():
        found[value] = name
        if not inspect.isclass(value):
            continue
        visible = [one for one in dir(value) if one == "__call__" or not one.startswith("_")]
        for member in ["forward"] if name.startswith("nn.") else ONLY.get(name, visible):
            if is_ours(method := getattr(value, member)):
                found.setdefault(method, f"{name}.{member}")
    return {name: value for value, name in found.items()}


CALLS = public_calls()


def unexplained(call):
    """List the arguments that the help leaves out, those that it invents, and a missing result."""
    text = inspect.getdoc(call) or ""
    if not text:
        return ["no help"]
    if inspect.isclass(call):
        if call in NOT_CALLED or not inspect.isfunction(call.__init__):
            return []
        call = call.__init__
        text += f"\n\n{inspect.cleandoc(call.__doc__ or '')}"
    signature = inspect.signature(call)
    section = re.search(r"^Args:\n((?: .*\n?)+)", text, re.MULTILINE)
    listed = textwrap.dedent(section[1]) if section else ""
    explained = set(re.findall(r"^\**(\w+):\s+\S", listed, re.MULTILINE))
    faults = sorted(explained ^ (set(signature.parameters) - {"self"}))
    if signature.return_annotation not in (None, "None") and "\nReturns:\n" not in text:
        faults.append("the result")
    return faults


@pytest.mark.parametrize("name", CALLS)
def test_help_explains_every_argument_and_the_result(name):
    assert unexplained(CALLS[name]) == []


def test_a_gap_in_the_help_is_noticed():
    def call(kept, forgotten) -> int:
        """Do something with `forgotten`.

        Args:
            kept: This one is explained.
            renamed: This one is gone.
        """

    assert unexplained(call) == ["forgotten", "renamed", "the result"]
    assert {"AutoInference.query", "Marginals.to_frame", "FactorModel.pairwise"} <= set(CALLS)


@pytest.mark.parametrize("name", [name for name in CALLS if ">>>" in (CALLS[name].__doc__ or "")])
def test_the_examples_in_the_help(name, tmp_path, monkeypatch):
    """As in doctest, an example can use the name that it is about. It imports any other."""
    monkeypatch.chdir(tmp_path)
    call = CALLS[name]
    example = doctest.DocTestParser().get_doctest(call.__doc__, {call.__name__: call}, name, "", 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    plt.close("all")
    assert not outcome.failed
