"""An evolution strategy that adapts its covariance (CMA-ES, with the rank-μ update alone)."""

import math

import numpy as np

from duckboard.bodies.body import Floats


class Search:
    def __init__(self, start: Floats, spread: float, population: int, seed: int) -> None:
        self.mean, self.spread = start, spread
        self._random = np.random.default_rng(seed)
        self._population = population
        ranks = math.log((population + 1) / 2) - np.log(np.arange(1, population // 2 + 1))
        self._weights = ranks / ranks.sum()
        self._parents = 1 / float(self._weights @ self._weights)
        self._shape, self._path = np.eye(start.size), np.zeros(start.size)
        self._noise = self._steps = np.zeros((population, start.size))

    def ask(self) -> Floats:
        values, vectors = np.linalg.eigh(self._shape)
        self._noise = self._random.standard_normal((self._population, self.mean.size))
        self._steps = self._noise @ (vectors * np.sqrt(values)) @ vectors.T
        candidates: Floats = self.mean + self.spread * self._steps
        return candidates

    def tell(self, costs: list[float]) -> None:
        size, weights, parents = self.mean.size, self._weights, self._parents
        best = np.argsort(costs)[: weights.size]
        steps = self._steps[best]
        self.mean = self.mean + self.spread * (weights @ steps)
        rate = 4 * parents / size**2
        self._shape = (1 - rate) * self._shape + rate * (steps.T * weights) @ steps
        memory = (parents + 2) / (size + parents + 5)
        push = math.sqrt(memory * (2 - memory) * parents) * (weights @ self._noise[best])
        self._path = (1 - memory) * self._path + push
        length = float(np.linalg.norm(self._path)) / math.sqrt(size)
        self.spread *= math.exp(memory / (1 + memory) * (length - 1))
