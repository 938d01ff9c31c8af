"""The shared maths, the optimiser and the replay buffer."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sim2wire.controller.normalisation import RunningMeanStd
from sim2wire.train.core import maths
from sim2wire.train.core.optimiser import TrainState, adam, clip_norm
from sim2wire.train.core.replay import Replay, Transitions


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_only_termination_drops_the_next_value():
    target = maths.td_target(torch.ones(2), torch.full((2,), 10.0), torch.tensor([0.0, 1.0]), 0.5)
    assert target.tolist() == [6, 1]


@given(
    st.lists(st.sampled_from(["on", "on", "cut", "end"]), min_size=1, max_size=10),
    st.integers(1, 5),
)
def test_n_step_returns_stop_at_the_end_of_an_episode_or_the_rollout(steps, n):
    reward = randn(len(steps), 1)
    terminated, ended = (
        torch.tensor([[float(each in kinds)] for each in steps])
        for kinds in (["end"], ["end", "cut"])
    )
    total, discount, last = maths.n_step(reward, terminated, ended, 0.5, n)
    for start in range(len(steps)):
        stop = min(
            start + n - 1, len(steps) - 1, *(t for t in range(start, len(steps)) if ended[t])
        )
        assert last[start] == stop
        assert float(total[start]) == pytest.approx(
            sum(0.5 ** (t - start) * float(reward[t]) for t in range(start, stop + 1)), abs=1e-5
        )
        assert discount[start] == (0 if terminated[stop] else 0.5 ** (stop - start + 1))


def test_gae_is_cut_at_an_episodes_end():
    errors, ended = torch.tensor([1.0, 2, 4, 8]), torch.tensor([0.0, 1, 0, 0])
    assert maths.gae(errors, ended, 0.5, 0.5).tolist() == [1.5, 2, 6, 8]


def test_gae_with_lambda_one_is_the_return_minus_the_value():
    rewards, values = randn(6), randn(7, seed=1)
    errors = rewards + 0.9 * values[1:] - values[:-1]
    returned = (rewards * 0.9 ** torch.arange(6)).sum() + 0.9**6 * values[6]
    assert maths.gae(errors, torch.zeros(6), 0.9, 1)[0] == pytest.approx(
        float(returned - values[0]), abs=1e-5
    )


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(0, 1)), min_size=1, max_size=40))
def test_discounted_sums_follow_their_recurrence(steps):
    values, carried = torch.tensor(steps, dtype=torch.float64).T
    sums = maths.discounted_sums(values, carried)
    torch.testing.assert_close(sums, values + carried * torch.cat([sums[1:], torch.zeros(1)]))


def test_returns_bootstrap_at_a_cut_and_may_restart_at_a_zero_reward():
    reward, ended = torch.tensor([1.0, 0, 4, 2, 2]), torch.tensor([0.0, 0, 1, 0, 1])
    given = reward, torch.tensor(8.0), torch.tensor([0.0, 0, 1, 0, 0]), ended, 0.5
    assert maths.episode_returns(*given).tolist() == [2, 2, 4, 5, 6]
    assert maths.episode_returns(*given, restart_at_zero_reward=True).tolist() == [1, 0, 4, 5, 6]


def test_retrace_cuts_traces_by_the_next_actions_ratio_and_never_stretches_them():
    errors, ended = torch.tensor([1.0, 2, 4, 8]), torch.tensor([0.0, 0, 1, 0])
    ratios = torch.tensor([0.0, 0.5, 9, 1])
    assert maths.retrace(errors, ratios, ended, 0.5).tolist() == [2, 4, 4, 8]
    assert torch.equal(
        maths.retrace(errors, ratios + 1, ended, 0.5), maths.gae(errors, ended, 0.5, 1)
    )


def test_huber_matches_torchs_and_so_does_its_gradient():
    error = (3 * randn(50)).requires_grad_()
    ours = maths.huber(error)
    theirs = torch.nn.functional.huber_loss(error, torch.zeros(50), reduction="none")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), error) for each in (ours, theirs)))


def test_gaussian_log_prob_matches_torchs():
    value, mean, log_std = randn(5, 3), randn(5, 3, seed=1), randn(3, seed=2)
    expected = torch.distributions.Normal(mean, log_std.exp()).log_prob(value).sum(1)
    torch.testing.assert_close(maths.gaussian_log_prob(value, mean, log_std), expected)


def test_ornstein_uhlenbeck_noise_is_correlated_and_keeps_its_size():
    before = randn(100_000)
    after = maths.ornstein_uhlenbeck(before, randn(100_000, seed=1), theta=0.15)
    assert after.std() == pytest.approx(1, abs=0.01)
    assert (before * after).mean() == pytest.approx(0.85, abs=0.01)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=6))
def test_running_mean_and_variance_do_not_depend_on_the_batch_sizes(sizes):
    rows, moments = 1000 + randn(sum(sizes), 2), RunningMeanStd.unit(2)
    for part in rows.split(sizes):
        moments = moments.including(part)
    torch.testing.assert_close(moments.mean, rows.double().mean(0))
    torch.testing.assert_close(moments.variance, rows.double().var(0, correction=0))


def test_adam_matches_torchs():
    ours, theirs = TrainState.starting_at(randn(9)), randn(9).requires_grad_()
    optimiser = torch.optim.Adam([theirs], lr=0.01)
    for step in range(20):
        theirs.grad = randn(9, seed=step)
        optimiser.step()
        ours = adam(ours, theirs.grad, 0.01)
    torch.testing.assert_close(ours.weights, theirs.detach())


def test_only_a_long_gradient_is_clipped():
    assert clip_norm(torch.tensor([3.0, 4.0]), 1).tolist() == pytest.approx([0.6, 0.8])
    assert clip_norm(torch.tensor([3.0, 4.0]), 6).tolist() == [3, 4]


@given(st.integers(1, 12), st.lists(st.integers(1, 20), min_size=1, max_size=6))
def test_replay_keeps_the_latest_rows_whole(capacity, sizes):
    replay, numbers = Replay(capacity, Transitions), torch.arange(sum(sizes), dtype=torch.float32)
    for part in numbers.split(sizes):
        replay.add(Transitions(part[:, None], part[:, None], part, part[:, None], part))
    assert replay.contents().reward.tolist() == numbers[-capacity:].tolist()
    sample = replay.sample((30,), torch.Generator().manual_seed(0))
    assert torch.equal(sample.features[:, 0], sample.reward)
    assert sample.reward.min() >= numbers[-capacity:].min()
