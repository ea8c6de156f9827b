"use strict";
// What the other scripts share. They make every control themselves, so that none is dead without
// them, and they add the user's text only as text nodes.

const figures = JSON.parse(document.getElementById("figures")?.textContent ?? "null");

function build(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== null) element.setAttribute(key, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** An attribute that is a function listens for the event of its name. */
function html(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(text, click, attributes = {}) {
  return html("button", { type: "button", click, ...attributes }, text);
}

function named(name) {
  return html("bdi", {}, name);
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** For a search, which ignores letter case and accents. */
function folded(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
}
