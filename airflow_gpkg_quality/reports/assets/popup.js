"use strict";
// The panel that describes the chosen finding. It lies under the map, so that it can never hide the defect.

function createPopup(onResized, onClosed) {
  const popup = byId("popup");
  let origin = null;

  function caveat({ closeup, fid, group }) {
    if (group.isChange) return "";
    if (!closeup) return "The page has only the position of this finding. Its shape is in findings.gpkg.";
    if (closeup.hasSurroundings || group.isDrift) return "";
    return fid === null
      ? "Not all features here are drawn."
      : "Of the features here, only those named are sure to be drawn.";
  }

  /** `row` is where the focus goes back to. */
  function open(finding, row) {
    origin?.removeAttribute("aria-current");
    origin = row;
    row?.setAttribute("aria-current", "true");
    const where = `${finding.group.title} · at ${finding.x}, ${finding.y}`;
    const parts = [
      ["b", featureName(finding)],
      ["p", explanation(finding)],
      ["small", where],
      ["small", caveat(finding)],
    ];
    byId("popup-text").replaceChildren(
      ...parts.filter(([, text]) => text).map(([tag, text]) => quotation(tag, "", text)),
    );
    popup.hidden = false;
    onResized();
    popup.parentElement.scrollIntoView({ block: "nearest" });
    popup.focus({ preventScroll: true });
  }

  function close() {
    if (popup.hidden) return;
    popup.hidden = true;
    origin?.removeAttribute("aria-current");
    onResized();
    onClosed();
  }

  function goBack() {
    close();
    const target = origin?.isConnected ? origin : byId("map");
    target.focus();
    target.scrollIntoView({ block: "nearest" });
  }

  byId("back").addEventListener("click", goBack);
  document.addEventListener("keydown", (event) => event.key === "Escape" && !popup.hidden && goBack());
  return { open, close };
}
