"""Gates and truth tables as threshold units, and one of them as verified Verilog."""

import hwnn
from hwnn import hdl, logic

for name in ("and", "or", "nand", "nor"):
    (unit,) = logic.gate(name).layers
    print(f"{name:4} weights {unit.weights[:, 0]}, bias {unit.bias[0]:.0f}")

X = logic.inputs(3)
for table in ("00010111", "00011111", "01101001"):
    network = logic.from_truth_table(table)
    sizes = [len(layer.bias) for layer in network.layers]
    print(table, "needs layers of", sizes, "and gives", network.predict(X))

parity = hwnn.quantize(network, X, max_loss=0)
built = hdl.build(parity, "parity", name="parity", interface="plain", verify=True)
print(*built.verification.levels, sep="\n")
