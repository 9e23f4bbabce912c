// The totals, the table of parts, and the start.

const MAX_PART_ROWS = 1024;

function showTotals([owned, halo, edges, cut, bytes]) {
  const tiles = [
    ["Nodes", whole(owned.total), `${whole(owned.mean)} a part`],
    ["Edges", whole(edges.total), `${whole(edges.mean)} a part`],
    ["Cut", percent(cut.total, edges.total), `${whole(cut.total)} edges`],
    ["Halo nodes", whole(halo.total), `${(halo.total / Math.max(1, owned.total)).toFixed(2)} for each node`],
    ["Size", size(bytes.total), `${size(bytes.heaviest)} in the largest part`],
  ];
  const tile = ([name, value, detail]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, element("b", {}, value), element("small", {}, detail)));
  refill("totals", tiles.map(tile));
}

function showParts([owned, halo, edges, cut, bytes]) {
  const numbers = [...owned.counts.keys()];
  const columns = [
    ["Part", numbers, String],
    ["Owned nodes", owned.counts, whole],
    ["Halo nodes", halo.counts, whole],
    ["Edges", edges.counts, whole],
    ["Cut edges", cut.counts, whole],
    ["Cut", numbers.map((part) => cut.counts[part] / Math.max(1, edges.counts[part])), percent],
    ["Size", bytes.counts, size],
  ];
  const row = (part) => element("tr", {}, columns.map(([, values, show]) => element("td", {}, show(values[part]))));
  const heads = columns.map(([name]) => element("th", {}, element("button", {}, name)));
  heads.forEach((head, index) => {
    head.onclick = () => {
      const [usual, opposite] = index ? ["descending", "ascending"] : ["ascending", "descending"];
      const order = head.getAttribute("aria-sort") === usual ? opposite : usual;
      const [values, sign] = [columns[index][1], order === "ascending" ? 1 : -1];
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", order);
      refill("part-rows", [...numbers].sort((a, b) => sign * (values[a] - values[b])).slice(0, MAX_PART_ROWS).map(row));
    };
  });
  refill("part-columns", heads);
  const shown = numbers.length > MAX_PART_ROWS ? `The first ${whole(MAX_PART_ROWS)} are shown. ` : "";
  refill("parts-caption", `${shown}Choose a column to sort`);
  heads[0].click();
}

const { measures, traffic, timeline } = JSON.parse(byId("data").textContent);
showTotals(measures);
showBalance(measures);
if (traffic) showTraffic(traffic, measures[0].counts.length);
else byId("traffic").remove();
if (timeline) showTimeline(timeline);
else byId("timeline").remove();
showParts(measures);
