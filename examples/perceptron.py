"""The perceptron rule learns AND within its bound, fails on XOR, and is rescued by a product."""

import warnings

import hwnn
from hwnn import logic
from hwnn.report.figures import save_figure
from hwnn.report.learning_plots import plot_training

X = logic.inputs(2)
AND, XOR = [0, 0, 0, 1], [0, 1, 1, 0]

model = hwnn.Perceptron(shuffle=False, standardize=False).fit(X, AND)
for sample, weights in zip(model.updates_, model.weight_history_[1:, :, 0], strict=True):
    print(f"wrong on {X[sample]}: weights {weights[:-1]}, bias {weights[-1]}")
bound = model.bound(X, AND)
print(f"AND took {model.n_updates_} updates; (R/γ)² allows {bound.updates:.0f}")
save_figure(plot_training(model, X, AND), "perceptron.png")

with warnings.catch_warnings(record=True) as caught:
    model = hwnn.Perceptron(random_state=0).fit(X, XOR)
print(f"XOR: {caught[-1].message}, which get {model.score(X, XOR):.0%} right")

products = logic.with_products(X)
print("XOR with x₁x₂ added:", hwnn.Perceptron(random_state=0).fit(products, XOR).predict(products))
