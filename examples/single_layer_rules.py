"""Hebb's rule finds AND in one pass, and the delta rule finds a line through noisy points."""

import numpy as np

import hwnn

bipolar = 2 * hwnn.logic.inputs(2) - 1
hebb = hwnn.HebbRule().fit(bipolar, [-1, -1, -1, 1])
print("Hebb:  weights", hebb.coefs_[0][:, 0], "bias", hebb.intercepts_[0])

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, (200, 1))
y = 3 * x[:, 0] - 2 + rng.normal(0, 0.5, 200)
delta = hwnn.DeltaRule(random_state=0).fit(x, y)
print(f"delta: y = {delta.coefs_[0].item():.3f} x {delta.intercepts_[0].item():+.3f}")
print("least squares: y = {:.3f} x {:+.3f}".format(*np.polyfit(x[:, 0], y, 1)))
