"use strict";
// Paints a layer and its findings on a canvas. Leaflet's own shapes are too slow for 100,000 findings.

const KIND = { point: 0, line: 1, shell: 2, hole: 3 };
// A shape narrower than this many pixels is hard to see, and gets a dot.
const VISIBLE_PIXELS = 10;
const MOST_LABELS = 40;
const LABEL_GRID = 14;

const decodedShapes = new WeakMap();

/** Decodes a sketch into its rings and its box. */
function shapeOf(sketch) {
  if (!sketch?.length) return null;
  if (!decodedShapes.has(sketch)) {
    const box = [Infinity, Infinity, -Infinity, -Infinity];
    const rings = sketch.map((steps) => {
      const xy = new Float64Array(steps.length - 1);
      for (let i = 0, x = 0, y = 0; i < xy.length; i += 2) {
        xy[i] = x += steps[i + 1];
        xy[i + 1] = y += steps[i + 2];
        box[0] = Math.min(box[0], x);
        box[1] = Math.min(box[1], y);
        box[2] = Math.max(box[2], x);
        box[3] = Math.max(box[3], y);
      }
      return { isArea: steps[0] >= KIND.shell && xy.length > 6, xy };
    });
    decodedShapes.set(sketch, { rings, box, side: Math.max(box[2] - box[0], box[3] - box[1]) });
  }
  return decodedShapes.get(sketch);
}

const featureShape = (layer, fid) => (fid === null ? null : shapeOf(layer.features[fid]));

/** Returns the shape that stands for a finding: the defect's own, or else its feature's. */
function defectShape({ closeup, fid, group }) {
  if (!closeup) return null;
  return (!closeup.isSpot && shapeOf(closeup.place)) || featureShape(group.mapLayer, fid);
}

const toneOf = ({ standing, isLoss }) => (isLoss && standing !== "waived" ? "lost" : standing);

/** One painting of the map. `view` is the box that the canvas shows, in the layer's units. */
class Painting {
  constructor(canvas, { x: width, y: height }, layer, view) {
    const density = Math.max(2, devicePixelRatio);
    Object.assign(canvas, { width: width * density, height: height * density });
    Object.assign(this, { layer, view, width, height, scale: height / (view[3] - view[1]) });
    this.pen = canvas.getContext("2d");
    this.pen.scale(density, density);
    this.pen.lineJoin = "round";
    this.density = density;
    this.style = getComputedStyle(document.documentElement);
  }

  colour(name) {
    return this.style.getPropertyValue(`--${name}`);
  }

  left(x) {
    return (x - this.view[0]) * this.scale * this.layer.aspect;
  }

  top(y) {
    return (this.view[3] - y) * this.scale;
  }

  position({ x, y }) {
    return [this.left(x / this.layer.unit), this.top(y / this.layer.unit)];
  }

  shows({ box }) {
    const { view } = this;
    return box[0] <= view[2] && box[2] >= view[0] && box[1] <= view[3] && box[3] >= view[1];
  }

  isLarge(shape) {
    return shape !== null && shape.side * this.scale >= VISIBLE_PIXELS;
  }

  /** Returns the path of a shape's areas and points, to be filled, or else that of its lines. */
  path({ rings }, filled) {
    const path = new Path2D();
    for (const { isArea, xy } of rings) {
      if (filled !== (isArea || xy.length === 2)) continue;
      const [left, top] = [this.left(xy[0]), this.top(xy[1])];
      path.moveTo(left + (xy.length === 2 ? 3 : 0), top);
      if (xy.length === 2) path.arc(left, top, 3, 0, 2 * Math.PI);
      for (let i = 2; i < xy.length; i += 2) path.lineTo(this.left(xy[i]), this.top(xy[i + 1]));
    }
    return path;
  }

