"""DSC, as bnlearn, GeNIe and Microsoft's MSBN write it: BIF's blocks, with rows labelled by number.

belief network "NAME"
node NAME { type : discrete [ 2 ] = { "STATE", "STATE" }; position : ...; }
probability ( CHILD | PARENT, PARENT ) { (0, 1) : 0.1, 0.9; default : ...; }
"""

from pgmgnn.io.formats.bif import define, probability, variable
from pgmgnn.io.formats.network import Network
from pgmgnn.io.formats.tokens import C_COMMENTS, STRING, Tokens


def parse_dsc(text: str) -> Network:
    tokens = Tokens(text, C_COMMENTS)
    network = Network()
    blocks = []
    tokens.accept(rf"(?:\w++\s++)?network\b[ \t]*+(?:{STRING}|\w*+)")
    while not tokens.at_end:
        if tokens.accept(r"node\b"):
            variable(tokens, network)
        elif tokens.accept(r"probability\b"):
            blocks.append(probability(tokens))
        # What MSBN keeps for its editor and its troubleshooter.
        elif tokens.accept(r"(?:properties|partitions|service|)\s*+(?=\{)"):
            tokens.skip_block()
        else:
            raise tokens.unexpected("'node' or 'probability'")
    for block in blocks:
        define(network, block, lambda parent: tuple(map(str, range(len(parent.states)))))
    return network
