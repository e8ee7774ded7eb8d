"use strict";
// The search box and the filters.

const TYPING_PAUSE_MS = 120;

/** Lowers the case and drops thousands separators, so that 12345 finds "12,345 m²". */
const searchable = (text) => text.toLowerCase().replace(/(\d),(?=\d{3})/g, "$1");

function searchTextOf(finding) {
  finding.searchText ??= searchable(
    [featureName(finding), explanation(finding), ...finding.others.map(featureName)].join("\n"),
  );
  return finding.searchText;
}

/** Finds the text. If it has a digit, whole matches win, so that "fid 12" does not also list fid 120. */
function search(findings, text) {
  const query = searchable(text.trim());
  if (!query) return { found: findings, isPartial: false };
  const containing = findings.filter((one) => searchTextOf(one).includes(query));
  if (!/\d/.test(query)) return { found: containing, isPartial: false };
  const escaped = query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const whole = new RegExp(`(?<![\\p{L}\\d]|\\d\\.)${escaped}(?![\\p{L}\\d]|\\.0*[1-9])`, "u");
  const exact = containing.filter((one) => whole.test(one.searchText));
  return exact.length
    ? { found: exact, isPartial: false }
    : { found: containing, isPartial: containing.length > 0 };
}

/** Sets up the controls. `onChange` gets the findings that match, and whether any control is set. */
function createSearch({ groups, findings }, onChange) {
  const [query, onlyNew] = [byId("query"), byId("only-new")];
  const menus = { rule: byId("by-rule"), layer: byId("by-layer"), standing: byId("by-status") };
  let matching = findings;
  let typing = null;

  function fillMenu(menu, field) {
    const counts = new Map();
    for (const group of groups) counts.set(group[field], (counts.get(group[field]) ?? 0) + group.total);
    counts.delete(null);
    for (const [value, count] of counts) {
      menu.add(
        new Option(`${field === "standing" ? statusWord(value) : value} (${formatCount(count)})`, value),
      );
    }
  }

  function summary(isFiltered, isPartial) {
    const fresh = onlyNew.disabled ? "" : `, ${formatCount(findings.filter((one) => one.isNew).length)} new`;
    if (!isFiltered) return `${plural(findings.length, "finding")}${fresh}.`;
    if (!matching.length) return `None of the ${plural(findings.length, "finding")} in this page matches.`;
    const counts = `${formatCount(matching.length)} of ${plural(findings.length, "finding")}`;
    return isPartial ? `No exact match. ${counts} have this as part of something longer.` : `${counts}.`;
  }

  function apply() {
    clearTimeout(typing);
    const chosen = Object.entries(menus).filter(([, menu]) => menu.value);
    const wanted = new Set(
      groups.filter((group) => chosen.every(([field, menu]) => group[field] === menu.value)),
    );
    const { found, isPartial } = search(findings, query.value);
    const isFiltered = chosen.length > 0 || onlyNew.checked || query.value.trim() !== "";
    matching = found.filter((one) => wanted.has(one.group) && (one.isNew || !onlyNew.checked));
    byId("matches").textContent = summary(isFiltered, isPartial);
    byId("clear").hidden = !isFiltered;
    byId("csv").hidden = !matching.length;
    byId("unchecked")?.toggleAttribute("hidden", !isFiltered);
    byId("new-note")?.toggleAttribute("hidden", !onlyNew.checked);
    onChange(matching, isFiltered);
  }

  function clear() {
    for (const control of [query, ...Object.values(menus)]) control.value = "";
    onlyNew.checked = false;
    apply();
    query.focus();
  }

  for (const [field, menu] of Object.entries(menus)) fillMenu(menu, field);
  for (const control of [onlyNew, ...Object.values(menus)]) control.addEventListener("change", apply);
  query.addEventListener("input", () => {
    clearTimeout(typing);
    if (findings.length > 10_000) typing = setTimeout(apply, TYPING_PAUSE_MS);
    else apply();
  });
  byId("clear").addEventListener("click", clear);
  byId("csv").addEventListener("click", () => downloadCsv(matching, "findings"));
  // The browser's own find sees only the rows that are listed. A second Ctrl+F reaches it.
  document.addEventListener("keydown", (event) => {
    if (event.key !== "f" || !(event.ctrlKey || event.metaKey) || event.target === query) return;
    if (document.querySelectorAll(".finding").length >= findings.length) return;
    event.preventDefault();
    query.focus();
    query.select();
  });
  document.querySelector("#search .controls").hidden = false;
  apply();
}
