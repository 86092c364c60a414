"""A quick cloud for tests that need no railway."""

import numpy as np
import torch


def terrain(count, seed=0):
    """Ground whose density falls with range, a pole and a bush."""
    rng = np.random.default_rng(seed)
    ground = rng.normal(0, [5, 3, 0.02], (count, 3))
    pole = rng.uniform([2, 2, 0], [2.2, 2.2, 7], (count // 20, 3))
    bush = rng.normal([-3, 1, 1], 0.5, (count // 5, 3))
    xyz = np.concatenate([ground, pole, bush])
    return torch.tensor(np.column_stack([xyz, rng.random(len(xyz))]), dtype=torch.float32)
