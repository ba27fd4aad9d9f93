"""One step of backpropagation on a 2-2-2 sigmoid network, with every number shown."""

import numpy as np

import hwnn

np.set_printoptions(precision=6)

# Weights are [inputs, outputs], so a column is one neuron's.
network = hwnn.Network(
    [
        hwnn.Layer([[0.1, 0.3], [-0.2, 0.1]], [0.1, -0.1], "sigmoid"),
        hwnn.Layer([[0.4, -0.2], [-0.3, 0.5]], [0.2, -0.2], "sigmoid"),
    ]
)
step = hwnn.backprop_step(network, [1, 3], [0.95, 0.05], learning_rate=1)

for index, name in enumerate(["hidden", "output"]):
    layer = step.network.layers[index]
    print(f"{name} layer")
    print("  outputs    ", step.outputs[index][0])
    print("  deltas     ", step.deltas[index][0])
    print("  new weights", *layer.weights.T)
    print("  new bias   ", layer.bias)
print(f"E falls from {step.error:.6f} to {step.error_after:.6f}")
