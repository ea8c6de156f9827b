// Tables can be sorted. Long ones, and long lists of shifts, can be filtered and start short.

const FIRST_ROWS = 25;
const FEWEST_TO_FILTER = 10;

const collator = new Intl.Collator("en", { numeric: true });

/** A cell's number or text, or null if it is empty. */
function sortKey(cell) {
  return "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent || null;
}

/** Empty cells come last, whichever way the rest is sorted. */
function compareKeys(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  const keyed = Array.from(body.rows, (row) => [sortKey(row.cells[heading.cellIndex]), row]);
  keyed.sort(([a], [b]) => compareKeys(a, b, sign));
  body.replaceChildren();
  for (const [, row] of keyed) body.append(row);
}

/** `items` holds the rows, and `frame` gets the controls. Returns what applies them again. */
function makeSearchable(frame, items, namesOf) {
  if (items.children.length < FEWEST_TO_FILTER) return () => {};
  const all = Array.from(items.children);
  const names = new Map(all.map((item) => [item, folded(namesOf(item).join("\n"))]));
  const doubtful = new Set(all.filter((item) => item.querySelector(".doubtful")));
  const label = `Filter by name: ${frame.getAttribute("aria-label")}`;
  const search = html("input", { type: "search", placeholder: "Filter by name", "aria-label": label });
  const onlyDoubtful = html("input", { type: "checkbox" });
  const status = html("span", { role: "status", class: "aside" });
  let isWhole = false;
  const more = button("", () => { isWhole = !isWhole; apply(); more.scrollIntoView({ block: "nearest" }); }, { class: "more" });

  function apply() {
    const wanted = folded(search.value);
    let count = 0;
    for (const item of items.children) {
      item.hidden = !names.get(item).includes(wanted) || (onlyDoubtful.checked && !doubtful.has(item));
      item.classList.toggle("beyond", !item.hidden && ++count > FIRST_ROWS && !isWhole);
    }
    status.textContent = count < all.length ? `${count} of ${all.length} match` : "";
    more.hidden = count <= FIRST_ROWS;
    more.textContent = isWhole ? `Show only the first ${FIRST_ROWS}` : `Show all ${count}`;
  }

  const isMixed = doubtful.size > 0 && doubtful.size < all.length;
  const choice = isMixed && html("label", {}, onlyDoubtful, " Only those of undecided direction");
  frame.before(html("div", { class: "controls", input: apply }, search, choice, status));
  frame.after(more);
  apply();
  return apply;
}

for (const table of document.querySelectorAll("table.sortable")) {
  const namesOf = (row) => Array.from(row.querySelectorAll(".name"), (cell) => cell.textContent);
  const apply = makeSearchable(table, table.tBodies[0], namesOf);
  // The heading keeps its own text, since Chromium prints a button on the first page alone.
  for (const heading of table.tHead.rows[0].cells) {
    const label = `Sort by ${heading.textContent}`;
    heading.append(button("", () => { sortBy(heading); apply(); }, { "aria-label": label }));
  }
}

for (const list of document.querySelectorAll(".groups")) {
  makeSearchable(list, list, (item) => [item.querySelector("b").textContent]);
}
