import numpy as np
import pytest
from pgmpy.inference import VariableElimination

from pgmgnn import FactorModel, TooLargeError, ising_model
from pgmgnn.model.ising import to_ising
from pgmgnn.training.generators.draft import STRUCTURES
from pgmgnn.training.generators.ising import GRANADE, IsingSet, Split, from_ising, generator


def parameters(model):
    return to_ising(FactorModel.from_pgmpy(model).factors)


def test_a_seed_fixes_the_model():
    first, again, other = (parameters(ising_model("grid", 9, seed)) for seed in (1, 1, 2))
    assert np.array_equal(first.coupling, again.coupling)
    assert not np.allclose(first.coupling, other.coupling)


def test_a_model_is_valid_and_has_the_papers_spread():
    model = ising_model("grid", 400, seed=0)
    ising = parameters(model)
    assert model.check_model()
    assert ising.bias.std() == pytest.approx(0.25, rel=0.1)
    assert ising.coupling.std() == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(("structures", "n"), [(list(STRUCTURES), 7), (["grid", "wheel"], 16)])
def test_labels_agree_with_pgmpy(structures, n):
    models = IsingSet.draw(structures, n, GRANADE, np.random.default_rng(0))
    labels = zip(models.marginals(), models.modes(), models.log_scores(models.modes()), strict=True)

    for ising, (marginals, mode, score) in zip(models, labels, strict=True):
        model = from_ising(ising)
        joint = VariableElimination(model.to_pgmpy()).query(list(range(n)), show_progress=False)
        table = joint.values.transpose(np.argsort(joint.variables))
        expected = [table.take(1, axis).sum() / table.sum() for axis in range(n)]
        np.testing.assert_allclose(marginals, expected, atol=1e-12)
        assert table[tuple(mode)] == table.max()
        assert score == pytest.approx(model.log_score(dict(enumerate(mode.tolist()))))


def test_splits_share_no_models():
    draws = [generator(0, split, *keys).random() for split in Split for keys in [(0,), (0, 0)]]
    assert len(set(draws)) == len(draws)


def test_enumeration_refuses_a_large_model():
    with pytest.raises(TooLargeError, match="40 spins"):
        IsingSet.draw(["path"], 40, GRANADE, np.random.default_rng(0)).marginals()
