"""Tiny Gymnasium environments with known solutions. Refer to one as `toy_envs:Name-v0`."""

import math
import os
import signal

import gymnasium as gym
import numpy as np
from gymnasium import spaces

IMPORTED_BY = os.getpid()


class Toy(gym.Env):
    """Gives random observations, and rewards the action `wanted(observation)`."""

    def __init__(self, observations, actions, wanted=None):
        self.observation_space, self.action_space, self.wanted = observations, actions, wanted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.observed = self.observation_space.sample()
        return self.observed, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        wanted = self.wanted(self.observed) if self.wanted else action
        discrete = isinstance(self.action_space, spaces.Discrete)
        reward = float(action == wanted) if discrete else 1 - float(np.abs(action - wanted).mean())
        self.observed = self.observation_space.sample()
        return self.observed, reward, False, False, {}


class Constant(gym.Env):
    """Gives a reward of 1 per step. With `terminates`, each episode ends after one step."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, actions, terminates):
        self.action_space, self.terminates = actions, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return self.np_random.random(1, np.float32), 1.0, self.terminates, False, {}


class Counter(gym.Env):
    """Observes its step count. After `sound_steps` steps in total, the value `spoils` is NaN."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, sound_steps=math.inf, spoils="reward"):
        self.sound_steps, self.spoils = sound_steps, spoils

    def reset(self, *, seed=None, options=None):
        print("a chatty environment")
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        self.sound_steps -= 1
        values = {"observation": self.count, "reward": 1.0}
        if self.sound_steps < 0:
            values[self.spoils] = math.nan
        return np.float32([values["observation"]]), values["reward"], False, False, {}


class Casino(Constant):
    """Each of ten actions gives a random reward with mean 0, so every true action value is 0."""

    observation_space = spaces.Box(0, 1, (4,))

    def __init__(self):
        self.action_space = spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(4, np.float32), {}

    def step(self, action):
        return self.np_random.random(4, np.float32), self.np_random.normal(), False, False, {}


class Dying(Constant):
    """Now and then kills the process that steps it, unless that process imported this module."""

    def __init__(self):
        super().__init__(TWO, terminates=False)

    def step(self, action):
        if os.getpid() != IMPORTED_BY and self.np_random.random() < 0.001:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


class RandomWalk(gym.Env):
    """Sutton and Barto's 19-state random walk. The left end gives −1, and the right end 1."""

    observation_space, action_space = spaces.Discrete(21), spaces.Discrete(2)

    def __init__(self):
        self.P = {s: [[self.outcome(s, move)] for move in (-1, 1)] for s in range(21)}

    def outcome(self, state, move):
        if state in (0, 20):
            return 1.0, state, 0, True
        return 1.0, state + move, {0: -1, 20: 1}.get(state + move, 0), state + move in (0, 20)

    def reset(self, *, seed=None, options=None):
        self.state = 10
        return self.state, {}

    def step(self, action):
        _, self.state, reward, ends = self.P[self.state][action][0]
        return self.state, reward, ends, False, {}


def register(name, kind, steps=10, **options):
    gym.register(f"{name}-v0", kind, max_episode_steps=steps, kwargs=options)


BOX, TWO = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)
NESTED = spaces.Dict(
    goal=spaces.Discrete(3, start=5),
    rest=spaces.Tuple(
        [spaces.Box(-1, 1, (2, 2)), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]
    ),
)
LOPSIDED = spaces.Box(np.array([0.1, -3.0]), np.array([0.7, -1.0]), dtype=np.float64)

register(
    "IdentityDiscrete",
    Toy,
    observations=spaces.Discrete(4),
    actions=spaces.Discrete(4),
    wanted=lambda o: o,
)
register("IdentityBox", Toy, observations=BOX, actions=BOX, wanted=lambda o: o)
register(
    "Nested",
    Toy,
    observations=NESTED,
    actions=spaces.Discrete(3, start=-1),
    wanted=lambda o: o["goal"] - 6,
)
register(
    "Lopsided",
    Toy,
    observations=spaces.Box(1000, 3000, (1,)),
    actions=LOPSIDED,
    wanted=lambda o: np.array([0.7, -o[0] / 1000]),
)
register("Image", Toy, observations=spaces.Box(0, 255, (64, 64, 3), np.uint8), actions=TWO)
register("Text", Toy, observations=spaces.Text(5), actions=TWO)
register("Vast", Toy, observations=spaces.Discrete(10**7), actions=TWO)
register("Unbounded", Toy, observations=BOX, actions=spaces.Box(-np.inf, np.inf, (1,)))
register("Switches", Toy, observations=BOX, actions=spaces.MultiDiscrete([2, 2]))
register("LimitedBox", Constant, steps=3, actions=BOX, terminates=False)
register("LimitedDiscrete", Constant, steps=3, actions=TWO, terminates=False)
register("EndsBox", Constant, actions=BOX, terminates=True)
register("EndsDiscrete", Constant, actions=TWO, terminates=True)
register("Counter", Counter, steps=3)
register("NanReward", Counter, sound_steps=100)
register("NanObservation", Counter, sound_steps=100, spoils="observation")
register("Wide", Toy, observations=spaces.Discrete(20_000), actions=TWO)
register("Misshapen", type("Misshapen", (Counter,), {"observation_space": spaces.Box(0, 9, (2,))}))
register("OldStyle", type("OldStyle", (Counter,), {"step": lambda *_: (0, 0, False, {})}))
register("Casino", Casino, steps=50)
register("Dying", Dying)
gym.register("RandomWalk-v0", RandomWalk)
register("Many", Toy, observations=spaces.Discrete(10**5), actions=TWO)
register("Bits", Toy, observations=spaces.MultiBinary(10), actions=TWO)
MIXED = spaces.Dict(gear=spaces.Discrete(3), level=spaces.Box(5, 9, (2, 2)), tilt=BOX)
register("Mixed", Toy, observations=MIXED, actions=spaces.Discrete(3))
