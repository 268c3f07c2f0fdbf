"""Theorem 1 of the paper, measured: its constants and bounds beside the gap itself."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fsc_baselines.exact.bounds.beliefs import Beliefs, Successors, filter_beliefs
from fsc_baselines.exact.bounds.gap import Gap, nash_gap
from fsc_baselines.exact.bounds.response import others_probabilities
from fsc_baselines.exact.model.chain import Chain, PolicyEvaluation, PolicyTables
from fsc_baselines.exact.model.problem import Problem
from fsc_baselines.exact.npg import iterate, row_max
from fsc_wrappers import Options
from fsc_wrappers.checks import check_count, check_number, check_positive
from fsc_wrappers.games import entries_of

_MAX_SUCCESSORS = 300_000  # in one step of the tree of histories
_LOOSE = 10  # times the measured gap


@dataclass(frozen=True)
class Checkpoint:
    """One iterate of Algorithm 1. `theorem1_bound` is for the average gap up to and with it."""

    iteration: int
    value: float
    potential: float
    nash_gap: Gap
    d_b: float
    lemma2_bound: float
    theorem1_bound: float


@dataclass(frozen=True)
class Theorem:
    """The terms of Theorem 1 over one run. `scope` says what each supremum was taken over."""

    iterations: int
    step_size: float
    phi_max: float
    d_b: float
    depth: int
    a: float
    m: float
    statistical_term: float
    eps_fsc: float
    theorem1_bound: float
    lemma2_bound: float  # this and the gap are averages over the checkpoints
    average_gap: Gap
    trivial_bound: float  # the rewards' range over 1 - beta, which no gap can pass
    verdicts: list[str]
    scope: str
    checkpoints: list[Checkpoint]


def potential_of(problem: Problem, options: Options) -> np.ndarray | None:
    """The potential by state and joint action: a common reward, or else the game's own, if any."""
    rewards = problem.rewards(options)
    is_common = (rewards == rewards[..., :1]).all()
    return rewards[..., 0] if is_common else problem.game.tables.potential


def default_step_size(problem: Problem, options: Options) -> float:
    """eta / (1 - beta) for Theorem 1's eta, or with no discount 1 / phi_max.

    phi_max is the potential's range, since the theorem's starts at 0. With no potential, it is
    the rewards' range.
    """
    potential = potential_of(problem, options)
    phi_max = float(np.ptp(problem.rewards(options) if potential is None else potential)) or 1.0
    if problem.discount == 1:
        return 1 / phi_max
    return (1 - problem.discount) / (2 * len(problem.game.possible_agents) * phi_max)


def measure_theorem(
    problem: Problem,
    options: Options,
    *,
    iterations: int,
    step_size: float | None,
    checkpoints: int,
    depth: int,
    gap_seconds: float,
) -> Theorem:
    """Run Algorithm 1, and bracket the gap at evenly spaced iterates, each within `gap_seconds`."""
    for name, count in {"iterations": iterations, "checkpoints": checkpoints}.items():
        check_count(name, count, least=1)
    check_count("depth", depth, least=0)
    check_number("gap_seconds", gap_seconds, least=0)
    if step_size is not None:
        check_positive("step_size", step_size)
    if problem.horizon is not None:
        raise ValueError("Theorem 1 is about an endless game with a discount, not a horizon")
    potential, own_step = potential_of(problem, options), default_step_size(problem, options)
    if potential is None:
        raise ValueError(
            f"Theorem 1 needs a potential, but the agents of {problem.game.name} have different "
            "rewards and the game declares none"
        )
    step_size = own_step if step_size is None else step_size
    chain, rest = problem.chain(options, deferred=False), 1 - problem.discount
    phi_max, agents = float(np.ptp(potential)), len(chain.agents)
    marks = set(np.linspace(0, iterations - 1, min(checkpoints, iterations)).round().tolist())
    a, m, d_b, marked = 1.0, 1.0, 0.0, []

    def terms(steps: int) -> tuple[float, float]:
        ratio = min(m * agents / max(a, 1e-300) / rest, 1e300)  # finite, for JSON's sake
        first = phi_max / rest * math.sqrt(12 / steps * ratio)
        return first, 2 * math.sqrt(2) * phi_max / rest * math.sqrt(d_b**2 + 3 * ratio * d_b)

    for t, (policy, evaluation) in zip(range(iterations), iterate(chain, step_size)):
        if t == 0:
            reachable = {agent: visits > 0 for agent, visits in evaluation.visits.items()}
        for agent, states in reachable.items():
            q = evaluation.q[agent][states]
            is_best = q >= row_max(q) - 1e-9 * phi_max
            a = min(a, float((policy[agent][states] * is_best).sum(axis=1).min()))
            m = max(m, 1 / max(rest * float(evaluation.visits[agent][states].min()), 1e-300))
        if t in marks:
            distance, depth = belief_distance(chain, policy, evaluation, depth)
            d_b = max(d_b, distance)
            advantage = max(float(table.max()) for table in evaluation.advantages.values())
            marked.append(
                Checkpoint(
                    iteration=t,
                    value=float(evaluation.values.mean()),
                    potential=chain.total(policy, potential),
                    nash_gap=nash_gap(chain, policy, cpu_seconds=gap_seconds),
                    d_b=distance,
                    lemma2_bound=(advantage + 2 * distance * phi_max) / rest,
                    theorem1_bound=sum(terms(t + 1)),
                )
            )
    first, eps_fsc = terms(iterations)
    gap = Gap(*np.mean([point.nash_gap for point in marked], axis=0).tolist())
    lemma = float(np.mean([point.lemma2_bound for point in marked]))
    trivial = float(np.ptp(problem.rewards(options), axis=(0, 1)).max()) / rest
    verdicts = [_verdict("Theorem 1", first + eps_fsc, gap, trivial)]
    verdicts.append(_verdict("Lemma 2", lemma, gap, trivial))
    if not math.isclose(step_size, own_step):
        verdicts.append(
            f"The step size is not Theorem 1's, {own_step:.3g}, so it promises nothing."
        )
    if not chain.is_common and (
        options.share not in ("none", "observations") or options.signals or options.remember_rewards
    ):
        verdicts.append("Agents learn of each other's actions, which may break the potential.")
    scope = (
        f"a and M are over the {iterations:,} policies of this run and every information state "
        f"that can be reached. The gap, Lemma 2 and d_b are over {len(marked)} evenly spaced ones "
        f"of those policies, and d_b over every history of up to {depth} steps. The suprema over "
        "all policies and histories can only make the bounds larger."
    )
    return Theorem(
        iterations, step_size, phi_max, d_b, depth, a, m, first, eps_fsc, first + eps_fsc, lemma,
        gap, trivial, verdicts, scope, marked,
    )  # fmt: skip


