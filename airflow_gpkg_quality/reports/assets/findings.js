"use strict";
// Lists each rule's findings. Text from the file only ever goes into the page through textContent.

function element(tag, className, text = "") {
  const node = document.createElement(tag);
  node.className = className;
  node.textContent = text;
  return node;
}

(function () {
  const FIRST = 4;
  const MORE = 50;
  const data = JSON.parse(document.getElementById("data").textContent);
  for (const group of data.groups) {
    group.marks = group.marks.map(([fid, id, message, at, waiver, sketch]) => ({ fid, id, message, at, waiver, sketch }));
  }
  const map = data.layers.length ? createMap(data, describe, choose) : null;
  const rows = new Map();

  function name(mark) {
    return [mark.id !== null && `id ${mark.id}`, mark.fid !== null && `fid ${mark.fid}`].filter(Boolean).join(" · ");
  }

  function describe(group, mark) {
    const popup = element("div", "popup");
    popup.append(element("b", "", name(mark)), element("p", "", mark.message));
    if (mark.waiver !== null) popup.append(element("p", "", `Waived: ${mark.waiver}`));
    popup.append(element("small", "", group.title), element("small", "", mark.at.join(", ")));
    return popup;
  }

  function choose(group, mark) {
    document.querySelector(".finding[aria-current]")?.removeAttribute("aria-current");
    rows.get(mark)?.setAttribute("aria-current", "true");
    map.goTo(group, mark);
  }

  function item(group, mark) {
    const placed = mark.at && group.layer !== null;
    const row = element(placed ? "button" : "div", "finding");
    if (name(mark)) row.append(element("span", "name", name(mark)));
    const isHeading = placed && group.total === 1 && !name(mark) && group.isDrift;
    const why = isHeading ? "Show the place" : mark.message;
    row.append(element("span", "why", why + (mark.waiver === null ? "" : ` (waived: ${mark.waiver})`)));
    if (placed) row.addEventListener("click", () => choose(group, mark));
    rows.set(mark, row);
    const entry = element("li", "");
    entry.append(row);
    return entry;
  }

  for (const group of data.groups) {
    const list = document.querySelector(`#rule-${group.number} .findings`);
    if (!list) continue;
    const more = element("button", "more");
    const extend = (count) => {
      const from = list.children.length;
      list.append(...group.marks.slice(from, from + count).map((mark) => item(group, mark)));
      const [listed, total] = [list.children.length, group.total].map((one) => one.toLocaleString("en"));
      more.disabled = list.children.length === group.marks.length;
      more.hidden = list.children.length >= group.total;
      const rest = more.disabled ? "the rest are in findings.gpkg" : "show more";
      more.textContent = list.children.length ? `${listed} of ${total} · ${rest}` : "List the findings";
    };
    more.addEventListener("click", () => extend(MORE));
    list.replaceChildren();
    list.after(more);
    extend(!group.isFault ? 0 : group.marks.length === FIRST + 1 ? FIRST + 1 : FIRST);
  }
})();
