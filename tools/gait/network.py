"""A dense network with its gradient, and the Adam optimiser."""

import math
from collections.abc import Sequence

import numpy as np

from duckboard.policy.practice import Array, split_weights, weight_shapes


class Network:
    """Layers with ELU, beside a linear shortcut. Its first outputs are close to zero."""

    def __init__(self, widths: Sequence[int], random: np.random.Generator) -> None:
        self.weights = np.zeros(sum(map(math.prod, weight_shapes(widths))), np.float32)
        self._gradient = np.zeros_like(self.weights)
        self.shortcut, *layers = split_weights(self.weights, widths)
        self._shortcut_gradient, *gradients = split_weights(self._gradient, widths)
        self._matrices, self._biases = layers[::2], layers[1::2]
        self._matrix_gradients, self._bias_gradients = gradients[::2], gradients[1::2]
        for matrix in self._matrices:
            matrix[:] = random.normal(0, 1 / math.sqrt(len(matrix)), matrix.shape)
        self._matrices[-1] *= 0.01
        self._values: list[Array] = []

    def __call__(self, inputs: Array) -> Array:
        self._values = [value := inputs]
        for matrix, bias in zip(self._matrices[:-1], self._biases, strict=False):
            value = value @ matrix
            value += bias
            below = np.minimum(value, 0)
            np.exp(below, out=below)
            below -= 1
            self._values.append(np.maximum(value, below, out=value))
        outputs: Array = value @ self._matrices[-1] + self._biases[-1] + inputs @ self.shortcut
        return outputs

    def gradient(self, slopes: Array) -> Array:
        """Of a loss by the weights, given its slopes by the outputs of the last call."""
        np.matmul(self._values[0].T, slopes, out=self._shortcut_gradient)
        for index, value in reversed(list(enumerate(self._values))):
            np.matmul(value.T, slopes, out=self._matrix_gradients[index])
            slopes.sum(axis=0, out=self._bias_gradients[index])
            if index:
                slopes = slopes @ self._matrices[index].T
                slopes *= np.minimum(value, 0) + 1
        return self._gradient


class Adam:
    def __init__(self, weights: Array) -> None:
        self._weights, self._steps = weights, 0
        self._mean, self._square = np.zeros_like(weights), np.zeros_like(weights)

    def descend(self, gradient: Array, rate: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (gradient * gradient - self._square)
        rate *= math.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
        self._weights -= rate * self._mean / (np.sqrt(self._square) + 1e-8)
