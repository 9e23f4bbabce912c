// What every plot shares. Strings become text nodes, and never markup.
"use strict";

const byId = (id) => document.getElementById(id);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

const element = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const label = (x, y, anchor, text, more = {}) => shape("text", { x, y, "text-anchor": anchor, ...more }, text);
const line = (x1, y1, x2, y2, kind) => shape("line", { x1, y1, x2, y2, class: kind });

function refill(id, ...children) {
  byId(id).replaceChildren();
  return fill(byId(id), {}, children);
}

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;
const percent = (part, total = 1) => `${(total ? (100 * part) / total : 0).toFixed(1)}%`;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;

function size(bytes) {
  const power = [4, 3, 2, 1].find((each) => bytes >= 0.9995 * 1000 ** each) ?? 0;
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

function duration(seconds) {
  const [unit, length] = seconds >= 36000 ? ["h", 3600] : seconds >= 1000 ? ["min", 60] : ["s", 1];
  return `${Number((seconds / length).toPrecision(3))} ${unit}`;
}

// About `wanted` round values from 0 up to `top`.
function ticks(top, wanted, leastStep = 0) {
  const rough = Math.max(top / wanted, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, index) => index * step);
}

const partTicks = (parts) => ticks(parts - 1, parts <= 16 ? 16 : 8, 1);

// `describe` gets the pointer in the drawing's own units, and returns lines of text, or nothing.
function explainOnHover(drawing, describe) {
  const tip = byId("tip");
  drawing.onpointerleave = () => (tip.hidden = true);
  drawing.onpointermove = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(drawing.getScreenCTM().inverse());
    const lines = describe(x, y);
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.join("\n");
    tip.style.left = `${Math.min(clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 8)}px`;
    tip.style.top = `${Math.max(clientY - tip.offsetHeight - 10, 4)}px`;
  };
}
