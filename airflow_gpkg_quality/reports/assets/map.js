"use strict";
// The map works in each layer's own coordinates, so it needs no projection and no tiles.
// Leaflet moves the view, and `Painting` draws it.

// In a layer's units, which are about a millimetre.
const SMALLEST_FRAME = 100;

/** `onChoose` gets a finding that was clicked. `onLeave` is called when the view leaves the chosen one. */
function createMap({ layers, groups }, { onChoose, onLeave }) {
  const map = L.map("map", {
    crs: L.CRS.Simple,
    attributionControl: false,
    zoomAnimation: false,
    minZoom: -60,
    maxZoom: 4,
    zoomSnap: 0,
    wheelPxPerZoomLevel: 45,
  }).setView([0, 0], 0);
  const scaleBar = L.control.scale({ imperial: false });
  const [canvas, labels] = [element("canvas", "painting"), element("div", "labels")];
  byId("map").prepend(canvas, labels);
  let layer = null;
  let matching = [];
  let onLayer = new Map();
  let chosen = null;
  let painting = null;
  let isPaintDue = false;

  function view() {
    const [first, last] = [[0, 0], map.getSize()].map((corner) => map.containerPointToLatLng(corner));
    return [first.lng / layer.aspect, last.lat, last.lng / layer.aspect, first.lat];
  }

  function paint() {
    isPaintDue = false;
    painting = new Painting(canvas, map.getSize(), layer, view());
    painting.land();
    const count = [...onLayer.values()].reduce((sum, findings) => sum + findings.length, 0);
    const isNear = layer.spacing * painting.scale > 4 * VISIBLE_PIXELS;
    const radius = isNear || count <= 200 ? 5 : count <= 2000 ? 3.5 : 2.5;
    // The dot of another finding of the same feature would cover the defect.
    const covered = chosen && defectShape(chosen) ? chosen : {};
    const isElsewhere = (one) => one !== chosen && (one.x !== covered.x || one.y !== covered.y);
    // The worst come last, so that they are on top.
    for (const [group, findings] of [...onLayer].reverse()) {
      const isMinor = group.isChange || group.isLoss;
      painting.findings(group, findings.filter(isElsewhere), isMinor ? 2.5 : radius, chosen ? 0.04 : 0.25);
    }
    labels.replaceChildren(...(chosen ? painting.chosen(chosen) : []).map(label));
    const { lat, lng } = map.getCenter();
    const digits = Math.max(0, Math.round(-Math.log10(layer.unit)) - 2);
    byId("centre").textContent = [lng / layer.aspect, lat]
      .map((one) => (one * layer.unit).toFixed(digits))
      .join(", ");
  }

  function paintSoon() {
    if (!layer || isPaintDue) return;
    isPaintDue = true;
    requestAnimationFrame(() => isPaintDue && paint());
  }

  function label({ text, at: [left, top] }) {
    const node = element("span", "map-label", text);
    Object.assign(node.style, { left: `${left}px`, top: `${top}px` });
    return node;
  }

  function frame([west, south, east, north], leastSide) {
    const [x, y] = [((west + east) / 2) * layer.aspect, (south + north) / 2];
    const side = Math.max(leastSide, SMALLEST_FRAME);
    const [across, up] = [(east - west) * layer.aspect, north - south].map(
      (size) => Math.max(size, side) / 2,
    );
    map.fitBounds(
      [
        [y - up, x - across],
        [y + up, x + across],
      ],
      { animate: false, padding: [14, 14] },
    );
    paint();
  }

  const frameHome = () => frame(layer.home, 2 * layer.spacing || 100 * SMALLEST_FRAME);

  function goTo(finding) {
    chosen = finding;
    const around = { x: finding.x / layer.unit, y: finding.y / layer.unit, side: 3 * layer.spacing };
    const { x, y, side } = finding.closeup ?? around;
    frame([x, y, x, y], side || 100 * SMALLEST_FRAME);
  }

  /** Returns the boxes of the features and findings that lie well outside the opening view. */
  function strays() {
    const [west, south, east, north] = layer.home;
    const slack = Math.max(east - west, north - south, layer.spacing) / 2;
    const isFar = (x, y) => x < west - slack || y < south - slack || x > east + slack || y > north + slack;
    const far = [...onLayer.values()].flatMap((findings) =>
      findings.filter(({ x, y }) => isFar(x / layer.unit, y / layer.unit)),
    );
    const boxes = (layer.footprint.length ? [layer.footprint] : Object.values(layer.features)).map(
      (one) => shapeOf(one).box,
    );
    return [
      ...far.map(({ x, y }) => [x, y, x, y].map((one) => one / layer.unit)),
      ...boxes.filter((box) => isFar(box[0], box[1]) || isFar(box[2], box[3])),
    ];
  }

  function frameStrays() {
    const union = (a, b) => a.map((one, side) => (side < 2 ? Math.min : Math.max)(one, b[side]));
    onLeave();
    frame(strays().reduce(union, layer.home), 0);
  }

  function sortOutFindings() {
    onLayer = new Map();
    for (const finding of matching) {
      if (finding.group.mapLayer !== layer || !isOnMap(finding)) continue;
      if (!onLayer.has(finding.group)) onLayer.set(finding.group, []);
      onLayer.get(finding.group).push(finding);
    }
    const tones = [...new Set([...onLayer.keys()].map(toneOf))];
    const keys = tones.map((tone) =>
      element("span", `key ${tone}`, tone === "lost" ? "features lost" : statusWord(tone)),
    );
    byId("legend").replaceChildren(
      element("span", "key land", layer.footprint.length ? "area covered" : "features"),
      ...keys,
    );
    const leftOut = groups.reduce(
      (sum, group) => sum + (group.mapLayer === layer ? group.total - group.listed.length : 0),
      0,
    );
    byId("strays").hidden = !strays().length;
    byId("map-note").textContent = [
      byId("strays").hidden ? "" : "Something lies far outside the rest of the layer: see “With strays”.",
      leftOut ? `The findings are thinned: ${formatCount(leftOut)} are left out.` : "",
      layer.note,
    ].join(" ");
  }

  function showLayer(next) {
    if (layer === next) return;
    layer = next;
    chosen = null;
    // The scale bar asks the CRS for distances, and the plain one knows no unit.
    map.distance = (from, to) => L.CRS.Simple.distance(from, to) * layer.metres;
    if (layer.metres) scaleBar.addTo(map);
    else scaleBar.remove();
    byId("layer").value = layers.indexOf(layer);
    byId("crs").textContent = layer.crs === "undefined" ? "No CRS: units unknown" : layer.crs;
    sortOutFindings();
    frameHome();
  }

  /** Shows only these findings, and turns to a layer that has some of them. */
  function showFindings(findings) {
    matching = findings;
    const stays = layer && findings.some((one) => one.group.mapLayer === layer);
    const next = stays ? layer : (findings.find(isOnMap)?.group.mapLayer ?? layer ?? layers[0]);
    if (next !== layer) return showLayer(next);
    sortOutFindings();
    paintSoon();
  }

  function resize() {
    map.invalidateSize({ animate: false });
  }

  function reframe() {
    resize();
    if (chosen) goTo(chosen);
    else frameHome();
  }

  function unchoose() {
    chosen = null;
    paint();
  }

  map.on("move resize", paintSoon);
  map.on("click", (event) => {
    const finding = painting.findingAt([...onLayer.values()].flat(), event.containerPoint);
    if (finding) onChoose(finding);
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paintSoon);
  layers.forEach((one, number) => byId("layer").add(new Option(one.name, number)));
  byId("layer").addEventListener("change", (event) => {
    onLeave();
    showLayer(layers[event.target.value]);
  });
  byId("whole").addEventListener("click", () => {
    onLeave();
    frameHome();
  });
  byId("strays").addEventListener("click", frameStrays);
  return { showLayer, showFindings, goTo, unchoose, resize, reframe };
}
