-- The standard's spatial index for a table of findings, with the triggers that keep it true under a GIS's edits.
CREATE VIRTUAL TABLE {index} USING rtree(id, minx, maxx, miny, maxy);
INSERT INTO gpkg_extensions VALUES
  ('{table}', 'geom', 'gpkg_rtree_index', 'http://www.geopackage.org/spec120/#extension_rtree', 'write-only');
CREATE TRIGGER {index}_insert AFTER INSERT ON {table} WHEN {placed} BEGIN {put}; END;
CREATE TRIGGER {index}_update1 AFTER UPDATE OF geom ON {table} WHEN OLD.finding = NEW.finding AND {placed}
  BEGIN {put}; END;
CREATE TRIGGER {index}_update2 AFTER UPDATE OF geom ON {table} WHEN OLD.finding = NEW.finding AND NOT {placed}
  BEGIN DELETE FROM {index} WHERE id = OLD.finding; END;
CREATE TRIGGER {index}_update3 AFTER UPDATE ON {table} WHEN OLD.finding != NEW.finding AND {placed}
  BEGIN DELETE FROM {index} WHERE id = OLD.finding; {put}; END;
CREATE TRIGGER {index}_update4 AFTER UPDATE ON {table} WHEN OLD.finding != NEW.finding AND NOT {placed}
  BEGIN DELETE FROM {index} WHERE id IN (OLD.finding, NEW.finding); END;
CREATE TRIGGER {index}_delete AFTER DELETE ON {table} WHEN OLD.geom NOT NULL
  BEGIN DELETE FROM {index} WHERE id = OLD.finding; END;
