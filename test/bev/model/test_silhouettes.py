import math

import pytest
import torch

from rail_bev_ros.bev.losses.silhouettes import LabelledCutouts, ReplayBuffer, label_cutouts
from rail_bev_ros.bev.losses.targets import PADDING, Batch
from rail_bev_ros.bev.model.raster import Rasteriser
from rail_bev_ros.bev.model.silhouettes import Silhouettes, suppress_duplicates

PERSON = [math.log(0.5), math.log(0.5), math.log(1.7), 0, 1]
CAR = [math.log(4.5), math.log(1.8), math.log(1.5), 0, 1]


def post(x, y):
    z = torch.linspace(0, 1.7, 40)
    return torch.stack([torch.full_like(z, x), torch.full_like(z, y), z, torch.ones_like(z)], 1)


@pytest.mark.parametrize("bearing", [0.0, 0.9, -0.6])
def test_a_silhouette_is_drawn_the_same_on_every_bearing(bearing):
    cos, sin, head = math.cos(bearing), math.sin(bearing), Silhouettes()
    # A post 0.6 m to the left of the box as the sensor sees it, and 0.5 m nearer.
    raster = Rasteriser()(post(29.5 * cos - 0.6 * sin, 29.5 * sin + 0.6 * cos)[None])
    boxes = torch.tensor([[[30 * cos, 30 * sin, 0.85, *PERSON], [80, 0, 0.85, *PERSON]]])
    drawn, empty = head._draw(head.cut(raster, torch.zeros(1, 2, 3), boxes).points[0])
    assert drawn.nonzero().tolist() == [[2, row, 17] for row in range(4, 20)]
    assert not empty.any()


def test_a_repeated_box_is_dropped_but_a_person_beside_a_person_or_a_car_is_not():
    places = [
        (20, 0, PERSON),
        (20.1, 0, PERSON),
        (20, 0.5, PERSON),
        (40, 0, CAR),
        (40.6, 0, CAR),
        (40, 0.6, PERSON),
    ]
    boxes = torch.tensor([[[x, y, 0.8, *size] for x, y, size in places]])
    logits = torch.tensor([3.0, 2, 1, 3, 2, 1]).view(1, -1, 1)
    assert suppress_duplicates(logits, boxes)[0].tolist() == [3, -100, 1, 3, -100, 1]


def test_the_verdict_moves_only_the_boxes_that_were_judged_along_their_line_of_sight():
    head = Silhouettes().eval()
    head.verdict.bias.data = torch.tensor([0, 0, 0, 1.0, 0, 0, 8 * 0.2 / 1.3, 0])
    boxes = torch.tensor([[[10, 0, 0.85, *PERSON], [30, 40, 0.85, *PERSON]]])
    with torch.no_grad():
        logits, moved = head(Rasteriser()(post(30, 40)[None]), torch.tensor([[[-9.0] * 3, [0.0] * 3]]), boxes)
    assert logits[0].tolist() == [[-9, -9, -9], [1, 0, 0]]
    torch.testing.assert_close(moved[0, :, :2], torch.tensor([[10, 0], [30.12, 40.16]]))


def test_a_lesson_points_at_its_object_and_unlabelled_places_count_little_with_partial_labels():
    boxes = torch.tensor([[[30 + 4.0 * index, 0, 0.85, *PERSON] for index in range(48)]])
    truth = torch.tensor([[[30.26, 0.13, 0.85, 0.5, 0.5, 1.7, 0, 0]]])
    batch = Batch(None, truth, None, torch.tensor([True]), None, None)
    samples = label_cutouts(
        Silhouettes(), Rasteriser()(post(30, 0)[None]), torch.zeros(1, 48, 3), boxes, batch
    )
    labelled = samples.label != PADDING
    assert samples.centre[labelled].flatten().tolist() == pytest.approx([0.2, 0.1], abs=1e-4)
    assert samples.weight[labelled].tolist() == [1] and samples.weight[~labelled].tolist() == pytest.approx(
        [0.1] * 47
    )


def test_the_memory_recalls_whole_lessons_from_every_step_so_far():
    torch.manual_seed(0)
    memory = ReplayBuffer()
    for step in range(3):
        recalled = memory.recall(LabelledCutouts(*[torch.arange(50) + 50 * step] * 6))
    assert set((recalled.label // 50).tolist()) == {0, 1, 2}
    assert all(torch.equal(field, recalled.label) for field in recalled)