def _verdict(name: str, bound: float, gap: Gap, trivial: float) -> str:
    if bound >= trivial:
        return f"{name}'s bound is empty: no gap can pass {trivial:.4g}, and it is {bound:.4g}."
    if bound < gap.lower:
        return (
            f"{name}'s bound, {bound:.4g}, is below the measured gap of at least {gap.lower:.4g}."
        )
    if bound < gap.upper:
        return f"{name}'s bound, {bound:.4g}, lies inside the bracket of the measured gap."
    loose = " but is loose" if bound > _LOOSE * gap.upper else ""
    return f"{name}'s bound holds{loose}: {bound:.4g}, against a gap of at most {gap.upper:.4g}."


def belief_distance(
    chain: Chain, policy: PolicyTables, evaluation: PolicyEvaluation, depth: int
) -> tuple[float, int]:
    """d_b of eq. (7), and the length of the histories covered, which may fall short of `depth`.

    It is the largest total variation distance between two beliefs of an agent about the joint
    state: given all that it has seen, heard and done, and given only its information state.
    """
    largest = 0.0
    for agent in chain.agents:
        distance, depth = _agent_distance(chain, policy, evaluation, agent, depth)
        largest = max(largest, distance)
    return largest, depth


def _agent_distance(
    chain: Chain, policy: PolicyTables, evaluation: PolicyEvaluation, agent: int, depth: int
) -> tuple[float, int]:
    graph, factors, links = chain.graph, chain.factors, chain.factors.to_nodes
    own, actions = factors.information[:, agent], graph.memory.choice_counts[agent]
    given_state = evaluation.mass / np.maximum(evaluation.visits[agent][own], 1e-300)
    reduced_state = np.arange(len(graph.after)).repeat(np.diff(factors.starts))
    after, after_probability = graph.after_by_action(agent)

    def successors(
        pair: np.ndarray, afterstates: np.ndarray, probabilities: np.ndarray
    ) -> Successors:
        owner, link = entries_of(afterstates, links.offsets, limit=None)
        nodes = links.targets[link].astype(np.int64)
        return Successors(
            pair[owner], own[nodes], nodes, probabilities[owner] * links.weights[link]
        )

    def follow(nodes: np.ndarray, chosen: np.ndarray) -> Successors:
        probabilities = others_probabilities(policy, factors.information[nodes], agent)
        taken = np.s_[reduced_state[nodes], :, chosen]
        probabilities = probabilities[:, :, None] * after_probability[taken]
        pair = np.arange(len(nodes)).repeat(probabilities[0].size)
        return successors(pair, after[taken].ravel(), probabilities.ravel())

    zero, one = np.zeros(1, np.int64), np.ones(1)
    *_, beliefs = filter_beliefs(
        Beliefs(np.arange(2), zero, one), 1, lambda *_: successors(zero, zero, one)
    )
    branching = graph.after[0].size * len(links.targets) / len(graph.afterstate_branch)
    largest = 0.0
    for step in range(depth + 1):
        beliefs = beliefs.normalised()
        overlap = beliefs.sums(np.minimum(beliefs.weight, given_state[beliefs.state]))
        largest = max(largest, 1 - float(overlap.min()))
        most = _MAX_SUCCESSORS * (1 if step else 20)  # with no step at all, d_b would say nothing
        if step == depth or len(beliefs.state) * branching > most:
            break
        *_, beliefs = filter_beliefs(beliefs, actions, follow)
    return (largest if largest > 1e-9 else 0.0), step
