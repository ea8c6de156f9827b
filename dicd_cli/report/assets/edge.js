// An edge opens to its figures, and to a plot of its effect in each environment.

// Standard errors to each side, for 95% coverage.
const INTERVAL = 1.96;
// With more environments a plot ranks them, and the page shows none until an edge is opened.
const MOST_IN_ORDER = 30;
const PLOTS_ON_THE_PAGE = 2;
// Of the range of values, to each side, so that no interval touches the frame.
const PADDING = 0.06;

function withMinus(text) {
  return text.replaceAll("-", "−");
}

/** To the second significant digit of the half width, since later digits are noise. */
function intervalText(middle, half) {
  const decimals = half ? Math.max(1 - Math.floor(Math.log10(half)), 0) : Infinity;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const isPlain = decimals <= 6 && Math.abs(middle) < 1e9;
  const text = (x) => (isPlain ? x.toLocaleString("en", digits) : x.toPrecision(3)).replace(/^-([0.]*)$/, "$1");
  return [text(middle), `${text(middle - half)} to ${text(middle + half)}`].map(withMinus);
}

/** Two to four round numbers. */
function ticksBetween(start, end) {
  const power = 10 ** Math.floor(Math.log10((end - start) / 4));
  const step = power * [1, 2, 5, 10].find((factor) => (end - start) / (factor * power) < 4);
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.floor(end / step) - first + 1 }, (_, n) => (first + n) * step);
}

function endsOf(edge) {
  const lag = edge.lag ? `, ${counted(edge.lag, "step")} later` : "";
  const [source, target] = [edge.source, edge.target].map((node) => named(figures.nodes[node]));
  return [source, ` ${"–→↔"[edge.heads]} `, target, lag];
}

function forestPlot(edge) {
  const { estimates, odd } = edge.effects;
  const rows = estimates.map((pair, place) => ({
    name: figures.environments[place],
    isOdd: odd.includes(place),
    middle: pair?.[0],
    half: pair && INTERVAL * pair[1],
  }));
  if (rows.length > MOST_IN_ORDER) {
    rows.sort((a, b) => b.isOdd - a.isOdd || compareKeys(a.middle ?? null, b.middle ?? null, 1));
  }
  let [low, high] = [Math.min(0, edge.weight), Math.max(0, edge.weight)];
  for (const { middle, half } of rows.filter((row) => row.half !== null)) {
    [low, high] = [Math.min(low, middle - half), Math.max(high, middle + half)];
  }
  const margin = PADDING * (high - low) || 1;
  const at = (value) => `${(100 * (value - low + margin) / (high - low + 2 * margin)).toFixed(2)}%`;
  const upright = (value, kind) => svg("line", { class: kind, x1: at(value), x2: at(value), y2: "100%" });

  function line({ name, isOdd, middle, half }) {
    const isKnown = half !== null;
    const [estimate, interval] = isKnown ? intervalText(middle, half) : ["not estimated"];
    const bar = isKnown ? [
      svg("line", { x1: at(middle - half), x2: at(middle + half), y1: "50%", y2: "50%" }),
      svg("circle", { cx: at(middle), cy: "50%", r: 3.2 }),
    ] : [];
    const shared = edge.weight !== null && upright(edge.weight, "shared");
    return html("tr", { class: isOdd ? "odd" : null },
      html("th", { scope: "row" }, named(name), isOdd && html("em", {}, " differs")),
      html("td", { class: "bar" }, svg("svg", { "aria-hidden": true }, upright(0, "zero"), shared, bar)),
      html("td", { class: "number" }, estimate, interval && html("small", {}, ` (${interval})`)));
  }

  const ticks = ticksBetween(low - margin, high + margin).map((tick) => {
    const size = Math.abs(tick);
    const text = size && (size < 1e-4 || size >= 1e6) ? tick.toExponential(1) : `${Number(tick.toPrecision(6))}`;
    return svg("text", { x: at(tick), y: "70%" }, withMinus(text));
  });
  const axis = html("td", { class: "bar" }, svg("svg", { "aria-hidden": true }, ticks));
  const heading = `${figures.isLatent ? "Loading" : "Effect"} (95% interval)`;
  return html("table", { class: "forest" },
    html("thead", {}, html("tr", {}, html("th", {}, "Environment"), axis, html("th", { class: "number" }, heading))),
    html("tbody", {}, rows.map(line)));
}

function plotKey() {
  return html("p", { class: "aside" }, "Each dot is one environment's own estimate. The solid line is zero, and the dashed one is the edge's figure in the graph.");
}

function byEnvironment(edge) {
  if (edge.effects === undefined) return [];
  const heading = html("h3", {}, "In each environment");
  if (edge.effects === null) return [heading, html("p", {}, "The run is too large for the page to hold this edge's figures.")];
  const { p, verdict, estimates } = edge.effects;
  const test = p ? ` A test that it is the same in all gives p ${p.startsWith("<") ? p : `= ${p}`}.` : "";
  const plot = estimates.some(Boolean) ? [forestPlot(edge), plotKey()] : [html("p", {}, "It has no single figure to plot.")];
  return [heading, html("p", {}, html("b", {}, verdict), test), ...plot];
}

const edgeRows = new Map(Array.from(document.querySelectorAll("#edge-table [data-edge]"), (row) => [Number(row.dataset.edge), row]));
const dialog = html("dialog", {
  "aria-labelledby": "opened",
  click: (event) => event.target === dialog && dialog.close(), // on the backdrop
});
document.body.append(dialog);

function openEdge(number) {
  const edge = figures.edges[number];
  const cells = Array.from(edgeRows.get(number).querySelectorAll("td:not(.name, .open, :empty)"));
  const facts = cells.map((cell) => html("div", {},
    html("dt", {}, cell.dataset.label),
    html("dd", { class: cell.className }, Array.from(cell.cloneNode(true).childNodes))));
  const terms = document.querySelector("#edge-table .terms")?.cloneNode(true);
  dialog.replaceChildren(html("div", {},
    html("header", {}, html("h2", { id: "opened" }, endsOf(edge)), button("Close", () => dialog.close())),
    html("dl", { class: "facts" }, facts),
    byEnvironment(edge),
    terms && html("details", {}, html("summary", {}, "What the figures mean"), terms)));
  dialog.showModal();
  dialog.scrollTop = 0;
}

for (const table of document.querySelectorAll("table.pairs")) {
  table.tHead.rows[0].append(html("td", { class: "open" }));
  for (const row of table.tBodies[0].rows) {
    const label = `Open ${row.cells[0].textContent} to ${row.cells[1].textContent}`;
    row.append(html("td", { class: "open" }, html("button", { type: "button", "aria-label": label }, "Open")));
  }
  table.tBodies[0].addEventListener("click", (event) => {
    const row = event.target.closest("tr");
    if (!event.target.closest("button") && !getSelection().isCollapsed) return;
    row.querySelector("button").focus({ preventScroll: true }); // to which the dialog returns
    openEdge(Number(row.dataset.edge));
  });
}

if (figures?.environments.length <= MOST_IN_ORDER) {
  const differing = Array.from(document.querySelectorAll("#differing [data-edge]"), (row) => figures.edges[row.dataset.edge]);
  const plots = differing.filter((edge) => edge.effects?.estimates.some(Boolean)).slice(0, PLOTS_ON_THE_PAGE)
    .map((edge) => html("figure", {}, html("h3", {}, endsOf(edge)), forestPlot(edge)));
  if (plots.length) document.getElementById("effects").append(...plots, plotKey());
}
