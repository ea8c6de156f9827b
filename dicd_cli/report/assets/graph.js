// Pictures can be zoomed. The graph can be searched, and narrowed to one variable's neighbours.

const ZOOM_STEP = 1.4;
const MOST_ZOOM = 4;
// A picture starts no smaller than this share of its natural size, at which names are 10 px high.
const LEAST_READABLE = 0.69;
const MOST_MATCHES = 30;
// In pixels. A shorter move of the mouse is a click.
const LEAST_DRAG = 4;

/** What scrolls says so, since a phone shows no scroll bar. */
function hintAtOverflow(viewport) {
  const hint = html("p", { class: "aside hint" }, "It continues beyond the frame: scroll or drag.");
  viewport.after(hint);
  const observer = new ResizeObserver(() => {
    hint.hidden = viewport.scrollWidth <= viewport.clientWidth + 1 && viewport.scrollHeight <= viewport.clientHeight + 1;
  });
  observer.observe(viewport);
  observer.observe(viewport.firstElementChild);
}

function makeDraggable(viewport) {
  let travelled = 0;
  viewport.addEventListener("pointerdown", () => { travelled = 0; });
  viewport.addEventListener("pointermove", (event) => {
    if (event.pointerType !== "mouse" || event.buttons !== 1) return;
    travelled += Math.hypot(event.movementX, event.movementY);
    viewport.scrollBy(-event.movementX, -event.movementY);
  });
  viewport.addEventListener("click", (event) => travelled > LEAST_DRAG && event.stopPropagation(), true);
}

function makeZoomable(figure) {
  const viewport = figure.querySelector(".viewport");
  const picture = viewport.firstElementChild;
  const [width, height] = [picture.width, picture.height].map((length) => length.baseVal.value);
  const tallest = () => parseFloat(getComputedStyle(viewport).maxHeight) - 2;
  const fitting = () => Math.min((viewport.offsetWidth - 2) / width, tallest() / height, 1);
  // A matrix is an overview, whose names would scroll away from their cells.
  const hasBoxes = picture.querySelector("[data-node]") !== null;
  let scale = Math.max(fitting(), hasBoxes ? LEAST_READABLE : 0);

  /** The point at (x, y) of the frame stays where it is. */
  function zoomTo(wanted, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) {
    const [before, frame] = [picture, viewport].map((each) => each.getBoundingClientRect());
    scale = Math.min(Math.max(wanted, fitting()), MOST_ZOOM);
    viewport.style.setProperty("--zoomed", `${Math.floor(scale * width)}px`);
    const [across, down] = [(frame.x + x - before.x) / before.width, (frame.y + y - before.y) / before.height];
    viewport.scrollTo(across * scale * width - x, down * scale * height - y);
  }

  const actions = {
    "+": () => zoomTo(scale * ZOOM_STEP),
    "-": () => zoomTo(scale / ZOOM_STEP),
    0: () => zoomTo(0),
  };
  actions["="] = actions["+"];
  viewport.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || actions[event.key]?.());
  viewport.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return; // which a pinch on a touchpad sets too
    event.preventDefault();
    const frame = viewport.getBoundingClientRect();
    zoomTo(scale * ZOOM_STEP ** (-event.deltaY / 100), event.clientX - frame.x, event.clientY - frame.y);
  }, { passive: false });
  figure.prepend(html("div", { class: "controls" }, html("span", { class: "zoom" },
    button("−", actions["-"], { "aria-label": "Zoom out" }),
    button("+", actions["+"], { "aria-label": "Zoom in" }),
    button("Fit", actions[0], { "aria-label": "Fit the whole picture" }))));
  viewport.classList.add("zoomable");
  // A long list of columns is read from the top.
  zoomTo(scale, undefined, figures?.isLatent ? 0 : undefined);
}

