"""Policy evaluation, value iteration and policy iteration, on models with known solutions."""

import gymnasium
import numpy as np
import pytest
import toy_envs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sim2wire.spec.errors import InputError
from sim2wire.train.tabular import planning
from sim2wire.train.tabular.planning import (
    Model,
    evaluate_policy,
    policy_iteration,
    value_iteration,
)

PLANNERS = [value_iteration, policy_iteration]
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


def grid(size, outcome):
    """Return a grid's transitions and rewards. `outcome` gives each move's next cell and reward."""
    transitions, rewards = np.zeros((size**2, 4, size**2)), np.zeros((size**2, 4))
    for state, cell in enumerate(np.ndindex(size, size)):
        for action, move in enumerate(MOVES):
            reached = tuple(np.clip(np.add(cell, move), 0, size - 1))
            (row, column), rewards[state, action] = outcome(cell, reached, reached == cell)
            transitions[state, action, row * size + column] = 1
    return transitions, rewards


JUMPS = {(0, 1): ((4, 1), 10), (0, 3): ((2, 3), 5)}
GRID_5X5 = grid(5, lambda cell, reached, bumped: JUMPS.get(cell, (reached, -bumped)))
GRID_4X4 = grid(
    4, lambda cell, reached, _: (cell, 0) if cell in [(0, 0), (3, 3)] else (reached, -1)
)


@pytest.fixture(params=["solved", "swept"])
def _either_evaluation(request, monkeypatch):
    if request.param == "swept":
        monkeypatch.setattr(planning, "_MAX_STATES_SOLVED_DIRECTLY", 0)


@pytest.mark.usefixtures("_either_evaluation")
@pytest.mark.parametrize("form", [np.asarray, lambda x: sparse.csr_matrix(x.reshape(100, 25))])
def test_the_five_by_five_grid(form):
    model = Model(form(GRID_5X5[0]), GRID_5X5[1])
    random = evaluate_policy(model, np.full((25, 4), 0.25), 0.9)
    assert random[:5] == pytest.approx([3.3090, 8.7893, 4.4276, 5.3224, 1.4922], abs=5e-5)
    for planner in PLANNERS:
        best = planner(model, 0.9).values
        assert best[:5] == pytest.approx([21.9775, 24.4194, 21.9775, 19.4194, 17.4775], abs=5e-5)


@pytest.mark.usefixtures("_either_evaluation")
def test_the_four_by_four_grid_and_the_random_walk_need_no_discount():
    values = evaluate_policy(Model(*GRID_4X4), np.full((16, 4), 0.25), 1)
    half = [0, -14, -20, -22, -14, -18, -20, -20]
    assert values == pytest.approx(half + half[::-1])
    walk = evaluate_policy(Model.from_gymnasium(toy_envs.RandomWalk()), np.full((21, 2), 0.5), 1)
    assert walk[1:20] == pytest.approx((np.arange(1, 20) - 10) / 10, abs=1e-8)


@pytest.mark.parametrize("planner", PLANNERS)
def test_the_cliffs_best_return_is_minus_13(planner):
    assert planner(Model.from_gymnasium("CliffWalking-v1"), 1).values[36] == pytest.approx(-13)


@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "Taxi-v4"])
def test_the_planners_agree_and_their_policies_have_the_planned_values(name, gamma):
    model = Model.from_gymnasium(name)
    swept, improved = (planner(model, gamma) for planner in PLANNERS)
    assert swept.values.max() > 0.5
    for values in (
        improved.values,
        *(evaluate_policy(model, plan.policy, gamma) for plan in (swept, improved)),
    ):
        assert values == pytest.approx(swept.values, abs=1e-7)


@pytest.mark.parametrize("planner", PLANNERS)
def test_without_a_discount_the_policy_still_walks_to_the_goal(planner):
    model = Model.from_gymnasium(gymnasium.make("FrozenLake-v1", is_slippery=False))
    assert evaluate_policy(model, planner(model, 1).policy, 1)[0] == pytest.approx(1)


@settings(max_examples=40)
@given(st.integers(1, 8), st.integers(1, 3), st.sampled_from([0, 0.5, 0.95, 1]), st.integers(0, 99))
def test_no_policy_beats_the_plan(states, actions, gamma, seed):
    rng = np.random.default_rng(seed)
    odds = rng.dirichlet(np.ones(states + 1), (states, actions))
    model = Model(odds[..., 1:], rng.normal(size=(states, actions, states)), odds[..., 0])
    best = value_iteration(model, gamma).values
    assert policy_iteration(model, gamma).values == pytest.approx(best, abs=1e-6)
    other = evaluate_policy(model, rng.integers(actions, size=states), gamma)
    assert (other <= best + 1e-6).all()


