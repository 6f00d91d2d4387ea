"""Pretrained networks: their libraries, their weights, and where they run. Imported only by methods that use one."""
