"""Buildings made of 3D faces."""

import numpy as np
import shapely


def house(x=420_000, y=120_000, turn=0.0, decimals=9, units_per_metre=1.0):
    """The faces of a house of 10 by 8 m with a gable roof: floor, four walls, two roofs."""
    a, b, c, d = (0, 0), (10, 0), (10, 8), (0, 8)
    west, east = (0, 4, 9), (10, 4, 9)
    faces = [
        [(*d, 0), (*c, 0), (*b, 0), (*a, 0)],
        [(*a, 0), (*b, 0), (*b, 6), (5, 0, 6), (*a, 6)],
        [(*c, 0), (*d, 0), (*d, 6), (*c, 6)],
        [(*b, 0), (*c, 0), (*c, 6), east, (*b, 6)],
        [(*d, 0), (*a, 0), (*a, 6), west, (*d, 6)],
        [(*a, 6), (*b, 6), east, west],
        [(*c, 6), (*d, 6), west, east],
    ]
    cos, sin = np.cos(turn) * units_per_metre, np.sin(turn) * units_per_metre
    move = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return [shapely.Polygon((np.array(face) @ move + [x, y, 0]).round(decimals)) for face in faces]