  shapes(shapes, { line, fill = line, opacity = 1, width = 1, dash = [] }) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: this.colour(line), fillStyle: this.colour(fill) });
    pen.setLineDash(dash);
    for (const shape of shapes) {
      if (!shape || !this.shows(shape)) continue;
      const areas = this.path(shape, true);
      pen.globalAlpha = opacity;
      pen.fill(areas, "evenodd");
      pen.globalAlpha = 1;
      pen.lineWidth = width;
      pen.stroke(areas);
      pen.lineWidth = width + 0.6;
      if (shape.rings.some((ring) => !ring.isArea)) pen.stroke(this.path(shape, false));
    }
  }

  land() {
    const { layer } = this;
    // From afar, the few features that the page has of a large layer would look like findings.
    const isNear = !layer.footprint.length || layer.spacing * this.scale > VISIBLE_PIXELS;
    this.shapes([shapeOf(layer.footprint)], {
      line: isNear ? "land" : "land-line",
      fill: "land",
      opacity: isNear ? 0.3 : 0.8,
    });
    if (isNear)
      this.shapes(Object.values(layer.features).map(shapeOf), {
        line: "land-line",
        fill: "land",
        opacity: 0.85,
        width: 0.7,
      });
  }

  /** Paints findings of one group. Dots that would cover each other are painted once. */
  findings(group, findings, radius, opacity) {
    const tone = toneOf(group);
    const shapes = new Set();
    const dots = new Map();
    for (const finding of findings) {
      // The frame is wider than the shape, unless it is of a spot. Asking it first spares decoding the shape.
      const shape =
        finding.closeup?.isSpot || finding.closeup?.side * this.scale >= VISIBLE_PIXELS
          ? defectShape(finding)
          : null;
      if (this.isLarge(shape)) shapes.add(shape);
      // A move is a line, and the dot tells which end is the new one.
      if (this.isLarge(shape) && !finding.closeup.isSpot && tone !== "moved") continue;
      const [left, top] = this.position(finding);
      if (left < -9 || top < -9 || left > this.width + 9 || top > this.height + 9) continue;
      dots.set(Math.floor(left / radius) * 10_000 + Math.floor(top / radius), [left, top]);
    }
    this.shapes(shapes, { line: tone, opacity, width: 1.2, dash: group.isDrift ? [5, 4] : [] });
    const { pen } = this;
    Object.assign(pen, {
      fillStyle: this.colour(tone),
      strokeStyle: this.colour("surface"),
      lineWidth: radius / 4,
    });
    pen.setLineDash([]);
    for (const [left, top] of dots.values()) {
      // In a crowd, squares look the same and are much quicker.
      if (dots.size > 5000) {
        pen.fillRect(Math.round(left) - 2, Math.round(top) - 2, 4, 4);
        continue;
      }
      pen.beginPath();
      pen.arc(left, top, radius, 0, 2 * Math.PI);
      pen.fill();
      pen.stroke();
    }
  }

  /** Highlights a finding and the features that it names. Returns a label for each of those in view. */
  chosen(finding) {
    const tone = toneOf(finding.group);
    const defect = defectShape(finding);
    const named = [finding, ...finding.others].map((one) => [one, featureShape(this.layer, one.fid)]);
    this.shapes(
      named.map(([, shape]) => shape).filter((shape) => shape !== defect),
      { line: "involved", opacity: 0.16, width: 1.6 },
    );
    const isSpot = !this.isLarge(defect) || finding.closeup.isSpot || tone === "moved";
    this.shapes([defect], { line: tone, opacity: isSpot ? 0.2 : 0.5, width: 2.2 });
    if (isSpot) {
      // A ring, so that the defect shows through it.
      Object.assign(this.pen, { strokeStyle: this.colour("ink"), lineWidth: 2 });
      this.pen.beginPath();
      this.pen.arc(...this.position(finding), 13, 0, 2 * Math.PI);
      this.pen.stroke();
    }
    const avoided = isSpot ? this.position(finding) : null;
    return named
      .filter(([, shape]) => shape && this.shows(shape))
      .slice(0, MOST_LABELS)
      .map(([one, shape]) => ({
        text: one.id ?? `fid ${one.fid}`,
        at: this.labelPosition(shape, shape === defect ? null : defect, avoided),
      }))
      .filter((label) => label.at);
  }

  covers(path, left, top) {
    return this.pen.isPointInPath(path, left * this.density, top * this.density, "evenodd");
  }

  touches(path, left, top) {
    return this.pen.isPointInStroke(path, left * this.density, top * this.density);
  }

  /** Finds the roomiest point in what the map shows of a feature, clear of the defect's shape and of a spot. */
  labelPosition(shape, defect, spot) {
    const [west, east] = [
      Math.max(40, this.left(shape.box[0])),
      Math.min(this.width - 40, this.left(shape.box[2])),
    ];
    const [north, south] = [
      Math.max(14, this.top(shape.box[3])),
      Math.min(this.height - 14, this.top(shape.box[1])),
    ];
    const [areas, lines, taken] = [
      this.path(shape, true),
      this.path(shape, false),
      defect && this.path(defect, true),
    ];
    this.pen.lineWidth = Math.max(east - west, south - north) / LABEL_GRID;
    const [free, blocked] = [[], []];
    for (let column = -1; column <= LABEL_GRID; column++) {
      for (let row = -1; row <= LABEL_GRID; row++) {
        const left = west + ((east - west) * (column + 0.5)) / LABEL_GRID;
        const top = north + ((south - north) * (row + 0.5)) / LABEL_GRID;
        const isInside = Math.min(column, row) >= 0 && Math.max(column, row) < LABEL_GRID;
        const isOn = isInside && (this.covers(areas, left, top) || this.touches(lines, left, top));
        const isOnDefect =
          (taken && this.covers(taken, left, top)) ||
          (spot && Math.hypot(left - spot[0], top - spot[1]) < 55);
        (isOn && !isOnDefect ? free : blocked).push([left, top]);
      }
    }
    if (!free.length) return shape.side ? null : [this.left(shape.box[0]), this.top(shape.box[1]) - 28];
    // A label is wider than it is tall.
    const rooms = free.map(([left, top]) =>
      Math.min(...blocked.map(([x, y]) => (x - left) ** 2 + 4 * (y - top) ** 2)),
    );
    return free[rooms.indexOf(Math.max(...rooms))];
  }

  /** Returns the finding under a pixel: the nearest position, or else the smallest shape that covers it. */
  findingAt(findings, { x: left, y: top }) {
    let [best, least] = [null, Infinity];
    this.pen.lineWidth = 8;
    for (const finding of findings) {
      const [x, y] = this.position(finding);
      const shape = defectShape(finding);
      let rank = Math.hypot(x - left, y - top);
      if (rank > VISIBLE_PIXELS) {
        if (!this.isLarge(shape) || !this.shows(shape)) continue;
        if (
          !this.touches(this.path(shape, false), left, top) &&
          !this.covers(this.path(shape, true), left, top)
        )
          continue;
        rank = shape.side * this.scale;
      }
      if (rank < least) [best, least] = [finding, rank];
    }
    return best;
  }
}
