"""From a labelled survey to the map of its line."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.profiles import choose_profile
from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M, Track
from rail_bev_ros.mapping.extraction.alignment import PASSES, measure_track
from rail_bev_ros.mapping.extraction.evidence import gather_evidence
from rail_bev_ros.mapping.extraction.masts import find_masts
from rail_bev_ros.mapping.extraction.tracing import trace_tracks
from rail_bev_ros.mapping.extraction.track_pieces import track_pieces
from rail_bev_ros.mapping.extraction.wires import CONTACT_HEIGHT_M, find_contact_wires, find_other_wires
from rail_bev_ros.mapping.features import LineMap, MappedTrack, chainage
from rail_bev_ros.mapping.gauging.encroachments import FLOOR_M, group_encroachments, intruding
from rail_bev_ros.mapping.settings import MapSettings
from rail_bev_ros.mapping.tiling.jobs import Job
from rail_bev_ros.mapping.tiling.survey import Survey

JOINED_M = 0.15  # an end this near another track's centre line is moved onto it
BLEND_STATIONS = 8


def map_line(survey: Survey, settings: MapSettings, job: Job) -> LineMap:
    """Tracks, wires, masts and encroachments, in the survey's metric frame."""
    evidence = gather_evidence(survey, job.tally("Finding rails", survey.count))
    spacing = settings.gauge_m + RAIL_HEAD_WIDTH_M
    traces = trace_tracks(evidence, spacing, lambda done, total: job.report("Tracing tracks", done, total))
    advance = job.tally("Measuring tracks", (PASSES + 1) * sum(chainage(t.points)[-1] for t in traces))
    tracks = _connected([measure_track(survey, trace, settings.gauge_m, advance) for trace in traces])
    profile, line = choose_profile(settings.profile, settings.custom_profile), LineMap()
    heights = (FLOOR_M, max(profile.height_m + settings.margin_m, CONTACT_HEIGHT_M[1]))
    for number, mapped in enumerate(tracks):
        track, overhead, intrusions = Track(mapped.left, mapped.right), [], []
        for piece in track_pieces(survey, track, profile.half_width_m + settings.margin_m, heights):
            overhead.append(piece.coordinates[piece.classes == RailClass.WIRE])
            intrusions.append(intruding(piece, profile, settings.margin_m))
            advance(len(piece.stations))
        mapped, wires = find_contact_wires(mapped, number, np.concatenate(overhead))
        line.tracks.append(mapped)
        line.wires.extend(wires)
        line.encroachments.extend(group_encroachments(np.concatenate(intrusions), Corridor(track), number))
    line.wires.extend(find_other_wires(evidence.wires, line.tracks, line.wires))
    line.masts.extend(find_masts(survey, evidence.poles, line.tracks))
    return line.moved(survey.origin)


def _connected(tracks: list[MappedTrack]) -> list[MappedTrack]:
    """Longest first, with each branch ending exactly on the track that it leaves."""
    tracks = sorted(tracks, key=lambda track: -len(track.left))
    corridors = [Corridor(Track(track.left, track.right)) for track in tracks]
    trees = [cKDTree(track.centre) for track in tracks]
    for number, track in enumerate(tracks):
        shift = np.zeros_like(track.left)
        blend = np.linspace(1, 0, min(BLEND_STATIONS, len(shift) // 2))[:, None]
        for end, way in ((track.centre[0], 1), (track.centre[-1], -1)):
            for other, tree in enumerate(trees):
                if other != number and tree.query(end)[0] < 0.6:
                    along, lateral, _ = corridors[other].locate(end[None])[0]
                    if abs(lateral) < JOINED_M:
                        target = corridors[other].position(np.array([[along, 0.0, 0.0]]))[0]
                        shift[::way][: len(blend)] += blend * (target - end)
                        break
        tracks[number] = replace(track, left=track.left + shift, right=track.right + shift)
    return tracks
