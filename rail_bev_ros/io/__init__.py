"""Cloud files, bags, ROS message bytes and calibration."""
