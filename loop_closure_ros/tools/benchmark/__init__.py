"""Measuring time and memory over back ends, sensors, readers, image sizes and map sizes."""
