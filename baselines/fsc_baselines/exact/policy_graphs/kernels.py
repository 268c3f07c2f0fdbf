"""One step of a game that is played by policy graphs, compiled. `rules` is a `Rules`."""

from __future__ import annotations

from typing import Any

import numpy as np

from fsc_baselines.compiled import compiled

_SPARSE = "i8[::1], i8[::1], f8[::1]"
_RULES = f"Tuple((Tuple(({_SPARSE})), UniTuple(i8[::1], 2), Tuple(({_SPARSE})), f8[:, ::1]))"
_NODES = "i8[::1], i8[:, ::1]"  # each joint node's joint action, and its next for each observation


@compiled()
def _playing(action: int, actions: np.ndarray, edges: np.ndarray) -> Any:
    """The nodes that play an action, and their edges by observation."""
    nodes = np.flatnonzero(actions == action).astype(np.uint32)  # unsigned indices are faster
    own = np.empty((edges.shape[1], len(nodes)), np.uint32)
    for node in range(len(nodes)):
        for seen in range(len(own)):
            own[seen, node] = edges[nodes[node], seen]
    return nodes, own


@compiled(f"f8[:, ::1]({_RULES}, {_NODES}, f8[:, ::1], f8, f8)", fastmath=True)
def expect(
    rules: Any,
    actions: np.ndarray,
    edges: np.ndarray,
    values: np.ndarray,
    discount: float,
    paid: float,
) -> np.ndarray:
    """For each state and joint node, `paid` times the reward plus the discounted next `values`."""
    (rows, arrival, moves), (firsts, next_state), (ends, observation, emitted), rewards = rules
    out = np.empty((len(rewards), len(actions)))
    for action in np.flatnonzero(np.bincount(actions)):
        nodes, own = _playing(action, actions, edges)
        first, total = firsts[action], np.empty(len(nodes))
        arrived = np.zeros((firsts[action + 1] - first, len(nodes)))
        for k in range(len(arrived)):
            state = next_state[first + k]
            for at in range(ends[first + k], ends[first + k + 1]):
                seen, weight = observation[at], discount * emitted[at]
                for node in range(len(nodes)):
                    arrived[k, node] += weight * values[state, own[seen, node]]
        for state in range(len(rewards)):
            row, reward = action * len(rewards) + state, paid * rewards[state, action]
            for node in range(len(nodes)):
                total[node] = reward
            for at in range(rows[row], rows[row + 1]):
                k, weight = arrival[at] - first, moves[at]
                for node in range(len(nodes)):
                    total[node] += weight * arrived[k, node]
            for node in range(len(nodes)):
                out[state, nodes[node]] = total[node]
    return out


@compiled(f"f8[:, ::1]({_RULES}, {_NODES}, f8[:, ::1], f8, i8)", fastmath=True)
def advance(
    rules: Any,
    actions: np.ndarray,
    edges: np.ndarray,
    mass: np.ndarray,
    discount: float,
    width: int,
) -> np.ndarray:
    """Move `mass`, by state and joint node, on to `width` next joint nodes, and discount it."""
    (rows, arrival, moves), (firsts, next_state), (ends, observation, emitted), _ = rules
    out = np.zeros((len(mass), width))
    for action in np.flatnonzero(np.bincount(actions)):
        nodes, own = _playing(action, actions, edges)
        first, here = firsts[action], np.empty(len(nodes))
        arrived = np.zeros((firsts[action + 1] - first, len(nodes)))
        is_reached = np.zeros(len(arrived), np.bool_)
        for state in range(len(mass)):
            row, size = action * len(mass) + state, 0.0
            for node in range(len(nodes)):
                here[node] = mass[state, nodes[node]]
                size += abs(here[node])
            for at in range(rows[row], rows[row + 1] if size else 0):
                k, weight = arrival[at] - first, moves[at]
                is_reached[k] = True
                for node in range(len(nodes)):
                    arrived[k, node] += weight * here[node]
        for k in np.flatnonzero(is_reached):
            state = next_state[first + k]
            for at in range(ends[first + k], ends[first + k + 1]):
                seen, weight = observation[at], discount * emitted[at]
                for node in range(len(nodes)):
                    out[state, own[seen, node]] += weight * arrived[k, node]
    return out


