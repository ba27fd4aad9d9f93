"""Identify a nonlinear plant from its input and output, and turn the model into hardware."""

import numpy as np

import hwnn
from hwnn.report.figures import save_figure
from hwnn.report.learning_plots import plot_series

u = np.random.default_rng(0).uniform(-1, 1, 1000).repeat(2)
y = np.zeros(len(u))
for k in range(2, len(u)):
    y[k] = (0.9 * y[k - 1] - 0.4 * y[k - 2]) / (1 + 0.3 * y[k - 1] ** 2) + np.sin(2 * u[k - 1])

print(f"RMS error on the last fifth of the series, whose deviation is {y.std():.2f}")
narx = hwnn.NARX(delays=1, feedback=2, hidden=8, random_state=0)
for model in (hwnn.TimeDelay(4, random_state=0), hwnn.Elman(12, random_state=0), narx):
    errors = model.fit(u, y).validation_errors_
    print(
        f"{type(model).__name__:10} one step ahead {errors['one_step']:.3f}, "
        f"running free {errors['free_running']:.3f}"
    )
save_figure(plot_series(narx, u, y), "plant.png")

net = hwnn.quantize(narx, u, y)
built = hwnn.hdl.build(net, "plant", name="plant", X=u, verify=True)
print(*built.verification.levels, sep="\n")
