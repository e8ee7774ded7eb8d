"use strict";
// Joins the lists, the search, the map and its popup.

async function startReport() {
  const data = await readData();
  const map = data.layers.length ? createMap(data, { onChoose: choose, onLeave: () => popup.close() }) : null;
  const popup = map && createPopup(map.resize, map.unchoose);
  const lists = createLists([...data.groups, ...data.changeGroups], choose);

  function choose(finding, row = finding.group.list.rowOf(finding)) {
    map.showLayer(finding.group.mapLayer);
    popup.open(finding, row);
    map.goTo(finding);
  }

  function showFindings(findings, isFiltered) {
    popup?.close();
    const shown = isFiltered ? findings : [...findings, ...data.changes];
    lists.show(shown, isFiltered);
    map?.showFindings(shown);
  }

  /** A browser lays out the paper only after its last script has run, so a class gives the map that look early. */
  function setPrinting(isPrinting) {
    const { classList } = document.documentElement;
    if (classList.contains("printing") === isPrinting) return;
    classList.toggle("printing", isPrinting);
    lists.setPrinting(isPrinting);
    map?.reframe();
  }

  if (data.groups.length) createSearch(data, showFindings);
  else showFindings([], false);
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  matchMedia("print").addEventListener("change", (event) => setPrinting(event.matches));
  // A link in the heading leads to a card that a filter may have hidden.
  for (const link of document.querySelectorAll(".verdict a")) {
    link.addEventListener("click", () => byId("clear")?.hidden === false && byId("clear").click());
  }
  // Airflow's plugin gives the link a second address, which works from inside its sandboxed frame.
  const file = byId("findings-file");
  if (file?.dataset.inFrame && window !== top) file.href = file.dataset.inFrame;
  document.body.dataset.ready = "";
}

startReport();
