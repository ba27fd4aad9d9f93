"""More vigilance makes more, finer categories of digits. Writes templates.png."""

from sklearn.datasets import load_digits

import hwnn
from hwnn.report.competitive_plots import plot_art
from hwnn.report.figures import save_figure

X = load_digits().data[:40]
for vigilance in (0.3, 0.5, 0.7):
    art = hwnn.ART1(vigilance, threshold=7).fit(X)
    print(f"vigilance {vigilance}: {len(art.templates_)} categories after {art.n_iter_} passes")
save_figure(plot_art(art, shape=(8, 8)), "templates.png")
