"""Cut a random graph by annealing, and by only ever going downhill. Writes annealing.png."""

import numpy as np

import hwnn
from hwnn.models.problems import Problem
from hwnn.report.figures import save_figure
from hwnn.report.hopfield_plots import plot_annealing

graph = np.triu(np.random.default_rng(0).random((300, 300)) < 0.05, 1)
problem = Problem.max_cut(graph)
frozen = hwnn.anneal(problem, temperatures=1e-6, sweeps=10, random_state=0)
cooled = hwnn.anneal(problem, random_state=0)
print(f"of {graph.sum()} edges, going downhill cuts {frozen.value:.0f}")
print(f"annealing cuts {cooled.value:.0f}, in {cooled.hits} of {len(cooled.values)} runs")
save_figure(plot_annealing(cooled), "annealing.png")
