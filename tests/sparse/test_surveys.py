import itertools

import jax
import numpy as np
import pytest

import jaxmf
from jaxmf import Status
from jaxmf.problems.coloring.messages import CLASH, ColorBeliefs
from jaxmf.problems.k_sat import random_formula
from jaxmf.solve import solve
from jaxmf.sparse import Formula, clause_messages, survey_propagation
from jaxmf.sparse.clause_messages import ClauseMessages
from jaxmf.sparse.decimation import FREE, Decimated, Ending, Settling
from jaxmf.sparse.rules.survey import ColorSurvey


def test_an_update_of_mixed_clauses_follows_the_textbook_equations():
    rng = np.random.default_rng(0)
    clauses = [(rng.permutation(12)[:k] + 1) * rng.choice([-1, 1], k) for k in [2, 2, 2, 3, 3, 3, 3, 9, 10]]
    model = ClauseMessages.of(Formula.of(clauses))
    old = model.random_messages(np.uint32(0))
    new = jax.jit(ClauseMessages.sweep)(model, old, np.full(12, FREE, np.int8))

    def by_edge(messages):
        columns = [*messages.slots[0].T[:3], *messages.slots[1].T[:4], *messages.slots[2].T[:2]]
        return {(a, v): float(s) for a, c in enumerate(clauses) for v, s in zip(c, columns[a], strict=False)}

    silence, found = by_edge(jax.device_get(old)), by_edge(jax.device_get(new))

    def false(a, v):
        same, opposite = (np.prod([s for (b, u), s in silence.items() if u == w and b != a]) for w in (v, -v))
        return same * (1 - opposite) / (same + opposite - same * opposite)

    for a, v in silence:
        assert found[a, v] == pytest.approx(
            1 - np.prod([false(a, u) for u in clauses[a] if u != v]), abs=1e-5
        )


def test_beliefs_are_exact_on_a_tree_with_a_fixed_variable():
    clauses = [[1, 2, -3], [3, 4], [-4, 5, 6], [-1, 7]]
    every = np.array(list(itertools.product((-1, 1), repeat=7))) * np.arange(1, 8)
    allowed = np.array([x for x in every if all(set(x) & set(c) for c in [*clauses, [-5]])])
    model, fixed = ClauseMessages.of(Formula.of(clauses), "belief"), np.full(7, FREE, np.int8)
    fixed[4] = 0
    settling = Settling(model, model.random_messages(np.uint32(0)), fixed)
    advice = solve(settling, max_steps=30, tol=0)[0].state[1]
    free = fixed == FREE
    np.testing.assert_allclose(np.asarray(advice.allowed)[1, free], (allowed > 0).mean(0)[free], atol=1e-5)


def test_compaction_drops_satisfied_clauses_and_changes_no_advice(monkeypatch):
    monkeypatch.setattr(clause_messages, "LEAST_COMPACTED", 0)
    rng, model = np.random.default_rng(0), ClauseMessages.of(random_formula(jax.random.key(0), 500, 4.2))
    fixed = np.where(rng.random(500) < 0.4, rng.integers(2, size=500), FREE).astype(np.int8)
    sweep = jax.jit(ClauseMessages.sweep)
    messages = sweep(model, model.random_messages(np.uint32(0)), fixed)
    smaller, kept = model.compacted(messages, fixed)
    assert smaller.groups[0].size < 0.7 * model.groups[0].size
    whole, part = (
        np.asarray(sweep(m, s, fixed).products)[:, :-1] for m, s in [(model, messages), (smaller, kept)]
    )
    np.testing.assert_allclose(part[:, fixed == FREE], whole[:, fixed == FREE], rtol=1e-4)


@pytest.mark.accelerator
def test_surveys_vanish_at_low_density_and_count_clusters_near_the_threshold():
    easy, hard = (survey_propagation(random_formula(jax.random.key(1), 20_000, a)) for a in (3.7, 4.15))
    assert easy.converged and easy.trivial and easy.complexity == 0
    assert hard.converged and not hard.trivial
    assert hard.complexity == pytest.approx(0.0105, abs=0.004)


@pytest.mark.accelerator
def test_surveys_under_jit_and_vmap_are_those_of_the_host_whatever_is_unused():
    rows = np.stack([random_formula(jax.random.key(1), 1000, 4.2).literals.reshape(-1, 3)] * 4)
    rows[0, :2] = [[1, 1, 2], [3, -3, 4]]
    rows[1, 3000:], rows[2, :3], rows[3, 0] = 0, [[1, 0, 0], [-1, 2, 2], [0, -2, -1]], 1001
    found = jax.jit(jax.vmap(lambda clauses: survey_propagation(clauses, n=1000)))(rows)
    assert found.status.tolist() == [Status.CONVERGED] * 2 + [Status.CONTRADICTION, Status.DIVERGED]
    assert found.trivial.tolist() == [False, True, False, False]
    host = survey_propagation(rows[0], n=200_000)
    np.testing.assert_allclose(found.frozen[0], host.frozen[:1000], atol=5e-3)
    assert found.complexity[0] == pytest.approx(200 * host.complexity, abs=2e-4) and not host.trivial


def test_surveys_report_forced_variables_contradictions_and_the_step_limit():
    np.testing.assert_allclose(
        survey_propagation([[1], [-1, -2]], n=3).frozen, [[0, 1], [1, 0], [0, 0]], atol=1e-4
    )
    assert survey_propagation([[1], [-1]]).status == Status.CONTRADICTION
    assert survey_propagation([]).trivial
    formula = random_formula(jax.random.key(1), 20_000, 4.15)
    assert survey_propagation(formula, max_steps=2).status == Status.MAX_STEPS


@pytest.mark.parametrize("q", [3, 4])
def test_color_surveys_match_the_enumeration_of_warnings(q):
    eta = np.random.default_rng(q).dirichlet(np.ones(q + 1), 5)
    frozen, z = np.zeros(q), 0
    for warnings in itertools.product(range(q + 1), repeat=5):
        left, weight = list(set(range(q)) - set(warnings)), eta[range(5), warnings].prod()
        z += weight * bool(left)
        frozen[left] += weight * (len(left) == 1)
    rule = ColorSurvey(q)
    found, log_z = jax.jit(rule.frozen)(np.log(1 - eta[:, :q] @ rule.members.T).sum(0).astype(np.float32))
    np.testing.assert_allclose(found, frozen / z, atol=1e-5)
    assert log_z == pytest.approx(np.log(z), abs=1e-5)


def test_color_beliefs_agree_with_the_potts_rule():
    edges, fixed = np.array([[0, 1], [1, 2], [2, 3], [3, 0], [2, 4]]), np.array([0, FREE, FREE, FREE, 1])
    model = ColorBeliefs.of(edges.T, 3, fixed, 0, np.uint32(0))
    none = [0 * first for first in model.first]
    state = jax.lax.fori_loop(0, 60, lambda _, state: model.steer(state, none), model.init())
    expected = jaxmf.bp(jaxmf.potts(edges, np.log(CLASH), 3), evidence={0: 0, 4: 1}).marginals
    np.testing.assert_allclose(np.transpose(state.beliefs)[:5], expected, atol=1e-4)


def test_the_latest_decisions_are_undone_first():
    decimated = Decimated(np.array([1, 0, FREE, 1]), np.array([9, 2, 0, 5]), Ending.EXHAUSTED, 9)
    assert decimated.earliest(0.5).tolist() == [FREE, 0, FREE, 1]
