"""Measurements that help to choose a back end."""
