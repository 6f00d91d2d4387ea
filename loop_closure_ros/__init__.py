# A checkout has no generated `msg` and `srv`: find them in the colcon build. That build needs nothing from this file.
__path__ = __import__("pkgutil").extend_path(__path__, __name__)
