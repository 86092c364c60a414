import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from rail_bev_ros.errors import InputError
from rail_bev_ros.training.loop import CHECKPOINT_VERSION, LoopSettings, train


class Line:
    """Learns a linear map; `poisoned` steps give a NaN loss, and it dies at step `dies_at`."""

    def __init__(self, dies_at=None, poisoned=()):
        self.model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 1))
        self.dies_at, self.poisoned, self.seen = dies_at, poisoned, []

    def batches(self, device, seed):
        while True:
            yield torch.randn(64, 32)

    def error(self, batch):
        return (self.model(batch)[:, 0] - batch[:, 0]).float().square().mean()

    def losses(self, batch, progress):
        self.seen.append(progress)
        if len(self.seen) == self.dies_at:
            raise KeyboardInterrupt
        return {"fit": self.error(batch) * (torch.nan if len(self.seen) in self.poisoned else 1)}

    def save(self, out):
        torch.save(self.model.state_dict(), out / "model.pt")


@pytest.mark.parametrize("optimiser", ["muon", "adamw"])
def test_it_learns_through_a_bad_batch_and_leaves_curves(tmp_path, optimiser):
    task = Line(poisoned=[5])
    assert (
        train(task, LoopSettings(tmp_path, steps=150, learning_rate=0.02, optimiser=optimiser, device="cpu"))
        == 150
    )
    assert task.error(torch.randn(500, 32)) < 0.01
    assert (tmp_path / "model.pt").exists() and list(tmp_path.glob("events.out.tfevents*"))


def test_a_killed_run_resumes_where_it_stopped(tmp_path):
    settings = LoopSettings(tmp_path, steps=40, checkpoint_every_s=0, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        train(Line(dies_at=31), settings)
    resumed, finished = Line(), Line()
    assert train(resumed, settings) == train(finished, settings) == 40
    assert (resumed.seen[0], len(resumed.seen), finished.seen) == (0.75, 10, [])
    assert torch.equal(finished.model[0].weight, resumed.model[0].weight)


def test_a_format_1_checkpoint_resumes_in_a_network_that_has_gained_a_head(tmp_path):
    settings = LoopSettings(tmp_path, steps=40, checkpoint_every_s=0, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        train(Line(dies_at=31), settings)
    old = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    torch.save(old | {"version": 1}, tmp_path / "checkpoint.pt")
    grown = Line()
    grown.model.extend([torch.nn.Linear(1, 32), torch.nn.Linear(32, 32)])
    assert train(grown, replace(settings, learning_rate=0)) == 40 and len(grown.seen) == 10
    assert torch.equal(grown.model[0].weight, old["model"]["0.weight"])
    adamw = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["optimisers"][0]
    steps = [[adamw["state"][index]["step"] for index in group["params"]] for group in adamw["param_groups"]]
    assert steps == [[40, 10], [40, 40, 10, 10]]


@pytest.mark.parametrize("frozen", [False, True])
def test_frozen_norms_keep_their_statistics_and_still_learn(tmp_path, frozen):
    task = Line()
    task.model.insert(1, norm := torch.nn.BatchNorm1d(32))
    train(task, LoopSettings(tmp_path, steps=5, frozen_norms=frozen, device="cpu"))
    assert bool((norm.running_var == 1).all()) == frozen
    assert (norm.weight != 1).any()


def test_a_time_budget_ends_the_run(tmp_path):
    assert 1 <= train(Line(), LoopSettings(tmp_path, steps=10**9, minutes=0.005, device="cpu")) < 10**9
    assert (tmp_path / "model.pt").exists()


def test_what_cannot_be_resumed_or_ended_is_refused(tmp_path):
    settings = LoopSettings(tmp_path, steps=1, device="cpu")
    with pytest.raises(InputError, match="needs an end"):
        train(Line(), replace(settings, steps=None))
    torch.save({"version": CHECKPOINT_VERSION + 1}, tmp_path / "checkpoint.pt")
    with pytest.raises(InputError, match="newer"):
        train(Line(), settings)
    (tmp_path / "checkpoint.pt").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match="damaged"):
        train(Line(), settings)


def test_two_processes_end_with_the_same_weights(tmp_path):
    script = tmp_path / "run.py"
    script.write_text(
        "import os, pathlib, runpy, torch\n"
        f"names = runpy.run_path({__file__!r})\n"
        "task = names['Line']()\n"
        "names['train'](task, names['LoopSettings'](pathlib.Path('out'), steps=20, device='cpu'))\n"
        "torch.save((task.model.state_dict(), torch.randn(3)), os.environ['RANK'] + '.pt')\n"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    subprocess.run(
        [*torchrun, *rendezvous, script],
        cwd=tmp_path,
        check=True,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
    )
    (first, first_draw), (second, second_draw) = (
        torch.load(tmp_path / f"{rank}.pt", weights_only=True) for rank in (0, 1)
    )
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert not torch.equal(first_draw, second_draw)
