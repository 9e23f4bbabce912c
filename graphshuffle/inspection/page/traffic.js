// The heat map of what crosses from each part to each other.

const MAP = { left: 48, top: 34, side: 384, width: 440, height: 464 };
const RAMP = [[238, 245, 214], [152, 213, 184], [57, 169, 195], [37, 92, 168], [17, 33, 96]];
const INKS = ["black", "white"];
const MAX_LABELLED_CELLS = 10;
const LOG_SCALE_RATIO = 50;

// The busiest cells are those that stand out most from the page.
if (matchMedia("(prefers-color-scheme: dark)").matches) [RAMP, INKS].forEach((colours) => colours.reverse());

function showTraffic({ matrices, partsPerCell }, parts) {
  const buttons = Object.keys(matrices).map((kind) => element("button", {}, kind));
  for (const button of buttons) {
    button.onclick = () => {
      buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
      drawMap(matrices[button.textContent], button.textContent, partsPerCell, parts);
    };
  }
  refill("traffic-kinds", buttons);
  byId("map-axes").setAttribute("viewBox", `0 0 ${MAP.width} ${MAP.height}`);
  const place = { left: percent(MAP.left, MAP.width), top: percent(MAP.top, MAP.height) };
  Object.assign(byId("cells").style, place, { width: percent(MAP.side, MAP.width) });
  buttons[0].click();
}

function heat(share) {
  const position = share * (RAMP.length - 1);
  const below = Math.min(Math.floor(position), RAMP.length - 2);
  return `rgb(${RAMP[below].map((value, channel) => value + (RAMP[below + 1][channel] - value) * (position - below))})`;
}

// It spans a factor of two at least, so that even traffic looks even.
function heatScale(matrix) {
  const values = matrix.flat().filter(Boolean).sort((a, b) => a - b);
  const [least, most] = [values[0] ?? 0, values.at(-1) ?? 0];
  const isLog = most > LOG_SCALE_RATIO * least;
  const start = Math.min(least, most / 2);
  const above = isLog ? (value) => Math.log(value / start) : (value) => value - start;
  return { share: (value) => above(value) / above(most), isLog, start, most };
}

function drawMap(matrix, kind, partsPerCell, parts) {
  const scale = heatScale(matrix);
  const cell = MAP.side / matrix.length;
  const at = (part) => ((part + 0.5) / partsPerCell) * cell;
  const named = (index) => {
    const [first, last] = [index * partsPerCell, Math.min(parts, (index + 1) * partsPerCell) - 1];
    return first === last ? `part ${first}` : `parts ${first}–${last}`;
  };
  paintCells(matrix, scale);
  const middle = MAP.top + MAP.side / 2;
  const drawing = refill(
    "map-axes",
    label(MAP.left + MAP.side / 2, 6, "middle", "to part"),
    label(6, middle, "middle", "from part", { transform: `rotate(-90 6 ${middle})` }),
    partTicks(parts).map((part) => label(MAP.left + at(part), MAP.top - 9, "middle", whole(part))),
    partTicks(parts).map((part) => label(MAP.left - 6, MAP.top + at(part), "end", whole(part))),
    shape("rect", { x: MAP.left, y: MAP.top, width: MAP.side, height: MAP.side, fill: "none", class: "grid" }),
    matrix.length <= MAX_LABELLED_CELLS ? cellLabels(matrix, scale, cell) : [],
    scale.most ? heatLegend(scale, kind) : [],
  );
  const from = matrix.findIndex((row) => row.includes(scale.most));
  const busiest = `${named(from)} to ${named(matrix[from].indexOf(scale.most))}, ${whole(scale.most)} ${kind}`;
  const grouping = partsPerCell > 1 ? ` A cell sums ${partsPerCell} × ${partsPerCell} parts.` : "";
  refill("traffic-caption", scale.most ? `Busiest: ${busiest}.${grouping}` : "Nothing crosses between parts.");
  explainOnHover(drawing, (x, y) => {
    const [row, column] = [y - MAP.top, x - MAP.left].map((offset) => Math.floor(offset / cell));
    const value = matrix[row]?.[column];
    return value === undefined ? null : [`${named(row)} to ${named(column)}`, `${whole(value)} ${kind}`];
  });
}

// One pixel a cell, which the style sheet enlarges. Cells without traffic stay clear.
function paintCells(matrix, scale) {
  const pixels = Object.assign(byId("cells"), { width: matrix.length, height: matrix.length }).getContext("2d");
  matrix.forEach((values, row) =>
    values.forEach((value, column) => {
      if (!value) return;
      pixels.fillStyle = heat(scale.share(value));
      pixels.fillRect(column, row, 1, 1);
    }),
  );
}

function cellLabels(matrix, scale, cell) {
  return matrix.flatMap((values, row) =>
    values.map((value, column) => {
      const text = row === column ? "·" : compact(value);
      const node = label(MAP.left + (column + 0.5) * cell, MAP.top + (row + 0.5) * cell, "middle", text);
      node.style.fontSize = `${Math.min(18, cell / 4.3)}px`;
      if (value) node.style.fill = INKS[Math.round(scale.share(value))];
      return node;
    }),
  );
}

function heatLegend(scale, kind) {
  const top = MAP.top + MAP.side + 14;
  const stops = RAMP.map((colour, at) => shape("stop", { offset: at / (RAMP.length - 1), "stop-color": `rgb(${colour})` }));
  return [
    shape("linearGradient", { id: "ramp" }, stops),
    shape("rect", { x: MAP.left, y: top, width: MAP.side, height: 8, rx: 4, fill: "url(#ramp)" }),
    label(MAP.left, top + 20, "start", compact(scale.start)),
    label(MAP.left + MAP.side / 2, top + 20, "middle", scale.isLog ? `${kind}, log scale` : kind),
    label(MAP.left + MAP.side, top + 20, "end", compact(scale.most)),
  ];
}
