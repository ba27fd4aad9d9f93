"""Digits are too alike for Hebb's rule, but the projection rule holds them. Writes recall.png."""

import numpy as np
from sklearn.datasets import load_digits

import hwnn
from hwnn.models.binary import add_noise
from hwnn.report.figures import save_figure
from hwnn.report.hopfield_plots import plot_recall

patterns = np.where(load_digits().data[:8] > 7, 1, -1)
noisy = add_noise(patterns, 0.12, random_state=0)
for rule in ("hebb", "storkey", "projection"):
    recalled = hwnn.Hopfield.store(patterns, rule=rule).recall(noisy, random_state=0)
    print(f"{rule:10} recalls {(recalled == patterns).all(axis=1).sum()} of {len(patterns)}")
save_figure(plot_recall(patterns, noisy, recalled, shape=(8, 8)), "recall.png")