/** As in the picture: a hollow head is a direction that is not known. */
function arrowOf(edge) {
  const fill = edge.doubt ? "white" : edge.colour;
  return svg("svg", { viewBox: "0 0 90 14", stroke: edge.colour, "aria-hidden": true },
    svg("path", { d: `M${edge.heads > 1 ? 12 : 0} 7H${edge.heads ? 78 : 90}`, "stroke-width": 1.2 * edge.width, "stroke-dasharray": edge.dashes.join(" ") || null }),
    edge.heads > 0 && svg("path", { d: "M77 2L89 7L77 12Z", fill }),
    edge.heads > 1 && svg("path", { d: "M13 2L1 7L13 12Z", fill }));
}

function makeExplorable(figure) {
  const viewport = figure.querySelector(".viewport");
  const drawnNodes = Array.from(viewport.querySelectorAll("[data-node]"));
  const drawnArrows = Array.from(viewport.querySelectorAll("[data-arrow]"));
  const endsOfDrawn = (part) => part.dataset.arrow.split(" ").map(Number);
  const keys = figures.nodes.map(folded);
  const edgesAt = figures.nodes.map(() => []);
  figures.edges.forEach(({ source, target }, number) => {
    for (const node of new Set([source, target])) edgesAt[node].push(number);
  });

  const words = figures.isLatent ? "Find a column or latent" : "Find a variable";
  const search = html("input", { type: "search", placeholder: words, "aria-label": words });
  const matches = html("div", { class: "matches", role: "group", "aria-label": "Matches" });
  const status = html("p", { class: "aside on-screen", role: "status" });
  const narrowed = html("div", { class: "neighbours", tabindex: -1, role: "group", hidden: "" });
  const back = button("Show the whole graph", widen, { hidden: "" });
  const help = `Choose a name to see only its neighbours${drawnArrows.length ? ", or an arrow to open it" : ""}.`;
  let found = [];
  let chosen = null;

  /** All else fades. With no nodes, nothing does. */
  function highlight(nodes, withEdges) {
    const own = new Set(nodes);
    const isAt = (part) => withEdges && endsOfDrawn(part).some((node) => own.has(node));
    const lit = new Set([...own, ...drawnArrows.filter(isAt).flatMap(endsOfDrawn)]);
    viewport.classList.toggle("fading", own.size > 0);
    for (const part of drawnArrows) part.classList.toggle("lit", isAt(part));
    for (const part of drawnNodes) {
      part.classList.toggle("lit", lit.has(Number(part.dataset.node)));
      part.classList.toggle("found", own.has(Number(part.dataset.node)));
    }
  }

  function centre(node) {
    const box = viewport.querySelector(`[data-node="${node}"]`)?.getBoundingClientRect();
    const frame = viewport.getBoundingClientRect();
    if (box) viewport.scrollBy(box.x - frame.x - (frame.width - box.width) / 2, box.y - frame.y - frame.height / 2);
  }

  function nodeButton(node) {
    return button(named(figures.nodes[node]), () => narrow(node), { class: "node" });
  }

  function find() {
    const wanted = folded(search.value);
    const rank = (node) => (figures.nodes[node] === search.value ? -3 : keys[node] === wanted ? -2 : -keys[node].startsWith(wanted));
    found = wanted ? [...keys.keys()].filter((node) => keys[node].includes(wanted)) : [];
    found.sort((a, b) => rank(a) - rank(b) || collator.compare(keys[a], keys[b]));
    matches.replaceChildren(...found.slice(0, MOST_MATCHES).map(nodeButton));
    const more = found.length > MOST_MATCHES ? `, of which these are the first ${MOST_MATCHES}` : "";
    status.textContent = !wanted ? help : found.length ? `${counted(found.length, "name")} found${more}.` : "No name holds that.";
    highlight(found, found.length === 1);
    if (found.length) centre(found[0]);
  }

  function side(kind, heading, numbers, node) {
    const items = numbers.map((number) => {
      const edge = figures.edges[number];
      const notes = [edge.label, edge.lag && `lag ${edge.lag}`].filter(Boolean).join(", ");
      const parts = [html("span", {}, notes), arrowOf(edge), edge.doubt && html("span", { class: "doubtful" }, edge.doubt)];
      const arrow = edgeRows.has(number)
        ? button(parts, () => openEdge(number), { class: "arrow", title: "Open this edge" })
        : html("span", { class: "arrow" }, parts);
      const other = nodeButton(edge.source === node ? edge.target : edge.source);
      return html("li", {}, kind === "causes" ? [other, arrow] : [arrow, other]);
    });
    const list = items.length ? html("ul", {}, items) : html("p", { class: "aside" }, "None found");
    return html("div", { class: kind }, html("h3", {}, `${heading} (${numbers.length})`), list);
  }

  function narrow(node) {
    chosen = node;
    const those = (test) => edgesAt[node].filter((number) => test(figures.edges[number]));
    const into = those((edge) => edge.heads === 1 && edge.target === node);
    const from = those((edge) => edge.heads === 1 && edge.target !== node);
    const links = those((edge) => edge.heads !== 1);
    const [above, below] = figures.isLatent ? ["Latents behind it", "What it lies behind"] : ["Causes", "Effects"];
    const isDoubtful = those((edge) => edge.doubt).length > 0;
    narrowed.setAttribute("aria-label", `The neighbours of ${figures.nodes[node]}`);
    narrowed.replaceChildren();
    build(narrowed, {}, [
      side("causes", above, into, node),
      html("p", { class: "chosen" }, named(figures.nodes[node])),
      side("effects", below, from, node),
      links.length > 0 && side("links", "Linked with no direction", links, node),
      isDoubtful && html("p", { class: "aside" }, "An ambiguous or untested arrow may belong on the other side."),
    ]);
    search.value = "";
    find();
    show(true);
    narrowed.focus({ preventScroll: true });
    if (figure.getBoundingClientRect().top < 0) figure.scrollIntoView();
  }

  function widen() {
    show(false);
    highlight([chosen], true);
    centre(chosen);
    search.focus({ preventScroll: true });
  }

  function show(isNarrowed) {
    figure.classList.toggle("narrowed", isNarrowed);
    narrowed.hidden = back.hidden = !isNarrowed;
  }

  // The picture shortens a very long name.
  for (const part of drawnNodes) part.append(svg("title", {}, figures.nodes[part.dataset.node]));
  // A line is too thin to hit, so it gets a wide twin that cannot be seen.
  for (const line of viewport.querySelectorAll("[data-arrow] path[style*='fill: none']")) {
    line.after(svg("path", { class: "reach", d: line.getAttribute("d") }));
  }
  viewport.addEventListener("click", (event) => {
    const part = event.target.closest("[data-node], [data-arrow]");
    if (!part) return highlight(found, found.length === 1);
    if ("node" in part.dataset) return narrow(Number(part.dataset.node));
    // An arrow may stand for several lags, and one from a hidden cause has no figures to open.
    const [source, target] = endsOfDrawn(part);
    const own = edgesAt[target].filter((n) => figures.edges[n].source === source && figures.edges[n].target === target);
    return own.length === 1 && edgeRows.has(own[0]) ? openEdge(own[0]) : narrow(target);
  });
  viewport.addEventListener("pointerover", (event) => {
    const part = event.target.closest("[data-node]");
    if (part) highlight([Number(part.dataset.node)], true);
  });
  viewport.addEventListener("pointerout", (event) => {
    if (event.target.closest("[data-node]")) highlight(found, found.length === 1);
  });
  search.addEventListener("input", find);
  search.addEventListener("keydown", (event) => event.key === "Enter" && found.length && narrow(found[0]));
  figure.addEventListener("keydown", (event) => event.key === "Escape" && (narrowed.hidden ? find() : widen()));

  const controls = figure.querySelector(".controls");
  controls.prepend(search, back);
  controls.querySelector(".zoom").before(matches);
  controls.after(status, narrowed);
  find();
}

for (const figure of document.querySelectorAll("figure.picture")) makeZoomable(figure);
for (const viewport of document.querySelectorAll(".viewport")) {
  hintAtOverflow(viewport);
  makeDraggable(viewport);
}
if (figures?.nodes.length) makeExplorable(document.querySelector("#graph figure"));
