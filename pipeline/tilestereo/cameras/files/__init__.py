"""Reads the calibration of raw cameras, as OpenCV, ROS, Kalibr, EuRoC and KITTI write it."""
