"""The fields that segmenting adds to a cloud."""

from collections.abc import Sequence

CLASS_FIELD, CONFIDENCE_FIELD = "rail_class", "confidence"
CONFIDENCE_STEP = 0.004


def kept_fields(names: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """The output's name for each input field that stays.

    An earlier run's fields are replaced. A user's field that only shares a name gets `source_` in front.
    """
    if CLASS_FIELD in names and CONFIDENCE_FIELD in names:
        return {name: name for name in names if name not in added}
    kept = {}
    for name in names:
        kept[name] = name
        while name in added and kept[name] in (*names, *added):
            kept[name] = f"source_{kept[name]}"
    return kept
