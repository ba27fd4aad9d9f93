"""An empty Hopfield core stores two patterns and repairs a probe. Writes hopfield.vcd."""

from functools import partial

import numpy as np

from hwnn.fixed.hopfield import FixedHopfield
from hwnn.hdl.blocks import bit, hopfield_core, word
from hwnn.hdl.playback import play

NODES = 16
PATTERNS, PROBE = (0b1111000011110000, 0b1100110011001100), 0b0111000011110011

empty = FixedHopfield(np.zeros((NODES, NODES)), states=(-1, 1), weight_bits=4)
inputs = {"clk": bit(), "rst": bit(), "probe": word(NODES), "start": bit(), "store": bit()}
outputs = {"ready": bit(), "state": word(NODES), "done": bit(), "stable": bit()}

cycles = []
for pattern in PATTERNS:
    cycles += [{"probe": pattern, "store": 1}] + [{}] * NODES
started = len(cycles)
cycles += [{"probe": PROBE, "start": 1}] + [{}] * 100
seen = play(partial(hopfield_core, model=empty), inputs, outputs, cycles, vcd="hopfield.vcd")

for cycle in range(started + 1, len(seen)):
    if seen[cycle]["state"] != seen[cycle - 1]["state"] or seen[cycle]["done"]:
        ending = f"  done, stable = {seen[cycle]['stable']}" * seen[cycle]["done"]
        print(f"cycle {cycle - started:2}: {seen[cycle]['state']:016b}{ending}")
assert seen[-1]["state"] == PATTERNS[0]
