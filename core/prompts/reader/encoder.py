"""XLM-RoBERTa's forward pass in NumPy. Importing torch alone would cost a service 500 MB and several seconds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

LAYERS = 8  # of 12: the last four tell kinds of prompt apart no better, and would take half as long again
EARLY_LAYERS = 2  # these still tell Spanish from Italian, which later ones were trained not to do
_HEADS = 12
_FIRST_POSITION = 2


@dataclass(frozen=True)
class Encoder:
    """`weights` have the names that transformers gives them. Arrays are prompts x tokens."""

    weights: Mapping[str, np.ndarray]

    def embedded(self, words: np.ndarray) -> np.ndarray:
        """The states that go into the first layer, from the tokens' embeddings."""
        places, kinds = (self.weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("position", "token_type"))
        places = places[_FIRST_POSITION : _FIRST_POSITION + words.shape[1]]
        return self._normalised("embeddings", words + places + kinds[0])

    def through(self, layers: range, states: np.ndarray, present: np.ndarray) -> np.ndarray:
        """The states after these layers. `present` is False for padding, whose states come out as zero."""
        states = states[present]
        for layer in (f"encoder.layer.{number}" for number in layers):
            attended = self.linear(f"{layer}.attention.output.dense", self._attention(layer, states, present))
            states = self._normalised(f"{layer}.attention.output", states + attended)
            inner = gelu(self.linear(f"{layer}.intermediate.dense", states))
            states = self._normalised(f"{layer}.output", states + self.linear(f"{layer}.output.dense", inner))
        return _padded(states, present)

    def linear(self, name: str, inputs: np.ndarray) -> np.ndarray:
        outputs = inputs @ self.weights[f"{name}.weight"].T
        outputs += self.weights[f"{name}.bias"]
        return outputs

    def _attention(self, layer: str, states: np.ndarray, present: np.ndarray) -> np.ndarray:
        def by_head(part: str) -> np.ndarray:
            projected = _padded(self.linear(f"{layer}.attention.self.{part}", states), present)
            return projected.reshape(*present.shape, _HEADS, -1).swapaxes(1, 2)

        query, key, value = map(by_head, ("query", "key", "value"))
        scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        attended = softmax(np.where(present[:, None, None], scores, -1e4)) @ value
        return attended.swapaxes(1, 2)[present].reshape(states.shape)

    def _normalised(self, name: str, states: np.ndarray) -> np.ndarray:
        states -= states.mean(axis=-1, keepdims=True)
        states /= np.sqrt(np.square(states).mean(axis=-1, keepdims=True) + 1e-5)
        return states * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]


def _padded(rows: np.ndarray, present: np.ndarray) -> np.ndarray:
    padded = np.zeros((*present.shape, rows.shape[-1]), rows.dtype)
    padded[present] = rows
    return padded


def gelu(inputs: np.ndarray) -> np.ndarray:
    """The approximation by tanh, computed in place since this is a tenth of the reader's time."""
    outputs = np.square(inputs)
    outputs *= 0.0356774
    outputs += 0.7978846
    outputs *= inputs
    np.tanh(outputs, out=outputs)
    outputs += 1
    outputs *= inputs
    outputs *= 0.5
    return outputs


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
