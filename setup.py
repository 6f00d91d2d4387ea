"""Installs the ROS-free part with pip. colcon builds the ROS package from CMakeLists.txt instead."""

from setuptools import setup

setup()
