"use strict";
// Unpacks the page's data, and holds the small helpers that the other scripts share.
// Text from the checked file only ever goes into the page through textContent.

const STATUS_WORDS = { passed: "within its limit" };

const byId = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const statusWord = (standing) => STATUS_WORDS[standing] ?? standing;

function element(tag, className, text = "") {
  const node = document.createElement(tag);
  node.className = className;
  node.textContent = text;
  return node;
}

/** Makes an element for text from the file. Runs of spaces are shaded, as they may be all that is wrong. */
function quotation(tag, className, text) {
  const node = element(tag, className);
  node.append(...text.split(/( {2,})/).map((part, at) => (at % 2 ? element("mark", "spaces", part) : part)));
  return node;
}

/** Undoes `packing.pack` on the text of an element. An empty element gives an empty list. */
async function unpack(name) {
  const text = byId(`${name}-data`).textContent;
  if (!text) return [];
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (one) => one.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

/** Returns the findings, worst first, the changed features in the same form, their groups and the map's layers. */
async function readData() {
  const [run, columns, changeGroups, layers] = await Promise.all(
    ["run", "findings", "changes", "map"].map(unpack),
  );
  const groups = run.groups.map((group, number) => ({ ...group, columns: columns[number] }));
  for (const group of changeGroups) group.isChange = true;
  [...groups, ...changeGroups].forEach((group, number) => {
    group.mapLayer = layers.find((layer) => number in layer.closeups) ?? null;
    group.listed = findingsOf(group, group.columns, group.mapLayer?.closeups[number] ?? []);
    for (const row of group.newRows ?? []) group.listed[row].isNew = true;
  });
  const [findings, changes] = [groups, changeGroups].map((some) => some.flatMap((group) => group.listed));
  return { groups, findings, changeGroups, changes, layers };
}

function findingsOf(group, columns, closeups) {
  const unit = group.mapLayer?.unit;
  return columns.message.map((message, row) => {
    const closeup = closeups[row] ? closeupOf(closeups[row]) : null;
    const otherIds = columns.otherIds?.[row];
    return {
      group,
      message,
      fid: columns.fid?.[row] ?? null,
      id: columns.id?.[row] ?? null,
      waiver: columns.waiver?.[row] ?? null,
      x: columns.x?.[row] ?? (closeup && Number((closeup.x * unit).toPrecision(12))),
      y: columns.y?.[row] ?? (closeup && Number((closeup.y * unit).toPrecision(12))),
      others: (columns.otherFids?.[row] ?? otherIds ?? []).map((_, at) => ({
        fid: columns.otherFids?.[row]?.[at] ?? null,
        id: otherIds?.[at] ?? null,
      })),
      closeup,
      isNew: false,
      searchText: null,
    };
  });
}

function closeupOf([x, y, side, place, isSpot, hasSurroundings]) {
  return { x, y, side, place, isSpot, hasSurroundings };
}

const isOnMap = (finding) => finding.group.mapLayer !== null && finding.x !== null && finding.y !== null;

function featureName({ fid, id }) {
  return id === null
    ? fid === null
      ? ""
      : `fid ${fid}`
    : fid === null
      ? `id ${id}`
      : `id ${id} · fid ${fid}`;
}

const otherName = ({ fid, id }) => (id === null ? `fid ${fid}` : `id ${id} (fid ${fid})`);

/** Says what is wrong, and names the other features involved that the message does not, up to `most`. */
function explanation({ message, others, waiver }, most = Infinity) {
  const named = others.length ? (message.match(/\bfid -?\d+/g) ?? []) : [];
  const unnamed = others.filter(({ fid }) => fid !== null && !named.includes(`fid ${fid}`));
  const more = unnamed.length > most ? ` and ${formatCount(unnamed.length - most)} more` : "";
  const also = unnamed.length ? `; with ${unnamed.slice(0, most).map(otherName).join(", ")}${more}` : "";
  return message + also + (waiver === null ? "" : ` (waived: ${waiver})`);
}
