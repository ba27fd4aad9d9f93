"""Series from a nonlinear plant."""

import numpy as np


def plant(steps=1200, seed=0, channels=1):
    """Inputs and outputs, [steps, channels], far from zero and in very different units."""
    u = np.random.default_rng(seed).uniform(-1, 1, (steps, channels))
    y = np.zeros_like(u)
    for k in range(1, steps):
        y[k] = 0.7 * y[k - 1, ::-1] / (1 + 0.3 * y[k - 1] ** 2) + np.sin(1.5 * u[k - 1])
    return 5 + u / 100, 300 + 20 * y
