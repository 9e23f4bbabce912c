// Every measure's spread in a table, and the chosen one part by part.

const BARS = { left: 50, width: 510, top: 6, height: 144 };
const MAX_BARS = 2048;
const NOTABLE_IMBALANCE = 0.1;

const amount = (measure, value) => (measure.is_size ? size : whole)(value);

function showBalance(measures) {
  const reach = largest(measures.map((each) => Math.max(each.imbalance, shortfall(each)))) || 1;
  const rows = measures.map((measure) => measureRow(measure, reach));
  rows.forEach((row, index) => {
    row.onclick = row.onfocus = () => {
      rows.forEach((other) => other.classList.toggle("chosen", other === row));
      drawBars(measures[index]);
    };
  });
  refill("measures", rows);
  rows[0].click();
}

const shortfall = (measure) => (measure.total ? 1 - measure.lightest / measure.mean : 0);

// All rows share one scale, which ends at `reach` on either side of the mean.
function measureRow(measure, reach) {
  const [below, above] = [shortfall(measure), measure.imbalance].map((share) => (48 * share) / reach);
  const range = shape(
    "svg",
    { viewBox: "0 0 100 14" },
    line(1, 7, 99, 7, "grid"),
    shape("rect", { x: 49 - below, y: 3, width: below + 1, height: 8, class: "bar", opacity: 0.4 }),
    shape("rect", { x: 50, y: 3, width: above + 1, height: 8, class: "bar" }),
  );
  const kind = measure.kind ? [element("small", {}, measure.kind)] : [];
  const extremes = `From ${amount(measure, measure.lightest)} to ${amount(measure, measure.heaviest)} in a part`;
  return element(
    "tr",
    { tabindex: 0 },
    element("td", { title: measure.name }, kind, element("span", {}, measure.name)),
    element("td", {}, amount(measure, measure.total)),
    element("td", { title: extremes }, range),
    element("td", { class: measure.imbalance > NOTABLE_IMBALANCE ? "over" : "" }, percent(measure.imbalance)),
  );
}

function drawBars(measure) {
  const parts = measure.counts.length;
  const slot = BARS.width / parts;
  const top = Math.max(1, measure.heaviest);
  const x = (part) => BARS.left + part * slot;
  const y = (value) => BARS.top + BARS.height * (1 - value / top);
  const right = x(parts);
  const levels = ticks(top, 5, 1);
  const gap = parts <= 64 ? slot * (parts <= 4 ? 0.25 : 0.12) : 0;
  const heaviest = { x: x(measure.heaviest_part) + gap, width: Math.max(1.5, slot - 2 * gap), y: y(measure.heaviest) };
  const drawing = refill(
    "bars",
    levels.map((value) => line(BARS.left, y(value), right, y(value), "grid")),
    levels.map((value) => label(BARS.left - 6, y(value), "end", (measure.is_size ? size : compact)(value))),
    shape("path", { class: "bar", d: barOutlines(measure.counts, x, y, gap) }),
    shape("rect", { ...heaviest, height: y(0) - heaviest.y, class: "bar heaviest" }),
    line(BARS.left, y(measure.mean), right, y(measure.mean), "guide"),
    label(right + 6, y(measure.mean), "start", "mean"),
    partTicks(parts).map((part) => label(x(part + 0.5), y(0) + 12, "middle", whole(part))),
    label(BARS.left - 14, y(0) + 12, "end", "part"),
  );
  const most = `most in part ${measure.heaviest_part}, with ${amount(measure, measure.heaviest)}`;
  refill("measure-name", `${measure.name}: ${measure.total ? most : "none"}`);
  explainOnHover(drawing, (pointer) => {
    const part = Math.floor((pointer - BARS.left) / slot);
    const value = measure.counts[part];
    if (value === undefined) return null;
    return [`part ${part}`, `${measure.name}: ${amount(measure, value)}`, `${percent(value, measure.mean)} of the mean`];
  });
}

// Parts that share a bar show their heaviest, so that none can hide.
function barOutlines(counts, x, y, gap) {
  const step = Math.ceil(counts.length / MAX_BARS);
  const outlines = [];
  for (let first = 0; first < counts.length; first += step) {
    const shared = counts.slice(first, first + step);
    outlines.push(`M${x(first) + gap} ${y(0)}V${y(largest(shared))}H${x(first + shared.length) - gap}V${y(0)}Z`);
  }
  return outlines.join("");
}
