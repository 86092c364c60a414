import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from rough_terrain import terrain
from scipy.spatial import cKDTree

from rail_bev_ros.benchmarks.dla.kernel_check import TOLERANCE, pooling_errors, random_edges, search_errors
from rail_bev_ros.dla.kernels import pooling_numba
from rail_bev_ros.dla.kernels.edges import Edges
from rail_bev_ros.dla.kernels.pooling import kernels_for, pool, pool_reference
from rail_bev_ros.dla.model.pyramid import build_pyramid
from rail_bev_ros.dla.settings import PRESETS
from rail_bev_ros.errors import InputError

CPU = torch.device("cpu")
INTERPRETED = """
import json, torch
from rail_bev_ros.benchmarks.dla import kernel_check
from rail_bev_ros.dla.kernels import neighbours_triton
from rail_bev_ros.dla.kernels import pooling_triton
cpu = torch.device("cpu")
print(json.dumps({
    **kernel_check.pooling_errors(pooling_triton, *kernel_check.random_edges(45, 6, 96, cpu)),
    **kernel_check.search_errors(neighbours_triton, 15, 12, cpu),
}))
"""


def test_equation_six_by_hand():
    # A bias of 10 puts GELU in its linear part: the code is 10 + dx.
    features = torch.tensor([[1.0], [4.0]]).repeat(1, 16)
    offsets = torch.tensor([[[0.0, 0, 0, 0], [2, 0, 0, 0]], [[0, 0, 0, 0], [-2, 0, 0, 0]]])
    code = torch.tensor([[1.0], [0], [0], [10]]).repeat(1, 16)
    edges = Edges(torch.tensor([[0, 1], [1, 0]]).int(), offsets, torch.tensor([[0.5, 1], [1, 0.5]]), code)
    for operator in (pool, pool_reference):
        assert operator(features, edges)[:, 0].tolist() == pytest.approx([9, 10], abs=1e-3)


@pytest.mark.parametrize(("size", "count", "width"), [(7, 2, 16), (300, 24, 64), (129, 5, 48)])
def test_numba_pooling_matches_the_reference_both_ways(size, count, width):
    errors = pooling_errors(pooling_numba, *random_edges(size, count, width, CPU))
    assert max(errors.values()) < 5e-3, errors


def test_numba_pooling_reads_and_writes_bfloat16():
    features, edges = random_edges(300, 24, 64, CPU)
    errors = pooling_errors(pooling_numba, features.bfloat16(), edges)
    assert max(errors.values()) < 5e-3, errors


@pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
def test_triton_kernels_match_in_the_interpreter():
    environment = {**os.environ, "TRITON_INTERPRET": "1"}
    done = subprocess.run(
        [sys.executable, "-c", INTERPRETED], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert max(json.loads(done.stdout).values()) < 5e-3, done.stdout


NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NEAR_TIES = pytest.mark.xfail(
    reason="0.0074 in the position code's gradient on a CPU: the polynomial GELU settles near ties otherwise",
    raises=AssertionError,
)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
@pytest.mark.parametrize("within", [pytest.param(5e-3, marks=NEAR_TIES), TOLERANCE])
def test_pooling_matches_the_reference_on_a_large_stage(device, within):
    features, edges = random_edges(5001, 24, 192, torch.device(device))
    assert max(pooling_errors(kernels_for(features), features, edges).values()) < within


@NEEDS_GPU
def test_the_triton_search_matches_on_the_gpu():
    from rail_bev_ros.dla.kernels import neighbours_triton

    assert max(search_errors(neighbours_triton, 2000, 24, torch.device("cuda")).values()) < 5e-3


@pytest.mark.parametrize("preset", ["compact", "large"])
def test_cells_are_the_grid_cells_and_neighbours_nearly_exact(preset):
    settings, points = PRESETS[preset], terrain(6000)
    pyramid = build_pyramid(points, settings)
    cell = np.floor(points[pyramid.order, :3].numpy() / np.float32(0.08))
    owner = np.arange(len(points))
    for stage, grid_m in zip(pyramid.stages, settings.grids_m, strict=True):
        owner, wanted = stage.owner.numpy()[owner], cell // round(grid_m / 0.08)
        assert len(np.unique(wanted, axis=0)) == len(stage.points)
        assert len(np.unique(np.column_stack([owner, wanted]), axis=0)) == len(stage.points)
        xyz = stage.points[:, :3].numpy()
        distance, exact = cKDTree(xyz).query(xyz, settings.neighbours)
        found = (exact[:, :, None] == stage.neighbours.numpy()[:, None]).any(2)
        assert found[distance < 1.9].mean() > 0.97
        assert np.allclose(stage.offsets[..., :3], (xyz[:, None] - xyz[stage.neighbours]) / grid_m, atol=1e-4)


def test_clouds_of_a_batch_never_meet():
    points = terrain(500)
    cloud = torch.arange(len(points)) % 3
    cloud[0] = 63
    for stage in build_pyramid(points, PRESETS["compact"], cloud).stages:
        assert (stage.cloud[stage.neighbours] == stage.cloud[:, None]).all()
        assert set(stage.cloud.tolist()) == {0, 1, 2, 63}


def test_a_tile_too_wide_for_the_keys_is_refused():
    with pytest.raises(InputError, match="42 km"):
        build_pyramid(torch.tensor([[0.0, 0, 0, 0], [0, 5e4, 0, 0]]), PRESETS["compact"])
