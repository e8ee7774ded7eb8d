"use strict";
// Findings as a CSV file. The columns are named as in findings.gpkg.

const CSV_COLUMNS = {
  rule: ({ group }) => group.rule,
  layer: ({ group }) => group.layer,
  column_name: ({ group }) => group.column,
  status: ({ group }) => statusWord(group.standing),
  feature_fid: ({ fid }) => fid,
  business_id: ({ id }) => id,
  message: ({ message }) => message,
  waiver: ({ waiver }) => waiver,
  x: ({ x }) => x,
  y: ({ y }) => y,
  other_fids: ({ others }) => others.flatMap(({ fid }) => fid ?? []).join(", "),
  other_ids: ({ others }) => others.flatMap(({ id }) => id ?? []).join(", "),
  new: ({ group, isNew }) => (group.isChange || byId("only-new").disabled ? null : isNew ? "yes" : "no"),
};

/** Quotes text, and puts an apostrophe before what a spreadsheet would run as a formula. */
function csvCell(value) {
  if (typeof value !== "string" || value === "") return value ?? "";
  // Where the list separator is a semicolon, a spreadsheet starts a cell after each one, in spite of the quotes.
  const inert = /^-\d+(\.\d+)?$/.test(value) ? value : value.replace(/(^|;)(?=[\s"]*[=+\-@])/g, "$1'");
  return `"${inert.replaceAll('"', '""')}"`;
}

function downloadCsv(findings, name) {
  const cells = Object.values(CSV_COLUMNS);
  const lines = findings.map((finding) => cells.map((cell) => csvCell(cell(finding))).join(","));
  // Without the byte order mark, Excel does not read the file as UTF-8.
  const text = `\ufeff${[Object.keys(CSV_COLUMNS).join(","), ...lines].join("\r\n")}\r\n`;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = `${name.replace(/[^\p{L}\d._-]+/gu, "-").slice(0, 100)}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
