# Every setting of the onboard pipeline, at its default. The node and `rail-bev detect --config` read the same
# file. Copy it, and keep only what you change. Lengths are metres and angles radians, in the train frame.
# ROS cannot read an empty list, so lists are shown as examples; write all of a list's numbers with a point.
/**:
  ros__parameters:
    model: ""                   # a TorchScript file; empty for the shipped weights
    device: auto                # auto, cpu, cuda or cuda:N

    lidar:
      # pose: [0.0, 0.0, 2.1, 0.0, 0.0, 0.0]    # x y z roll pitch yaw; without it, /tf_static
      # extra_topics: [/lidar_left/points]
      # extra_poses: [0.2, 1.1, 1.7, 0.0, 0.0, 0.87]    # six for each extra topic; without them, /tf_static
      intensity_max: 0.0        # intensity is clipped here; 0 takes the scale from each cloud
      deskew: true              # false if the driver has already compensated for motion
      blind_zone_m: 10.0        # the longest stretch before the front that may be out of view
      frozen_repeats: 3         # identical repeats of a cloud that mean a frozen LiDAR; 0 for never
      max_points: 10000000

    camera:
      calibration: ""           # a calibration file; empty for CameraInfo
      # pose: [0.1, 0.0, 2.05, 0.0, 0.0, 0.0]   # of the forward-left-up body; without it, /tf_static

    train:
      front_offset_m: 0.0       # distances count from this far ahead of the origin
      # body_boxes: [-0.5, -0.4, 0.6, 0.7, 0.4, 1.4]    # x y z minima, then maxima, for each box to mask
      reaction_s: 2.0
      braking_mps2: 1.0
      bogie_spacing_m: 12.0     # these two give the overthrow, by which the profile is widened on curves
      overhang_m: 2.5

    clearance:
      profile: G2               # G2, GC or custom
      # custom_profile: [1.2, 0.1, 1.35, 0.4, 1.35, 3.2, 0.8, 3.9]    # half-width and height, bottom to top
      gauge_m: 1.435
      min_height_m: 0.4         # `clear` covers whatever is this high above rail top,
      low_height_m: 0.15        # and near the train also solid things this high,
      edge_margin_m: 0.15       # if they reach this far into the profile
      near_m: 1.0

    detection:
      min_score: 0.3
      corridor_refinement: false
      recovery: true
      memory_s: 1.0

    alarm:
      margin_m: 20.0            # `brake` comes this far before the stopping distance
      hold_s: 2.0
