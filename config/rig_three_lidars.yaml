# An example train: a long-range LiDAR on the cab roof, two short-range ones at the corners, and a coupler in
# view. The origin is under the leading bogie, 2.5 m behind the front.
/**:
  ros__parameters:
    lidar:
      pose: [2.1, 0.0, 3.4, 0.0, 0.05, 0.0]
      extra_topics: [/lidar_left/points, /lidar_right/points]
      extra_poses: [2.4, 1.1, 1.7, 0.0, 0.0, 0.87,
                    2.4, -1.1, 1.7, 0.0, 0.0, -0.87]
    train:
      front_offset_m: 2.5
      body_boxes: [-30.0, -1.6, 0.1, 2.5, 1.6, 4.5,
                   2.5, -0.4, 0.6, 3.2, 0.4, 1.4]
      braking_mps2: 1.2
