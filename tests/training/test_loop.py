import pytest
import torch

from pgmgnn.nn.network import Network
from pgmgnn.training.loop import Objective, Schedule, train


class Line(Network):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))


def run(state_file=None, stop_at=None, validated_at=1.0):
    network, seen = Line(), []

    def loss(target, step):
        if step == stop_at:
            raise TimeoutError
        seen.append(step)
        return (network.weight - target).square().sum()

    def validation_error():
        return abs(network.weight.item() - validated_at)

    objective = Objective(
        lambda step: torch.tensor(1 + (-1.0) ** step / 10), loss, validation_error
    )
    train(network, objective, Schedule(60, 0.1, validations=6), state_file, show_progress=False)
    return network.weight.item(), seen


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    with pytest.raises(TimeoutError):
        run(tmp_path / "state.ckpt", stop_at=25)
    weight, seen = run(tmp_path / "state.ckpt")
    assert seen == list(range(20, 60))
    assert weight == run()[0] == pytest.approx(1, abs=0.1)
    assert run(tmp_path / "state.ckpt") == (weight, [])


def test_the_starting_weights_win_if_training_only_harms():
    assert run(validated_at=-1.0)[0] == 0
