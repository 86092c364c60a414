"""The onboard evaluation as the paper's tables, curves, and pictures of the worst frames."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.evaluation.metrics.protocol import PROTOCOL
from rail_bev_ros.evaluation.metrics.rails import summarise_errors
from rail_bev_ros.evaluation.onboard import Evaluation, Example
from rail_bev_ros.geometry.boxes import LABELS
from rail_bev_ros.io.atomic import atomic_directory
from rail_bev_ros.io.report import (
    Cell,
    Chart,
    Picture,
    Section,
    Table,
    format_cell,
    write_metrics,
    write_report,
)
from rail_bev_ros.viz.dashboard import dashboard

Metrics = Mapping[str, Any]
CLEARANCE_NAMES = {
    "blocked_by_object": "Blocked at or before a labelled object in the gauge",
    "clear_past_object": "Clear past a labelled object in the gauge",
    "blocked_when_empty": "Blocked with no labelled object at the gauge",
    "unknown": "Unknown",
    "median_clear_m_when_empty": "Median clear distance with no labelled object at the gauge, m",
}


def write_evaluation(
    evaluation: Evaluation, source: str, out: Path, notes: Sequence[str] = ()
) -> dict[str, Any]:
    """Write `metrics.json` and `report.html`, and return the metrics. `notes` are faults in the input."""
    metrics = {"source": source, **evaluation.metrics(), "notes": dict(Counter(notes))}
    summary = f"{source}: {headline(metrics)} Protocol {PROTOCOL.name}; n/a means that there are no labels."
    if evaluation.partial:
        summary += (
            " The labels are partial: rails are scored only beside labelled track, and a box on a real but"
            " unlabelled object counts as a false alarm."
        )
    sections = [
        _detection(evaluation, metrics),
        _rails(evaluation, metrics),
        _rail_aligned(metrics),
        Section(
            "Clearance",
            "Judged against the labelled boxes alone, so something unlabelled may rightly block.",
            [
                Table(
                    ["", "Value", "Frames"],
                    [(CLEARANCE_NAMES[k], *v.values()) for k, v in metrics["clearance"].items()],
                )
            ],
        ),
        *(
            Section(title.capitalize(), tables=[variant_table(metrics[title])])
            for title in ("ablation", "robustness")
            if title in metrics
        ),
        Section(
            "Worst frames",
            "Ground truth is drawn in white.",
            pictures=[_picture(evaluation, example) for example in sorted(evaluation.worst, reverse=True)],
        ),
    ]
    if notes:
        sections.insert(
            0, Section("Faults in the input", tables=[Table(["", "Times"], Counter(notes).most_common(50))])
        )
    with atomic_directory(out) as staged:
        write_metrics(staged / "metrics.json", metrics)
        write_report(staged / "report.html", "Rail-BEV evaluation", summary, sections)
    return metrics


def headline(metrics: Metrics) -> str:
    figures = (format_cell(metrics[key]) for key in ("frames", "mAP", "rail_iou", "RA_mAP"))
    return "{} frames, mAP {}, rail IoU {}, RA-mAP {}.".format(*figures)


def class_table(metrics: Metrics) -> Table:
    rows: list[list[Cell]] = [
        [label, *c["AP"].values(), c["labels"]["all"]] for label, c in metrics["classes"].items()
    ]
    header = ["AP", "All", *(f"{band} m" for band in PROTOCOL.bands), "Labels"]
    return Table(header, [*rows, ["mean", *metrics["mAP_by_band"].values(), ""]])


def error_table(metrics: Metrics) -> Table:
    rows = [(f"{span} m", *figures.values()) for span, figures in metrics["ego_rail_error"].items()]
    return Table(["Ego rail error", "Median, m", "95th percentile, m", "Covered"], rows)


def variant_table(variants: Mapping[str, Metrics]) -> Table:
    """Precision and recall are those of the published boxes, where track consistency acts."""
    header = [
        "",
        *(f"{label} AP" for label in LABELS),
        "mAP",
        "Rail IoU",
        "Precision",
        "Recall",
        "Clear past",
    ]
    rows = [
        [
            name,
            *(m["classes"][label]["AP"]["all"] for label in LABELS),
            m["mAP"],
            m["rail_iou"],
            *m["published"].values(),
            m["clearance"]["clear_past_object"]["value"],
        ]
        for name, m in variants.items()
    ]
    return Table(header, rows)


def _detection(evaluation: Evaluation, metrics: Metrics) -> Section:
    matches, recall = (
        evaluation.card.matches(),
        np.arange(1, PROTOCOL.recall_steps + 1) / PROTOCOL.recall_steps,
    )
    bands = {"all": None, **{f"{name} m": index for index, name in enumerate(PROTOCOL.bands)}}
    charts = []
    for index, label in enumerate(LABELS):
        curves = {name: matches.curve(index, band) for name, band in bands.items()}
        if lines := {name: (recall, curve) for name, curve in curves.items() if curve is not None}:
            charts.append(Chart(label, "recall", "precision", lines))
    limits = ", ".join(f"{label} {metres:g} m" for label, metres in PROTOCOL.match_m.items())
    precision, found = map(format_cell, metrics["published"].values())
    text = f"Matched by centre: {limits}. The published boxes have precision {precision} and recall {found}."
    return Section("Detection", text, [class_table(metrics)], charts=charts)


def _rails(evaluation: Evaluation, metrics: Metrics) -> Section:
    errors, ends = evaluation.card.errors, np.arange(10, PROTOCOL.ahead_m + 1, 10)
    p50, p95, covered = np.array(
        [list(summarise_errors(errors, end - 10, end).values()) for end in ends], float
    ).T
    text = (
        f"Rail IoU is {format_cell(metrics['rail_iou'])}, on {PROTOCOL.cell_m:g} m cells with rails "
        f"{PROTOCOL.rail_width_m:g} m wide; {format_cell(metrics['rail_iou_all_predictions'])} if all "
        "predictions past the labels count as wrong. The sideways error is taken where an ego track was "
        "predicted: `Covered` is that share of the true track."
    )
    charts = [
        Chart(
            "Ego rail error",
            "metres ahead",
            "metres",
            {"median": (ends - 5, p50), "95th percentile": (ends - 5, p95)},
        ),
        Chart("Ego track predicted", "metres ahead", "share", {"covered": (ends - 5, covered)}),
    ]
    return Section("Rails", text, [error_table(metrics)], charts=charts)


def _rail_aligned(metrics: Metrics) -> Section:
    rows = [
        [name, *(metrics["classes"][label][f"RA_AP{key}"] for label in LABELS), metrics[f"RA_mAP{key}"]]
        for name, key in (("strict", ""), ("oracle centre", "_oracle_centre"))
    ]
    text = (
        f"A match lies within an ellipse of {PROTOCOL.along_tolerance_m:g} m along the track and "
        f"{PROTOCOL.across_tolerance_m:g} m across it. The oracle first moves each box onto the nearest "
        "label within its matching distance, so the gap between the rows is the cost of misplaced centres."
    )
    return Section("Rail-aligned localisation", text, [Table(["RA-AP", *LABELS, "RA-mAP"], rows)])


def _picture(evaluation: Evaluation, example: Example) -> Picture:
    sample, faults = example.sample, example.faults
    caption = (
        f"{sample.name}: {faults.misses} missed, {faults.false_alarms} false, rail IoU {faults.rail_iou:.2f}"
    )
    caption += ", clear past an object in the gauge" if faults.clear_past_object else ""
    return Picture(caption, dashboard(sample.frame, example.result, evaluation.settings, truth=sample.labels))
