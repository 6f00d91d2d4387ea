"""What the back ends keep their descriptions in."""
