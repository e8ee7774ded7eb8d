"use strict";
// The list of findings in each rule's card.

const FIRST_ROWS = 10;
// A row names this many other features, and the popup names all.
const MOST_NAMED = 12;
const FEWEST_MORE = 100;
const MOST_MORE = 5000;
// The rules share this many rows on paper, which is about 50 pages.
const PRINTED_ROWS = 2000;

class FindingList {
  /** `onChoose` gets a finding that is on the map, and its row. */
  constructor(card, onChoose) {
    Object.assign(this, { card, onChoose, groups: [], findings: [], isFiltered: false });
    this.list = card.querySelector(".findings");
    this.count = element("span", "listed");
    this.more = element("button", "link more");
    this.csv = element("button", "link", "Download CSV");
    this.footer = element("p", "list-footer");
    this.footer.append(this.count, this.more, this.csv);
    this.list.after(this.footer);
    this.more.addEventListener("click", () => this.showMore());
    this.csv.addEventListener("click", () =>
      downloadCsv(this.findings, this.isShared ? "findings" : this.groups[0].title),
    );
  }

  get isShared() {
    return this.card.id === "other-rules";
  }

  get length() {
    return this.list.children.length;
  }

  get step() {
    return Math.min(Math.max(FEWEST_MORE, 4 * this.length), MOST_MORE, this.findings.length - this.length);
  }

  show(findings, isFiltered) {
    Object.assign(this, { findings, isFiltered });
    this.card.hidden = !findings.length && (isFiltered || this.isShared);
    // A rule's only message may be its heading already.
    const repeatsHeading =
      "repeats" in this.list.dataset && !findings.some((one) => one.fid !== null || isOnMap(one));
    this.list.hidden = this.footer.hidden = repeatsHeading && findings.length <= 1;
    const isFault = findings.some(
      ({ group }) => !group.isChange && !["waived", "passed"].includes(group.standing),
    );
    this.list.replaceChildren();
    this.setLength(isFault || isFiltered ? FIRST_ROWS : 0);
  }

  setLength(length) {
    while (this.length > length) this.list.lastChild.remove();
    this.list.append(...this.findings.slice(this.length, length).map((finding) => this.row(finding)));
    const leftOut = this.groups.reduce((sum, group) => sum + group.total - group.listed.length, 0);
    const { isChange } = this.groups[0];
    const noun = isChange ? "example" : this.isFiltered ? "matching finding" : "finding";
    const listed = this.step && this.length ? `${formatCount(this.length)} of ` : "";
    const rest = leftOut && !isChange ? `, and ${formatCount(leftOut)} that only findings.gpkg has` : "";
    this.count.textContent = listed + plural(this.findings.length, noun) + rest;
    this.count.hidden = Boolean(isChange) && !leftOut;
    this.more.hidden = !this.step;
    this.more.textContent = this.length ? `Show ${formatCount(this.step)} more` : "List them";
    this.csv.hidden = !this.findings.length;
  }

  showMore() {
    const first = this.length;
    this.setLength(first + this.step);
    // The button may be gone now, and the reader goes on from the first new row.
    this.list.children[first].firstChild.focus();
  }

  row(finding) {
    const { group } = finding;
    const row = element(isOnMap(finding) ? "button" : "div", "finding");
    const name = featureName(finding);
    const repeatsHeading = group.isDrift && isOnMap(finding) && "repeats" in this.list.dataset && !name;
    const why = quotation(
      "span",
      "why",
      repeatsHeading ? "Show the place" : explanation(finding, MOST_NAMED),
    );
    if (this.isShared) why.prepend(element("code", "", group.title), " ");
    if (group.standing !== this.groups[0].standing && finding.waiver === null)
      why.append(` (${statusWord(group.standing)})`);
    if (finding.isNew && group.newRows.length < group.listed.length)
      why.append(" ", element("span", "new", "new"));
    row.append(...(name ? [quotation("span", "name", name)] : []), why);
    if (isOnMap(finding)) row.addEventListener("click", () => this.onChoose(finding, row));
    else row.tabIndex = -1;
    const item = element("li", "");
    item.append(row);
    return item;
  }

  /** Returns the finding's row, which is added if the list has not got that far. */
  rowOf(finding) {
    const position = this.findings.indexOf(finding);
    if (position >= this.length + MOST_MORE) return null;
    if (position >= this.length) this.setLength(position + 1);
    return this.list.children[position]?.firstChild ?? null;
  }
}

function createLists(groups, onChoose) {
  const lists = new Map();
  for (const group of groups) {
    const card = byId(group.card) ?? byId("other-rules");
    if (!lists.has(card)) lists.set(card, new FindingList(card, onChoose));
    group.list = lists.get(card);
    group.list.groups.push(group);
  }
  let lengthsOnScreen = null;

  function show(findings, isFiltered) {
    const shares = new Map([...lists.values()].map((list) => [list, []]));
    for (const finding of findings) shares.get(finding.group.list).push(finding);
    for (const [list, share] of shares) list.show(share, isFiltered);
    for (const card of document.querySelectorAll(".level .card"))
      if (!lists.has(card)) card.hidden = isFiltered;
    for (const level of document.querySelectorAll(".level"))
      level.hidden = isFiltered && !level.querySelector(".card:not([hidden])");
    if (isFiltered) document.querySelector(".old-warnings")?.setAttribute("open", "");
    document.querySelector(".rules").classList.toggle("filtered", isFiltered);
  }

  function setPrinting(isPrinting) {
    if (!isPrinting) {
      for (const [list, length] of lengthsOnScreen) list.setLength(length);
      return;
    }
    lengthsOnScreen = [...lists.values()].map((list) => [list, list.length]);
    const shortestFirst = [...lists.values()]
      .filter((list) => !list.groups[0].isChange)
      .sort((a, b) => a.findings.length - b.findings.length);
    let room = PRINTED_ROWS;
    shortestFirst.forEach((list, done) => {
      list.setLength(Math.max(list.length, Math.floor(room / (shortestFirst.length - done))));
      room = Math.max(0, room - list.length);
    });
  }

  return { show, setPrinting };
}
