"""Hebb recall fails near 0.14 patterns a node. Writes capacity.png."""

from hwnn.models.hopfield_capacity import capacity
from hwnn.report.figures import save_figure
from hwnn.report.hopfield_plots import plot_capacity

results = [capacity(500, rule=rule, random_state=0) for rule in ("hebb", "storkey")]
for result in results:
    print(f"{result.rule:8} recall falls below 90% at {result.limit:.2f} patterns a node")
save_figure(plot_capacity(*results), "capacity.png")
