"""Proximal policy optimisation of the gait's network."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from duckboard.policy.practice import LAYER_WIDTHS, Array
from tools.gait.environment import CRITIC_WIDTH, Environment, Tally
from tools.gait.network import Adam, Network

_BODIES, _ROLLOUT_TICKS = 128, 32
ROUND_TICKS = _BODIES * _ROLLOUT_TICKS
_EPOCHS, _BATCHES = 4, 4
_DISCOUNT, _TRACE_DECAY, _CLIP = 0.975, 0.92, 0.2
_CRITIC_RATE = 1e-3
_REWARD_SCALE = 0.1  # so that the critic's outputs are of the order of 1
# These go from the first figure to the second in the course of a run.
_NOISE = (0.3, 0.1)
_DIVERGENCE = (0.025, 0.006)
# The exploration noise of a leg's joints, as shares of `_NOISE`.
_JOINT_NOISE = np.array([0.6, 0.6, 1, 1.2, 1], np.float32)
# It starts from a march, which falls at once but shows it stepping. By input, a leg's action:
# a crouch, a lift with the clock's sine, and a swing with its cosine for each axis of the twist.
_LIFT, _AHEAD = np.array([0, 0, 0.63, 1, 0.37]), np.array([0, 0, -1, 0, 1])
_ASIDE, _TURN = np.array([0, 1, 0, 0, 0]), np.array([-1, 0, 0, 0, 0])
_MARCH = {0: 0.2 * _LIFT, 4: 0.9 * _LIFT, 9: -0.3 * _AHEAD, 10: -0.2 * _ASIDE, 11: -0.15 * _TURN}


class Rollout(NamedTuple):
    inputs: Array
    critic_inputs: Array
    means: Array
    actions: Array
    advantages: Array
    returns: Array


class Trainer:
    """On one machine, the same seed and number of rounds give the same weights."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._environment = Environment(_BODIES, seed)
        self.actor = Network(LAYER_WIDTHS, self._random)
        for index, action in _MARCH.items():
            self.actor.shortcut[index] = action
        self._critic = Network((CRITIC_WIDTH, 128, 64, 1), self._random)
        self._actor_adam, self._critic_adam = Adam(self.actor.weights), Adam(self._critic.weights)
        self._rate = 3e-4

    def train(self, rounds: int) -> Iterator[Tally]:
        """Yields after each round."""
        for done in range(rounds):
            progress = done / rounds
            noise = float(np.interp(progress, (0, 1), _NOISE)) * _JOINT_NOISE
            self._environment.begin_round(progress)
            divergence = self._learn(self._roll_out(noise), noise)
            wanted = np.interp(progress, (0.5, 1), _DIVERGENCE)
            self._rate = min(self._rate * (1.1 if divergence < wanted else 1 / 1.1), 2e-3)
            yield self._environment.tally

    def _act(self, inputs: Array) -> Array:
        """For each body and leg."""
        return self.actor(inputs.reshape(-1, inputs.shape[-1])).reshape(len(inputs), 2, -1)

    def _roll_out(self, noise: Array) -> Rollout:
        environment, ticks = self._environment, []
        for _ in range(_ROLLOUT_TICKS):
            inputs, critic_inputs = environment.inputs, environment.critic_inputs
            means = self._act(inputs)
            actions = means + noise * self._random.standard_normal(means.shape, np.float32)
            ticks.append((inputs, critic_inputs, means, actions, *environment.step(actions)))
        inputs, critic_inputs, means, actions, rewards, fell = map(
            np.array, zip(*ticks, strict=True)
        )
        values = self._critic(np.concatenate([*critic_inputs, environment.critic_inputs]))
        values = values.reshape(-1, _BODIES)
        advantages = np.zeros_like(values)
        for tick in reversed(range(_ROLLOUT_TICKS)):
            future = values[tick + 1] + _TRACE_DECAY * advantages[tick + 1]
            gained = _REWARD_SCALE * rewards[tick] + _DISCOUNT * ~fell[tick] * future
            advantages[tick] = gained - values[tick]
        returns, advantages = (advantages + values)[:-1], advantages[:-1]
        advantages = (advantages - advantages.mean()) / advantages.std()
        parts = inputs, critic_inputs, means, actions, advantages, returns
        return Rollout(*(part.reshape(ROUND_TICKS, *part.shape[2:]) for part in parts))

    def _learn(self, rollout: Rollout, noise: Array) -> float:
        """Returns how far the policy has moved, as a Kullback-Leibler divergence."""
        for _ in range(_EPOCHS):
            for chosen in np.split(self._random.permutation(ROUND_TICKS), _BATCHES):
                batch = Rollout(*(part[chosen] for part in rollout))
                old = (batch.actions - batch.means) / noise
                new = (batch.actions - self._act(batch.inputs)) / noise
                ratios = np.exp(np.minimum((old * old - new * new).sum(axis=(1, 2)) / 2, 2))
                unclipped = (ratios - 1) * np.sign(batch.advantages) < _CLIP
                slopes = -(unclipped * ratios * batch.advantages)[:, None, None] * new / noise
                gradient = self.actor.gradient(slopes.reshape(-1, len(noise)) / len(chosen))
                self._actor_adam.descend(gradient, self._rate)
                errors = self._critic(batch.critic_inputs) - batch.returns[:, None]
                self._critic_adam.descend(self._critic.gradient(errors / len(chosen)), _CRITIC_RATE)
        return float(np.square(new - old).sum(axis=(1, 2)).mean() / 2)
