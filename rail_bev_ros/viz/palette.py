"""The colours of every picture and marker, as BGR bytes."""

Colour = tuple[int, int, int]

BACKGROUND = (28, 21, 16)
PANEL = (42, 33, 26)
GRID = (60, 49, 40)
TEXT = (244, 240, 236)
FAINT_TEXT = (165, 152, 140)

EGO_RAIL = (255, 214, 70)
OTHER_RAIL = (226, 140, 150)
GAUGE = (120, 210, 60)
TRUTH = (255, 255, 255)

RED, AMBER, GREY = (70, 66, 245), (40, 184, 255), (170, 160, 152)
ZONE_COLOURS = {"in_gauge": RED, "near": AMBER, "outside": (170, 225, 130), "beyond_track": (210, 200, 192)}

# Height above rail top in metres, and the colour of a LiDAR point there.
HEIGHT_COLOURS = {
    -1.5: (84, 66, 52),
    -0.25: (118, 98, 78),
    0.1: (160, 146, 120),
    1.0: (150, 176, 140),
    3.0: (140, 190, 196),
    7.0: (205, 228, 240),
}
