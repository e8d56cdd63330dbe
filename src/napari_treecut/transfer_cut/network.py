"""The small fitted networks that turn a border's cues into its strength."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_treecut.core.threads import vector_kernel
from napari_treecut.transfer_cut.arrays import Floats

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
_BATCH = 128


class Network(NamedTuple):
    """One hidden layer of rectified units, whose count is a multiple of four."""

    weights: Floats
    biases: Floats
    outputs: Floats
    offset: Floats

    def __call__(self, cues: Floats) -> Floats:
        """The log-odds that a person would keep each border."""
        odds = np.full(cues.shape[1], self.offset, np.float32)
        _forward(cues, self.weights, self.biases, self.outputs, odds)
        return odds


def probability(odds: Floats) -> Floats:
    """The logistic function."""
    chances: Floats = 0.5 + 0.5 * np.tanh(0.5 * odds)
    return chances


@cache
def fitted_networks() -> dict[str, Network]:
    """The networks by name, as ``benchmarks/tcut_fit.py`` wrote them."""
    with np.load(WEIGHTS_FILE) as stored:
        names = {key.split(".")[0] for key in stored}
        return {
            name: Network(*(stored[f"{name}.{part}"] for part in Network._fields))
            for name in names
        }


@vector_kernel
def _forward(
    cues: Floats, weights: Floats, biases: Floats, outputs: Floats, odds: Floats
) -> None:
    # A matrix product by BLAS would start threads of its own, and its rounding
    # would depend on how many.
    hidden = np.empty((4, _BATCH), np.float32)
    h0, h1, h2, h3 = hidden[0], hidden[1], hidden[2], hidden[3]
    for start in range(0, len(odds), _BATCH):
        count = min(_BATCH, len(odds) - start)
        out = odds[start:]
        for unit in range(0, len(biases), 4):
            for k in range(4):
                hidden[k, :] = biases[unit + k]
            for cue in range(len(cues)):
                w0, w1 = weights[cue, unit], weights[cue, unit + 1]
                w2, w3 = weights[cue, unit + 2], weights[cue, unit + 3]
                values = cues[cue, start:]
                for i in range(count):
                    value = values[i]
                    h0[i] += w0 * value
                    h1[i] += w1 * value
                    h2[i] += w2 * value
                    h3[i] += w3 * value
            for k in range(4):
                for i in range(count):
                    out[i] += outputs[unit + k] * max(hidden[k, i], np.float32(0))
