"""Bags, messages and transforms, without ROS."""
