-- The standard's spatial index for one table, with the triggers that keep it true under a GIS's edits.
CREATE VIRTUAL TABLE {index} USING rtree(id, minx, maxx, miny, maxy);
INSERT INTO gpkg_extensions VALUES
  ('{table}', 'geom', 'gpkg_rtree_index', 'http://www.geopackage.org/spec120/#extension_rtree', 'write-only');
CREATE TRIGGER {index}_insert AFTER INSERT ON {table} WHEN {present} BEGIN {put}; END;
CREATE TRIGGER {index}_update1 AFTER UPDATE OF geom ON {table} WHEN OLD.{key} = NEW.{key} AND {present}
  BEGIN {put}; END;
CREATE TRIGGER {index}_update2 AFTER UPDATE OF geom ON {table} WHEN OLD.{key} = NEW.{key} AND NOT {present}
  BEGIN DELETE FROM {index} WHERE id = OLD.{key}; END;
CREATE TRIGGER {index}_update3 AFTER UPDATE ON {table} WHEN OLD.{key} != NEW.{key} AND {present}
  BEGIN DELETE FROM {index} WHERE id = OLD.{key}; {put}; END;
CREATE TRIGGER {index}_update4 AFTER UPDATE ON {table} WHEN OLD.{key} != NEW.{key} AND NOT {present}
  BEGIN DELETE FROM {index} WHERE id IN (OLD.{key}, NEW.{key}); END;
CREATE TRIGGER {index}_delete AFTER DELETE ON {table} WHEN OLD.geom NOT NULL
  BEGIN DELETE FROM {index} WHERE id = OLD.{key}; END;
