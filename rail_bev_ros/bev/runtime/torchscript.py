"""The one module that touches TorchScript, which PyTorch is withdrawing.

Since 2.16 its functions exist only under these private names, which older releases have too.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.jit import _freeze, _script, _serialization

Script = torch.jit.ScriptModule


def compile(network: torch.nn.Module) -> Script:
    with _without_deprecations():
        return _script.script(network)


def save(network: torch.nn.Module, path: Path, extra_files: Mapping[str, str]) -> None:
    with _without_deprecations():
        _serialization.save(compile(network), path, dict(extra_files))


def load(path: Path) -> Script:
    with _without_deprecations():
        return _serialization.load(path, "cpu")


def freeze(script: Script) -> Script:
    """Fold the norms into the weights, and the weights into the graph."""
    with _without_deprecations():
        return _freeze.freeze(script.eval())


@contextmanager
def inference() -> Iterator[None]:
    """Run without the optimising executor, which would stall to specialise on each new point count."""
    with torch.no_grad(), torch.jit.optimized_execution(False):
        yield


def _without_deprecations() -> warnings.catch_warnings:
    """PyTorch announces the withdrawal on every call, and users can do nothing about it."""
    return warnings.catch_warnings(action="ignore")
