"""The device that a network runs on: which, in what number format, and with what memory."""

import ctypes
import platform

import torch

from rail_bev_ros.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`, refusing a GPU that is not there."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index.isdigit() or name == kind)):
        raise InputError(f"device {name!r}: expected auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name!r}: PyTorch sees {torch.cuda.device_count()} GPUs here")
    return torch.device(name)


def fast_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit format that the hardware computes natively, else float32."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def keep_freed_memory() -> None:
    """Stop glibc from returning each frame's buffers to the kernel, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, fast_bins = -1, -3, 1
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        # The scraps that aligning leaves would sit in these bins, and keep freed tensors from joining up.
        ctypes.CDLL(None).mallopt(fast_bins, 0)


def return_freed_memory() -> None:
    """Hand back the holes in glibc's heap. Kernels cached for each new shape lie between them for good."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
