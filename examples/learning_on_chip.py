"""A backpropagation trainer learns XOR as Verilog, in Icarus, in step with its integer model."""

from functools import partial

from hwnn.fixed.learners import FixedBackprop
from hwnn.hdl.blocks import backprop_cycles, backprop_trainer, bit, holding
from hwnn.hdl.playback import play

EPOCHS = 100

model = FixedBackprop(2, 4, 1, rate=4, random_state=0)
samples = model.encode([[-1, -1, 0], [-1, 1, 1], [1, -1, 1], [1, 1, 0]]).tolist() * EPOCHS

cycles = [{}, {}]  # the trainer is ready in its third cycle
for sample in samples:
    cycles += [{"data": code, "valid": 1, "learn": 1} for code in sample]
    cycles += [{}] * (backprop_cycles(model) - len(sample))

inputs = {name: bit() for name in ("clk", "rst", "valid", "learn")}
inputs["data"] = holding(model.format.low, model.format.high)
outputs = {"ready": bit(), "y": holding(0, model.one - 1), "y_valid": bit()}
seen = play(partial(backprop_trainer, model=model), inputs, outputs, cycles, simulator="icarus")

answers = [cycle["y"] for cycle in seen if cycle["y_valid"]]
assert answers == [model.step(sample[:2], sample[2:])[0] for sample in samples]
for epoch in (0, EPOCHS // 4, EPOCHS // 2, EPOCHS - 1):
    print(f"epoch {epoch:2}:", *(f"{y / model.one:.2f}" for y in answers[4 * epoch :][:4]))
