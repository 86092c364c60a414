import numpy as np
import pytest
import torch

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.raycast.caster import RayCaster
from rail_bev_ros.sim.raycast.solids import Builder, Shape, Surface

PLAIN = Surface(RailClass.BUILDING, 0.3, 0.5, 0.5, 0.5)


def cast(builder, directions, origin=(0, 0, 0)):
    directions, origins = (
        torch.tensor(np.array(values), dtype=torch.float32) for values in (directions, origin)
    )
    origins = origins.view(-1, 3)
    return RayCaster(builder.solids(), origins.numpy()).cast(
        origins, torch.nn.functional.normalize(directions, dim=1), torch.Generator().manual_seed(0)
    )


@pytest.mark.parametrize("shape", [Shape.BOX, Shape.BALL, Shape.CYLINDER])
def test_a_ray_stops_on_the_near_side_of_the_nearest_solid(shape):
    out = Builder()
    out.upright(shape, np.array([[20, 0, -1], [10, 0, -1], [-7, 0, -1]]), (2, 2, 2), PLAIN)
    hits = cast(out, [(1, 0, 0), (0, 1, 0), (-1, 0, 0)])
    assert hits.ray.tolist() == [0, 2]
    assert hits.range_m.tolist() == pytest.approx([9, 6], abs=1e-4)
    assert hits.normal.abs().numpy() == pytest.approx(np.array([[1, 0, 0]] * 2), abs=1e-4)


def test_a_sheet_has_no_cracks_on_any_bearing():
    out, steps = Builder(), np.linspace(-60, 60, 31)
    out.sheet(np.stack([*np.meshgrid(steps, steps), np.zeros((31, 31))], -1), PLAIN)
    targets = np.random.default_rng(0).uniform((-59, -59, -2), (59, 59, -2), (20_000, 3))
    hits = cast(out, targets, origin=(0, 0, 2))
    assert hits.range_m.numpy() == pytest.approx(np.linalg.norm(targets, axis=1), abs=1e-3)


@pytest.mark.parametrize("offset_m", [0, 0.4])
def test_culling_loses_no_hit_that_brute_force_finds(offset_m):
    rng, out = np.random.default_rng(1), Builder()
    centres, radii = rng.uniform(-12, 12, (150, 3)), rng.uniform(0.1, 1, 150)
    centres = centres[np.linalg.norm(centres, axis=1) > 2]
    radii = radii[: len(centres)]
    out.add(Shape.BALL, centres, np.eye(3) * radii[:, None, None], PLAIN)
    directions, offsets = rng.normal(size=(8000, 3)), rng.uniform(-offset_m, offset_m, (8000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    relative = centres - offsets[:, None]
    along = (relative * directions[:, None]).sum(2)
    inside = radii**2 - (relative**2).sum(2) + along**2
    expected = np.where((inside > 0) & (along > 0), along - np.sqrt(abs(inside)), np.inf).min(1)
    hits = cast(out, directions, offsets)
    assert hits.ray.tolist() == np.flatnonzero(np.isfinite(expected)).tolist()
    assert hits.range_m.numpy() == pytest.approx(expected[hits.ray], abs=5e-3)


def test_foliage_and_mesh_let_their_share_of_rays_through():
    out = Builder()
    out.upright(Shape.BOX, (10, 0, -1), (2, 2, 2), PLAIN._replace(density=0.5))
    out.upright(Shape.BOX, (-10, 0, -1), (0.02, 2, 2), PLAIN._replace(opacity=0.3))
    hits = cast(out, [(1, 0, 0)] * 5000 + [(-1, 0, 0)] * 5000)
    assert (hits.ray < 5000).sum() / 5000 == pytest.approx(1 - np.exp(-1), abs=0.02)
    assert (hits.ray >= 5000).sum() / 5000 == pytest.approx(0.3, abs=0.02)


def test_the_number_of_threads_changes_nothing():
    out, threads, ranges = Builder(), torch.get_num_threads(), []
    out.upright(Shape.BOX, (10, 0, -1), (2, 2, 2), PLAIN._replace(density=0.5))
    for count in (1, 3):
        torch.set_num_threads(count)
        ranges.append(cast(out, [(1, 0, 0)] * 60_000).range_m)
    torch.set_num_threads(threads)
    assert torch.equal(*ranges)
    assert len(ranges[0].unique()) > 30_000
