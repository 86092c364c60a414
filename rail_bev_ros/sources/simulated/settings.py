"""What a simulated run can be told."""

from rail_bev_ros.parameters import Settings, setting


class RunSettings(Settings):
    frames: int = setting(40, "Frames, at 10 Hz", 1, 3000)
    seed: int = setting(0, "Chooses the scene", 0, 2**32 - 1)
    speed_mps: float = setting(10.0, "The train's speed in m/s", 0, 60)
    person_m: float = setting(35.0, "Metres from the run's end to a person on the track. 0: nobody", 0, 250)
    radius_m: float = setting(0.0, "Curve radius in metres, positive to the left. 0: drawn from the seed")
    image_scale: float = setting(0.25, "The camera's size, as a share of 2464 x 1600. 0: no camera", 0, 1)
