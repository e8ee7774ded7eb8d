"use strict";
// The map works in each layer's own coordinates, so it needs no projection and no tiles.

const KIND = { point: 0, line: 1, shell: 2, hole: 3 };
const SMALLEST_WINDOW = 4000; // In a layer's units, which are about a millimetre.

function createMap(data, describe, onChosen) {
  const byId = (id) => document.getElementById(id);
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const land = { color: "#8496a8", weight: 0.7, fillColor: "#dfe7ee", fillOpacity: 0.8, interactive: false };
  const footprint = { ...land, color: "#aab8c6", weight: 1, fillColor: "#e7edf2" };
  const map = L.map("map", {
    crs: L.CRS.Simple,
    renderer: L.canvas({ padding: 0.2, tolerance: 3 }),
    attributionControl: false,
    minZoom: -60,
    maxZoom: 4,
    zoomSnap: 0.25,
    wheelPxPerZoomLevel: 45,
  }).setView([0, 0], 0);
  const scale = L.control.scale({ imperial: false });
  const highlight = L.featureGroup().addTo(map);
  const drawings = new Map();
  let shown = null;

  const place = (layer, [x, y]) => L.latLng(y / layer.unit, (x / layer.unit) * layer.aspect);
  const sideOf = (box) => Math.max(box.getEast() - box.getWest(), box.getNorth() - box.getSouth());
  const boundsOf = (shape) => (shape.getBounds ? shape.getBounds() : L.latLngBounds([shape.getLatLng()]));
  const toneOf = (group, mark) => (mark.waiver !== null ? "waived" : group.isLoss ? "lost" : group.standing);

  function shapesOf(layer, sketch, style) {
    const areas = [];
    const lines = [];
    const shapes = [];
    for (const ring of sketch) {
      const points = [];
      for (let i = 1, x = 0, y = 0; i < ring.length; i += 2) {
        points.push([(y += ring[i + 1]), (x += ring[i]) * layer.aspect]);
      }
      if (points.length === 1) shapes.push(L.circleMarker(points[0], { ...style, radius: 3 }));
      else (ring[0] >= KIND.shell && points.length > 3 ? areas : lines).push(points);
    }
    if (areas.length) shapes.push(L.polygon(areas, { ...style, smoothFactor: 0.4 }));
    if (lines.length) shapes.push(L.polyline(lines, { ...style, weight: style.weight + (style.dashArray ? 0 : 0.6) }));
    return shapes;
  }

  function draw(number) {
    const layer = data.layers[number];
    const outline = layer.outline.flatMap((one) => shapesOf(layer, one, layer.is_footprint ? footprint : land));
    const neighbours = layer.neighbours.flatMap((one) => shapesOf(layer, one, { ...land, fillColor: "#e4ebf1", fillOpacity: 1 }));
    const groups = data.groups.filter((group) => group.layer === number);
    const losses = [];
    const areas = [];
    const dots = [];
    const tones = new Set();
    const placed = groups.reduce((sum, group) => sum + group.marks.filter((mark) => mark.at).length, 0);
    const radius = placed > 2000 ? 2.5 : placed > 200 ? 3.5 : 5;
    // The worst come last, so that they are on top.
    for (const group of [...groups].reverse()) {
      const colours = { waived: colour("waived"), lost: colour("lost"), [group.standing]: colour(group.standing) };
      for (const mark of group.marks.filter((one) => one.at)) {
        const tone = toneOf(group, mark);
        const color = colours[tone];
        const style = { color, weight: 1.2, fillOpacity: 0.2, dashArray: group.isDrift ? "5 4" : null };
        const shapes = shapesOf(layer, mark.sketch ?? [], style);
        (group.isDrift ? losses : areas).push(...shapes);
        if (!group.isDrift || !shapes.length) {
          const dot = { radius, color: "#fff", weight: radius / 4, fillColor: color, fillOpacity: 1 };
          shapes.push(L.circleMarker(place(layer, mark.at), dot));
          dots.push(shapes.at(-1));
        }
        for (const shape of shapes) {
          shape.options.bubblingMouseEvents = false;
          shape.on("click", () => onChosen(group, mark));
        }
        tones.add(tone);
      }
    }
    const features = layer.is_footprint ? neighbours : outline;
    const sides = features.map((shape) => sideOf(boundsOf(shape))).sort((a, b) => a - b);
    const shapes = L.featureGroup([...outline, ...losses, ...areas, ...dots]);
    const leftOut = groups.reduce((sum, group) => sum + group.total - group.marks.length, 0);
    const typical = sides[sides.length >> 1] ?? 0;
    return { layer, outline, shapes, neighbours: L.featureGroup(neighbours), tones, leftOut, typical };
  }

  function show(number) {
    if (!drawings.has(number)) drawings.set(number, draw(number));
    if (shown === drawings.get(number)) return;
    shown?.shapes.remove();
    shown?.neighbours.remove();
    shown = drawings.get(number);
    const { layer, leftOut } = shown;
    // The scale bar asks the CRS for distances, and the plain one knows no unit.
    map.distance = (from, to) => L.CRS.Simple.distance(from, to) * layer.metres;
    if (layer.metres) scale.addTo(map);
    else scale.remove();
    showWhole();
    shown.shapes.addTo(map);
    byId("layer").value = number;
    byId("crs").textContent = layer.crs === "undefined" ? "No CRS: units unknown" : layer.crs;
    const partial = `The findings are thinned evenly: ${leftOut.toLocaleString("en")} are left out.`;
    byId("map-note").textContent = `${leftOut ? partial : ""} ${layer.note}`;
    const names = { lost: "features lost", passed: "within its limit", sampled: "within its limit" };
    const keys = [...shown.tones].reverse().map((tone) => element("span", `key ${tone}`, names[tone] ?? tone));
    byId("legend").replaceChildren(element("span", "key land", layer.is_footprint ? "area covered" : "features"), ...keys);
  }

  function frame(box, side, animate) {
    const { lat, lng } = box.getCenter();
    const half = Math.max(side, SMALLEST_WINDOW) / 2;
    const around = sideOf(box) >= 2 * half ? box : [[lat - half, lng - half], [lat + half, lng + half]];
    map.fitBounds(around, { animate, padding: [18, 18] });
  }

  function showWhole() {
    highlight.clearLayers();
    map.closePopup();
    frame(shown.shapes.getBounds(), 0, false);
  }

  function goTo(group, mark) {
    show(group.layer);
    const { layer, typical } = shown;
    const at = place(layer, mark.at);
    const style = { color: "#111c26", weight: 2.2, fillColor: colour(toneOf(group, mark)), interactive: false };
    highlight.clearLayers();
    for (const shape of [...shapesOf(layer, mark.sketch ?? [], style), L.circleMarker(at, { ...style, radius: 8 })]) {
      highlight.addLayer(shape);
    }
    const box = highlight.getBounds();
    const side = sideOf(box) ? sideOf(box) * 2.2 : typical * 2 || sideOf(shown.shapes.getBounds()) / 30;
    frame(box, Math.max(side, typical / 2), false);
    highlight.bringToFront();
    L.popup({ maxWidth: 320, offset: [0, -2] }).setLatLng(at).setContent(describe(group, mark)).openOn(map);
    byId("map").scrollIntoView({ block: "nearest" });
  }

  map.on("moveend", () => {
    if (!shown) return;
    const { layer, neighbours, typical } = shown;
    const { lat, lng } = map.getCenter();
    const digits = Math.max(0, Math.round(-Math.log10(layer.unit)) - 2);
    byId("centre").textContent = [lng / layer.aspect, lat].map((one) => (one * layer.unit).toFixed(digits)).join(", ");
    // From afar, the few neighbours that the page holds would look like findings.
    const near = !typical || typical * 2 ** map.getZoom() > 12;
    if (!near) neighbours.remove();
    else if (!map.hasLayer(neighbours)) {
      neighbours.addTo(map).bringToBack();
      for (const shape of shown.outline) shape.bringToBack();
    }
  });
  data.layers.forEach((layer, number) => byId("layer").add(new Option(layer.name, number)));
  byId("layer").addEventListener("change", (event) => show(Number(event.target.value)));
  byId("whole").addEventListener("click", showWhole);
  show(0);
  return { goTo };
}
