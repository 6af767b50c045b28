"""The fixed numbers of a gated step, which `pgmgnn.nn.GatedGNN` and its compiled form share.

Stored weights depend on every one of them. This file imports nothing, so that the kernels can be
compiled without torch.
"""

# What the network reads at each slot, and at each state.
SLOT_FEATURES = 9
STATE_FEATURES = 6
# Each feature is squashed smoothly to less than this.
FEATURE_LIMIT = 3.0

# What it writes at each slot. Each control lies between -1 and 1, and starts at 0.
GATE, SCALE, SHIFT, REVERSE, CAVITY_SHIFT = range(5)
LOOP_KINDS = 3  # loops of two, three and four factors
LOOPS_IN = 5  # the first of a weight for each kind
LOOPS_OUT = LOOPS_IN + LOOP_KINDS
CONTROLS = LOOPS_OUT + LOOP_KINDS
LARGEST_SHIFT = 3.0  # nats

# On a frustrated model the steps are chaotic, and a gradient that has passed many of them is noise.
# So each step hands back only this share of it.
GRADIENT_DECAY = 0.92

# Round hard constraints a log message can fall for ever, until float32 loses what is added to it.
LEAST_MESSAGE = -500.0
# Rounding decides the loop terms of a belief that is smaller than this.
TINY_BELIEF = 1e-6
LEAST_LOOP_RATIO = 0.02
