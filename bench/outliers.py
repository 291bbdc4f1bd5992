"""Plants outlier channels in a random Qwen model and its tower: they are what makes 8-bit activations hard.

At the input of every projection, one channel in 256 becomes about 40 times as large as the rest. The projection is
then scaled down as a whole, which keeps its outputs, and so the probabilities, at their usual size. Scaling down only
the outliers' columns is kinder to `q8`: balancing undoes that exactly, while a format that rounds weights in groups
loses those columns. `in_columns` does so all the same, for a text model with as many key heads as query heads.
"""

import math
from dataclasses import replace
from functools import partial

import numpy
from numpy.typing import NDArray
from reference.random_weights import RandomTensor

GAIN = 40
SPACING = 256

_PROJECTION_SCALE = 1 / math.sqrt(1 + (GAIN**2 - 1) / SPACING)
# The modules whose outputs become a projection's inputs, channel by channel. In Qwen3.5 these multiply by 1 + w:
_ZERO_CENTRED_SOURCES = ("input_layernorm", "post_attention_layernorm")
# DeltaNet's values are normed on their way out, so there the gate makes the outliers.
_PLAIN_SOURCES = ("v_proj", "in_proj_z", "up_proj", "norm1", "norm2", "linear_fc1", "merger.norm")


def plant(tensor: RandomTensor, *, is_qwen35: bool = True, in_columns: bool = False) -> RandomTensor:
    if tensor.is_linear and in_columns:
        tensor = replace(tensor, edits=(*tensor.edits, _shrink_columns))
    elif tensor.is_linear:
        tensor = replace(tensor, deviation=tensor.deviation * _PROJECTION_SCALE)
    module, rows = tensor.name.rpartition(".")[0], tensor.shape[0]
    if module.endswith(_ZERO_CENTRED_SOURCES):
        edit = partial(_magnify, _channels(rows), 1.0 if is_qwen35 else 0.0)
    elif module.endswith(_PLAIN_SOURCES):
        edit = partial(_magnify, _channels(rows), 0.0)
    elif module.endswith("attn.qkv"):  # the values are the last third
        edit = partial(_magnify, 2 * rows // 3 + _channels(rows // 3), 0.0)
    else:
        return tensor
    return replace(tensor, edits=(*tensor.edits, edit))


def _channels(width: int) -> NDArray[numpy.int64]:
    """The same in every layer, as they are in trained models, and the same for a weight and its bias."""
    return numpy.random.default_rng(width).choice(width, width // SPACING, replace=False)


def _shrink_columns(values: NDArray[numpy.float32]) -> None:
    values[:, _channels(values.shape[1])] /= GAIN


def _magnify(channels: NDArray[numpy.int64], implied: float, values: NDArray[numpy.float32]) -> None:
    values[channels] = (values[channels] + implied) * GAIN - implied
