"""Three networks with the wells 010 and 111: a good one, one with a spurious well, the best."""

import hwnn
from hwnn.models.binary import spell

WELLS = [[0, 1, 0], [1, 1, 1]]


def network(w12, w13, w23, bias):
    return hwnn.Hopfield([[0, w12, w13], [w12, 0, w23], [w13, w23, 0]], bias, states=(0, 1))


for name, memory in {
    "good": network(0.5, 0.4, 0.1, [-0.7, 0.2, -0.4]),
    "worse": network(-0.5, 0.5, 0.4, [0.1, 0.2, -0.7]),
    "designed": hwnn.Hopfield.design(WELLS),
}.items():
    wells = [
        f"{spell(state)} (E = {memory.energy(state):z.2f})" for state in memory.stable_states()
    ]
    print(f"{name:9} margin {memory.margin(WELLS):.2f}  wells {', '.join(wells)}")
