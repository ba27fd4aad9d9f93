"""Parity shows in no pair of bits, so only hidden units can learn it. Writes boltzmann.png."""

import numpy as np

import hwnn
from hwnn.report.figures import save_figure
from hwnn.report.hopfield_plots import plot_boltzmann

xor = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
for hidden in (0, 2):
    machine = hwnn.Boltzmann(hidden, random_state=0).fit(xor)
    print(f"{hidden} hidden units: KL divergence {machine.kl_divergence(xor):.3f}")
print("1 0 ? is completed as", *machine.complete([[1, 0, np.nan]], random_state=0))
save_figure(plot_boltzmann(machine, xor), "boltzmann.png")
