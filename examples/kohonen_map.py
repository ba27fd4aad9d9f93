"""A map spreads over a ring of points. Writes kohonen.png."""

import numpy as np

import hwnn
from hwnn.report.competitive_plots import plot_kohonen
from hwnn.report.figures import save_figure

X = np.random.default_rng(0).uniform(-1, 1, (4000, 2))
X = X[abs(np.hypot(*X.T) - 0.7) < 0.3]
som = hwnn.Kohonen((12, 12), random_state=0).fit(X)
print(f"quantisation error {som.quantization_error(X):.3f}")
print(f"topographic error  {som.topographic_error(X):.3f}")
save_figure(plot_kohonen(som, X), "kohonen.png")
