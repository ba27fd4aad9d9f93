"""Three nodes whose every state falls to 011. Writes transitions.png."""

import hwnn
from hwnn.models.binary import spell
from hwnn.report.figures import save_figure
from hwnn.report.hopfield_plots import plot_transitions

weights = [[0, -0.5, 0.2], [-0.5, 0, 0.6], [0.2, 0.6, 0]]
graph = hwnn.Hopfield(weights, [0.1, 0, 0], states=(0, 1)).transition_graph()

for before, after in zip(*graph.states[list(graph.moves)], strict=True):
    print(f"{spell(before)} -> {spell(after)}  probability {graph.probability(before, after):.3f}")
for number, share in zip(graph.stable, graph.basin_sizes, strict=True):
    print(f"{spell(graph.states[number])} is stable, and the end of {share:.0%} of all runs")
save_figure(plot_transitions(graph), "transitions.png")
