"use strict";
// A link from the nightly page names the run that it means. A later run may have replaced that report.

function requireLinkedRun() {
  const own = document.querySelector("meta[name=gpkg-run]").content;
  const isReplaced = location.hash.startsWith("#run-") && location.hash !== `#${own}`;
  document.body.classList.toggle("replaced", isReplaced);
  document.getElementById("replaced").hidden = !isReplaced;
}

requireLinkedRun();
addEventListener("hashchange", requireLinkedRun);
