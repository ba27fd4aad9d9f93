"""Units find clusters, and lateral inhibition picks the winner. Writes two pictures."""

from sklearn.datasets import make_blobs

import hwnn
from hwnn.models.inhibition import lateral_inhibition
from hwnn.report.competitive_plots import plot_inhibition, plot_winner_take_all
from hwnn.report.figures import save_figure

X, _ = make_blobs(500, centers=5, random_state=1)
layer = hwnn.WinnerTakeAll(5, random_state=0).fit(X)
contest = lateral_inhibition(layer.outputs(X))
print(f"mean distance to the winner: {layer.quantization_error(X):.2f}")
print(f"inhibition picks the arg-max for {(contest.winners == layer.predict(X)).sum()} of {len(X)}")
save_figure(plot_winner_take_all(layer, X), "clusters.png")
save_figure(plot_inhibition(layer.outputs(X)[0]), "inhibition.png")
