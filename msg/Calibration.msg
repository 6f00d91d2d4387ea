# Intrinsics at a keyframe's working size. The optical frame has x right, y down and z ahead.

uint32 width          # Pixels.
uint32 height         # Pixels.
float64 fx            # Focal length along x, in pixels.
float64 fy            # Focal length along y, in pixels.
float64 cx            # Principal point, in pixels from the centre of the left column.
float64 cy            # Principal point, in pixels from the centre of the top row.
float64 skew          # Pixels.
string model          # pinhole, plumb_bob, rational_polynomial, equidistant or another of docs/lenses.md.
float64[] distortion  # The model's coefficients, in the order that docs/lenses.md gives. No unit.
