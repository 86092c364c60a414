"""The weights in a TorchScript archive, read without TorchScript and without running any of its code.

The archive is a zip. Its `data.pkl` holds the tree of modules, and `data/` the bytes of their tensors.
"""

import pickle
import zipfile
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

_DTYPES = {
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
}


def read_state_dict(folder: zipfile.Path) -> dict[str, Tensor]:
    """Every tensor by its dotted name. `folder` is the archive's one top folder."""
    with (folder / "data.pkl").open("rb") as stream:
        return dict(_tensors(_TreeReader(stream, folder).load(), ""))


class _Module:
    """Takes the place of every class that the archive defines."""


class _TreeReader(pickle.Unpickler):
    """Like `torch.load(weights_only=True)`, which refuses these archives: it can build only data."""

    def __init__(self, stream: Any, folder: zipfile.Path) -> None:
        super().__init__(stream)
        self._folder = folder

    def find_class(self, module: str, name: str) -> Any:
        match module.split(".")[0], name:
            case "__torch__", _:
                return _Module
            case "torch", "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: storage.as_strided(size, stride, offset)
            case "torch", _ if name in _DTYPES:
                return _DTYPES[name]
            case "torch", _ if module == "torch.jit._pickle":  # These only tag a list with its type.
                return lambda value, *_: value
            case "collections", "OrderedDict":
                return dict
        raise pickle.UnpicklingError(f"{module}.{name} is not part of a model's weights")

    def persistent_load(self, pid: Any) -> Tensor:
        _, dtype, key, _, _ = pid
        return torch.frombuffer(bytearray((self._folder / "data" / key).read_bytes()), dtype=dtype)


def _tensors(module: _Module, prefix: str) -> Iterator[tuple[str, Tensor]]:
    for name, value in vars(module).items():
        if isinstance(value, Tensor):
            yield prefix + name, value
        elif isinstance(value, _Module):
            yield from _tensors(value, f"{prefix}{name}.")