@compiled(
    f"Tuple(({_SPARSE}, f8[:, ::1]))({_RULES}, {_NODES}, i8, i8[::1], i8[::1], i8, {_SPARSE}, f8)"
)
def successors(
    rules: Any,
    actions: np.ndarray,
    edges: np.ndarray,
    width: int,
    own_actions: np.ndarray,
    own_observation: np.ndarray,
    observations: int,
    starts: np.ndarray,
    places: np.ndarray,
    mass: np.ndarray,
    least: float,
) -> Any:
    """One agent's next beliefs, by belief, action and observation, and its expected rewards.

    A belief is unnormalised, over the state and the others' joint node. `actions` and `edges` are
    the others', and `own_actions` is what each action of the agent adds to the joint one. Entries
    below the share `least` of their belief's largest are left out.
    """
    (rows, arrival, moves), (_, next_state), (ends, observation, emitted), rewards = rules
    beliefs, size = len(starts) - 1, len(rewards) * width
    paid = np.zeros((beliefs, len(own_actions)))
    offsets = np.zeros(paid.size * observations + 1, np.int64)
    found, weights, count = np.empty(1024, np.int64), np.empty(1024), 0
    # Two sparse accumulators: by arrival and the others' node, and by observation and next place.
    arrived = np.zeros(len(next_state) * len(actions))
    reached = np.empty(len(arrived), np.int64)
    sums, touched = np.zeros((observations, size)), np.empty((observations, size), np.int64)
    filled = np.zeros(observations, np.int64)
    states, nodes = places // len(actions), places % len(actions)
    for belief in range(beliefs):
        for action in range(len(own_actions)):
            arrivals = 0
            for entry in range(starts[belief], starts[belief + 1]):
                joint = actions[nodes[entry]] + own_actions[action]
                paid[belief, action] += mass[entry] * rewards[states[entry], joint]
                row = joint * len(rewards) + states[entry]
                for at in range(rows[row], rows[row + 1]):
                    slot = arrival[at] * len(actions) + nodes[entry]
                    if arrived[slot] == 0:
                        reached[arrivals] = slot
                        arrivals += 1
                    arrived[slot] += mass[entry] * moves[at] + 1e-300  # so that it is not 0
            for slot in reached[:arrivals]:
                k, node = divmod(slot, len(actions))
                for at in range(ends[k], ends[k + 1]):
                    seen = own_observation[observation[at]]
                    place = next_state[k] * width + edges[node, observation[at]]
                    if sums[seen, place] == 0:
                        touched[seen, filled[seen]] = place
                        filled[seen] += 1
                    sums[seen, place] += arrived[slot] * emitted[at] + 1e-300
                arrived[slot] = 0
            if count + filled.sum() > len(found):
                found = np.concatenate((found, np.empty(count + filled.sum(), np.int64)))
                weights = np.concatenate((weights, np.empty(count + filled.sum())))
            for seen in range(observations):
                largest = 0.0
                for at in range(filled[seen]):
                    largest = max(largest, sums[seen, touched[seen, at]])
                for at in range(filled[seen]):
                    place = touched[seen, at]
                    found[count], weights[count], sums[seen, place] = place, sums[seen, place], 0
                    count += weights[count] >= least * largest
                filled[seen] = 0
                offsets[(belief * len(own_actions) + action) * observations + seen + 1] = count
    return offsets, found[:count], weights[:count], paid


@compiled(f"Tuple((i8[::1], f8[::1]))({_SPARSE}, f8[:, ::1], f8)", fastmath=True)
def best_nodes(
    starts: np.ndarray, places: np.ndarray, mass: np.ndarray, values: np.ndarray, margin: float
) -> Any:
    """For each belief, the first node that is within `margin` of the best, and its value.

    `values` has the shape (places, nodes). An empty belief gets node -1.
    """
    nodes, best = np.full(len(starts) - 1, -1), np.zeros(len(starts) - 1)
    totals = np.empty(values.shape[1])
    for belief in range(len(nodes)):
        if starts[belief] == starts[belief + 1]:
            continue
        for node in range(len(totals)):
            totals[node] = 0
        for entry in range(starts[belief], starts[belief + 1]):
            place, weight = places[entry], mass[entry]
            for node in range(len(totals)):
                totals[node] += weight * values[place, node]
        most = totals[0]
        for node in range(len(totals)):
            most = totals[node] if totals[node] > most else most
        node = 0
        while totals[node] < most - margin:
            node += 1
        nodes[belief], best[belief] = node, totals[node]
    return nodes, best
