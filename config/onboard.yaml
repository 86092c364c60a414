# Every setting of the onboard pipeline, at its default. The node and `rail-bev detect --config` read the same
# file. Copy it, and keep only what you change. Lengths are metres and angles radians, in the train frame.
# ROS cannot read an empty list, so lists are shown as examples; write all of a list's numbers with a point.
/**:
  ros__parameters:
    # TorchScript file. Unset: the shipped weights
    model: ''
    # auto, cpu, cuda or cuda:N
    device: auto

    lidar:
      # Mount: x, y, z, roll, pitch, yaw (m, rad). Unset: /tf_static
      # pose: [0.0, 0.0, 2.1, 0.0, 0.0, 0.0]
      # Further PointCloud2 topics to merge with the first
      # extra_topics: [/lidar_left/points]
      # Six numbers for each further topic. Unset: /tf_static
      # extra_poses: [0.2, 1.1, 1.7, 0.0, 0.0, 0.87]
      # Intensity is clipped here. 0: the scale comes from each cloud
      intensity_max: 0.0
      # Undo the train's motion during a sweep. Off if the driver has done it
      deskew: true
      # Longest stretch before the front that may be out of view
      blind_zone_m: 10.0
      # Identical repeats of a cloud that mean a frozen LiDAR. 0: never
      frozen_repeats: 3
      # A larger cloud is refused
      max_points: 10000000

    camera:
      # Calibration file. Unset: CameraInfo
      calibration: ''
      # Mount of the forward-left-up camera body. Unset: /tf_static
      # pose: [0.1, 0.0, 2.05, 0.0, 0.0, 0.0]

    train:
      # How far the train's front is ahead of the origin
      front_offset_m: 0.0
      # Own body to mask: x, y, z minima, then maxima, per box
      # body_boxes: [-0.5, -0.4, 0.6, 0.7, 0.4, 1.4]
      # Delay before the brakes act
      reaction_s: 2.0
      # Deceleration for the stopping distance
      braking_mps2: 1.0
      # Between the bogie pivots, for the overthrow on curves
      bogie_spacing_m: 12.0
      # From a bogie pivot to the vehicle's end, for the same
      overhang_m: 2.5
      # Whoever heads into the gauge before this much has passed is warned of
      length_m: 100.0

    clearance:
      # G2, GC or custom
      profile: G2
      # Half-width and height pairs in metres, bottom to top
      # custom_profile: [1.2, 0.1, 1.35, 0.4, 1.35, 3.2, 0.8, 3.9]
      # Distance between the rails' inner faces
      gauge_m: 1.435
      # `clear` covers whatever is this high above rail top
      min_height_m: 0.4
      # Near the train it also covers solid things this high
      low_height_m: 0.15
      # Things that reach less far into the profile do not block
      edge_margin_m: 0.15
      # Objects within this of the profile are `near`
      near_m: 1.0

    detection:
      # Boxes that score lower are not published
      min_score: 0.3
      # Lower the scores of boxes far from every track
      corridor_refinement: false
      # Publish weak boxes in the gauge that the points or the past confirm
      recovery: true
      # How long an unseen object keeps its id
      memory_s: 1.0

    alarm:
      # `brake` comes this far before the stopping distance
      margin_m: 20.0
      # How long a level is held after its cause has gone
      hold_s: 2.0
