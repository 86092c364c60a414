"""A bounding volume tree over solids, and the rays that go through it.

Embree (`embreex` 4.4) is slower for a frame. It takes only triangles, so 28,000 solids become 460,000 of
those, and the tree is built again for each frame. On one core, over four scenes of 265,000 rays, building and
tracing took 29 + 328 ms here and 612 + 108 ms there. It would win on a survey's millions of rays, but it
stops a ray at the first face, and 9 to 16% of the solids are porous, as plants are.
"""

import numpy as np
from numba import njit

from rail_bev_ros.sim.raycast.solids import Shape

_LEAF = 2
_BOX, _BALL, _TRIANGLE = int(Shape.BOX), int(Shape.BALL), int(Shape.TRIANGLE)


def build_tree(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes (T, 6); links (T, 2), either (left child, 0) or (first solid, count); and the solids' order."""
    by_axis = np.argsort(bounds[:, :3] + bounds[:, 3:], axis=0).T.copy()
    return _split(bounds, by_axis)


@njit(cache=True, fastmath=True)
def _grow(box: np.ndarray, bounds: np.ndarray, solid: int) -> float:
    """Widen the box to hold the solid, and return half its surface."""
    for axis in range(3):
        box[axis], box[axis + 3] = (
            min(box[axis], bounds[solid, axis]),
            max(box[axis + 3], bounds[solid, axis + 3]),
        )
    x, y, z = box[3] - box[0], box[4] - box[1], box[5] - box[2]
    return x * y + y * z + z * x


@njit(cache=True, fastmath=True)
def _split(bounds: np.ndarray, by_axis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut each node by the surface area heuristic, keeping the solids sorted along every axis."""
    size = len(bounds)
    boxes, links = np.empty((2 * size, 6), np.float32), np.zeros((2 * size, 2), np.int32)
    costs, left, spare = np.empty(size), np.zeros(size, np.bool_), np.empty(size, np.int64)
    links[0, 1], node, nodes = size, 0, 1
    while node < nodes:
        first, count = links[node, 0], links[node, 1]
        box, least, best_axis, cut = boxes[node], 1e30, 0, 1
        for axis in range(3):
            box[:3], box[3:] = 1e9, -1e9
            for i in range(count):
                costs[i] = _grow(box, bounds, by_axis[axis, first + i]) * (i + 1)
            box[:3], box[3:] = 1e9, -1e9
            for i in range(count - 1, -1, -1):
                cost = _grow(box, bounds, by_axis[axis, first + i]) * (count - i)
                if i and cost + costs[i - 1] < least:
                    least, best_axis, cut = cost + costs[i - 1], axis, i
        if count > _LEAF:
            for i in range(count):
                left[by_axis[best_axis, first + i]] = i < cut
            for axis in range(3):
                low, high = 0, cut
                for i in range(count):
                    solid = by_axis[axis, first + i]
                    spare[low if left[solid] else high] = solid
                    low, high = low + left[solid], high + (not left[solid])
                for i in range(count):
                    by_axis[axis, first + i] = spare[i]
            links[nodes, 0], links[nodes, 1] = first, cut
            links[nodes + 1, 0], links[nodes + 1, 1] = first + cut, count - cut
            links[node, 0], links[node, 1] = nodes, 0
            nodes += 2
        node += 1
    return boxes, links, by_axis[0]


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _enters(boxes: np.ndarray, node: int, origin: tuple, slowness: tuple) -> np.float32:
    enter, leave = np.float32(0), np.float32(1e9)
    for axis in range(3):
        a = (boxes[node, axis] - origin[axis]) * slowness[axis]
        b = (boxes[node, axis + 3] - origin[axis]) * slowness[axis]
        enter, leave = max(enter, min(a, b)), min(leave, max(a, b))
    return enter if enter <= leave else np.float32(2e9)


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _turned(table: np.ndarray, row: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        table[row, 0] * x + table[row, 1] * y + table[row, 2] * z + 1e-12,
        table[row, 3] * x + table[row, 4] * y + table[row, 5] * z + 1e-12,
        table[row, 6] * x + table[row, 7] * y + table[row, 8] * z + 1e-12,
    )


@njit(cache=True, fastmath=True, error_model="numpy")
def _stop(shape: int, start: tuple, heading: tuple, opacity: float, density: float) -> float:
    """The range at which a ray, in the unit shape's frame, stops in it; not positive if it does not."""
    enter, leave = -1e9, 1e9
    if shape == _TRIANGLE:
        enter = -start[2] / heading[2]
        u, v = start[0] + heading[0] * enter, start[1] + heading[1] * enter
        return enter if min(u, v) > -1e-4 and u + v < 1 + 1e-4 and np.random.random() < opacity else -1.0
    curved = 0 if shape == _BOX else 3 if shape == _BALL else 2
    speed = along = squared = 0.0
    for axis in range(3):
        if axis < curved:
            speed, along = speed + heading[axis] ** 2, along + start[axis] * heading[axis]
            squared += start[axis] ** 2
        else:
            middle, half = -start[axis] / heading[axis], 1 / abs(heading[axis])
            enter, leave = max(enter, middle - half), min(leave, middle + half)
    if curved:
        room = 1 - squared + along * along / speed
        if room < 0:
            return -1.0
        middle, half = -along / speed, np.sqrt(room / speed)
        enter, leave = max(enter, middle - half), min(leave, middle + half)
    if enter > leave:
        return -1.0
    chance = np.random.random() / opacity
    if chance >= 1:
        return -1.0
    reach = enter - np.log(chance + 1e-9) / density
    return reach if reach <= leave else -1.0


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def trace(
    boxes: np.ndarray, links: np.ndarray, table: np.ndarray, rays: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each ray (origin, direction): the range, the table row or -1, and the hit in the solid's frame.

    A row of `table` is a solid's inverse axes (9), centre (3), opacity, density and shape, in tree order.
    """
    np.random.seed(seed)
    reach, found = np.empty(len(rays), np.float32), np.empty(len(rays), np.int32)
    local = np.empty((len(rays), 3), np.float32)
    waiting, entries = np.empty(len(table) + 1, np.int32), np.empty(len(table) + 1, np.float32)
    tiny = np.float32(1e-12)
    for ray in range(len(rays)):
        origin, dx, dy, dz = (
            (rays[ray, 0], rays[ray, 1], rays[ray, 2]),
            rays[ray, 3],
            rays[ray, 4],
            rays[ray, 5],
        )
        slowness = (np.float32(1) / (dx + tiny), np.float32(1) / (dy + tiny), np.float32(1) / (dz + tiny))
        nearest, found[ray], waiting[0], entries[0], depth = 1e9, -1, 0, 0, 1
        while depth:
            depth -= 1
            if entries[depth] > nearest:
                continue
            first, count = links[waiting[depth], 0], links[waiting[depth], 1]
            if not count:
                a, b = _enters(boxes, first, origin, slowness), _enters(boxes, first + 1, origin, slowness)
                waiting[depth], entries[depth] = first + (a <= b), max(a, b)
                waiting[depth + 1], entries[depth + 1] = first + (a > b), min(a, b)
                depth += 2
            for row in range(first, first + count):
                x, y, z = origin[0] - table[row, 9], origin[1] - table[row, 10], origin[2] - table[row, 11]
                start, heading = _turned(table, row, x, y, z), _turned(table, row, dx, dy, dz)
                stop = _stop(int(table[row, 14]), start, heading, table[row, 12], table[row, 13])
                if 0 < stop < nearest:
                    nearest, found[ray] = stop, row
                    for axis in range(3):
                        local[ray, axis] = start[axis] + heading[axis] * stop
        reach[ray] = nearest
    return reach, found, local
