"use strict";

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

// Buttons answer Enter and Space too. They are made here, since without a script they would be dead.
for (const heading of document.querySelectorAll("table.sortable thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}
