"""A layer of towns with columns of several kinds, and ways to change it."""

from datetime import date, timedelta

import numpy as np
import shapely

from tests.builder import build

TYPES = {"code": "TEXT", "name": "TEXT", "mayor": "TEXT", "kind": "TEXT", "founded": "DATE", "seen": "TEXT"}
TYPES |= {"population": "REAL", "height": "REAL"}


class Towns:
    """Each method returns a changed copy."""

    def __init__(self, count=300, **columns):
        random = np.random.default_rng(0)
        self.columns = columns or {
            "code": [f"{7 * n:05}" for n in range(count)],
            "name": [f"{'Bühl' if n % 5 else 'Oak'} upon {'Wey' * (n % 3)} {n}" for n in range(count)],
            "mayor": [f"M. {random.integers(10**6)}" for _ in range(count)],
            "kind": random.choice(["village", "town", "city"], count, p=[0.7, 0.25, 0.05]).tolist(),
            "founded": [
                str(date(1900, 1, 1) + timedelta(int(n))) for n in random.integers(40_000, size=count)
            ],
            "seen": ["2027-01-01T03:00:00Z"] * count,
            "population": random.lognormal(8, 1, count).round().tolist(),
            "height": [None if n % 4 == 1 else random.uniform(5, 900) for n in range(count)],
            "place": list(random.uniform((400_000, 100_000), (450_000, 150_000), (count, 2))),
        }

    def __getitem__(self, name):
        return self.columns[name]

    def __len__(self):
        return len(self["place"])

    def having(self, **columns):
        return Towns(**self.columns | {name: list(values) for name, values in columns.items()})

    def changed(self, name, change, every=1):
        cells = enumerate(self[name])
        return self.having(**{name: [one if n % every or one is None else change(one) for n, one in cells]})

    def slipped(self, name):
        return self.having(**{name: self[name][1:] + self[name][:1]})

    def shuffled(self, name):
        return self.having(**{name: self.rows(np.random.default_rng(1).permutation(len(self)))[name]})

    def rows(self, rows):
        return Towns(**{name: [values[row] for row in rows] for name, values in self.columns.items()})

    def without(self, *names):
        return Towns(**{name: values for name, values in self.columns.items() if name not in names})

    def write(self, path, **types):
        types = TYPES | types
        columns = {
            f"{name} {types[name]}": values for name, values in self.columns.items() if name != "place"
        }
        return build(path, list(shapely.points(self["place"])), columns=columns, geometry_type="POINT")
