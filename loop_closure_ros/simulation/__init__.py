"""A simulated robot in a textured scene, with exact poses. The world has z up; the body has x ahead and y left."""