@pytest.mark.parametrize("planner", PLANNERS)
def test_the_policy_heads_for_a_heavily_discounted_reward(planner):
    corridor = gymnasium.make("FrozenLake-v1", desc=["S" + "F" * 298 + "G"], is_slippery=False)
    assert set(planner(Model.from_gymnasium(corridor), 0.9).policy[:-1]) == {2}


@pytest.mark.parametrize("planner", PLANNERS)
def test_a_loop_without_reward_does_not_inflate_undiscounted_values(planner):
    model = Model([[[1, 0], [0, 1]], [[0, 0], [0, 0]]], [[0, 1], [-2, -2]], [[0, 0], [1, 1]])
    plan = planner(model, 1)
    assert (plan.values.tolist(), plan.policy[0]) == ([-1, -2], 1)


def test_a_long_random_walk_is_evaluated_beyond_the_size_that_is_solved_directly():
    count = 2500
    steps = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(count, count))
    model = Model(steps, np.ones((count, 1)), 1 - steps.sum(1)[:, None])
    expected = np.arange(1, count + 1) * np.arange(count, 0, -1)
    assert evaluate_policy(model, np.zeros(count), 1) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("planner", PLANNERS)
def test_planning_works_when_the_initial_policy_takes_extremely_long_to_end(planner):
    nearer, back = np.eye(40, k=-1), np.eye(40, k=1)
    back[-1, -1] = 1
    transitions = np.stack([0.1 * nearer + 0.9 * back, 0.09 * nearer + 0.91 * np.eye(40)], 1)
    model = Model(transitions, -np.ones((40, 2)), 1 - transitions.sum(2).round(9))
    assert planner(model, 1).values[38] == pytest.approx(-39 / 0.09, rel=1e-6)


def ring_model(rewards):
    """Return a model in which action 0 goes round a ring, and earns these rewards.

    Action 1 ends the episode, with no reward.
    """
    count = len(rewards)
    transitions = np.stack([np.roll(np.eye(count), 1, 1), np.zeros((count, count))], 1)
    return Model(transitions, np.c_[rewards, np.zeros(count)], np.tile([0, 1], (count, 1)))


@pytest.mark.parametrize("planner", PLANNERS)
def test_planning_that_cannot_converge_says_why(planner):
    with pytest.raises(
        InputError, match="starts in state 0 never ends, whichever actions are chosen"
    ):
        planner(Model(*GRID_5X5), 1)
    for rewards in ([1], [3, -1], [5, -2, -2]):
        with pytest.raises(InputError, match="earns reward forever"):
            planner(ring_model(rewards), 1)
    assert planner(ring_model([1] * 99 + [-200]), 1).values[0] == pytest.approx(99)


def with_entry(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (
            lambda: Model(with_entry(GRID_5X5[0], (7, 2, 0), 0.1), GRID_5X5[1]),
            "action 2 in state 7 sum to 1.1",
        ),
        (lambda: Model([[[2, -1]], [[0, 1]]], [[0], [0]]), "negative"),
        (lambda: Model(GRID_5X5[0], with_entry(GRID_5X5[1], 0, np.nan)), "rewards hold a NaN"),
        (lambda: Model(GRID_5X5[0].swapaxes(0, 1), GRID_5X5[1]), r"\[S, A, S\]"),
        (lambda: Model(GRID_5X5[0], GRID_5X5[1].T), "don't fit"),
        (lambda: Model.from_gymnasium("CartPole-v1"), "no table P"),
        (
            lambda: Model.from_gymnasium(gymnasium.wrappers.ClipReward(toy_envs.RandomWalk(), 0)),
            "wrapped in ClipReward",
        ),
        (lambda: value_iteration(Model(*GRID_5X5), 1.1), "gamma"),
        (lambda: evaluate_policy(Model(*GRID_5X5), [4] * 25, 0.9), "from 0 to 3"),
        (
            lambda: evaluate_policy(Model(*GRID_4X4), [0] * 16, 1),
            "state 1 never ends, under this policy",
        ),
    ],
)
def test_invalid_input_is_refused_with_a_clear_error(mistake, words):
    with pytest.raises(InputError, match=words):
        mistake()
