"""An evolution strategy that adapts its covariance (the rank-μ update of CMA-ES)."""

import math

import numpy as np

from duckboard.bodies.body import Floats

# A spread that adapts grows under noisy costs, until only standing still is safe.
_COOLING = 0.995


class Search:
    def __init__(self, start: Floats, spread: float, population: int, seed: int) -> None:
        self.mean, self.spread = start, spread
        self._random = np.random.default_rng(seed)
        self._population = population
        ranks = math.log((population + 1) / 2) - np.log(np.arange(1, population // 2 + 1))
        self._weights = ranks / ranks.sum()
        self._parents = 1 / float(self._weights @ self._weights)
        self._shape = np.eye(start.size)
        self._steps = np.zeros((population, start.size))

    def ask(self) -> Floats:
        values, vectors = np.linalg.eigh(self._shape)
        noise = self._random.standard_normal((self._population, self.mean.size))
        self._steps = noise @ (vectors * np.sqrt(values)) @ vectors.T
        candidates: Floats = self.mean + self.spread * self._steps
        return candidates

    def tell(self, costs: list[float]) -> None:
        size, weights, parents = self.mean.size, self._weights, self._parents
        best = np.argsort(costs)[: weights.size]
        steps = self._steps[best]
        self.mean = self.mean + self.spread * (weights @ steps)
        rate = 4 * parents / size**2
        self._shape = (1 - rate) * self._shape + rate * (steps.T * weights) @ steps
        self.spread *= _COOLING
