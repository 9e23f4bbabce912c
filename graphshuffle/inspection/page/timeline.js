// A lane for each rank: its resident memory over time, coloured by stage.

const LANE = { left: 64, width: 940, whole: 1100 };
const STAGE_COLOURS = [
  "#8d99ab", "#9b7fd4", "#4fb39b", "#3f83d6", "#e2b23d", "#e07f4f", "#68bddb",
  "#d4719f", "#8cba55", "#a9795c", "#5a62b0", "#c9504d", "#37807a", "#c5b8e6",
];
const MIN_SECONDS = 0.001;

const stageEnd = (stage) => stage.start + stage.seconds;

function showTimeline({ ranks, budget }) {
  const stages = ranks.flatMap((rank) => rank.stages);
  const names = [...new Set(stages.map((stage) => stage.name))];
  const end = Math.max(MIN_SECONDS, largest(stages.map(stageEnd)));
  const peak = Math.max(1, largest(ranks.map((rank) => rank.peak)));
  const frame = {
    end,
    budget,
    top: budget < 2 * peak ? Math.max(budget, peak) : peak, // A far higher budget would flatten the curves.
    height: Math.max(24, Math.min(110, 150 / ranks.length ** 0.75)),
    x: (seconds) => LANE.left + (LANE.width * seconds) / end,
    colour: (name) => STAGE_COLOURS[names.indexOf(name) % STAGE_COLOURS.length],
  };
  const dashed = budget <= frame.top ? " (dashed)" : "";
  refill("budget", `${duration(end)}; peak ${size(peak)} of a budget of ${size(budget)} a rank${dashed}`);
  refill("stages", names.map((name) => stageKey(name, stages, frame)));
  refill("lanes", ranks.map((rank, number) => drawLane(rank, number, frame)));
  refill("clock", ticks(end, 10).map((seconds) => label(frame.x(seconds), 10, "middle", duration(seconds))));
}

function stageKey(name, stages, frame) {
  const swatch = element("i", {});
  swatch.style.background = frame.colour(name);
  const seconds = largest(stages.filter((stage) => stage.name === name).map((stage) => stage.seconds));
  return element("li", {}, swatch, name, element("small", {}, seconds < 0.01 ? "<0.01 s" : duration(Number(seconds.toFixed(2)))));
}

function drawLane(rank, number, frame) {
  const { x, height } = frame;
  const y = (bytes) => height - (height - 6) * (bytes / frame.top);
  const curve = (from, to) =>
    [[from], ...rank.samples.filter(([when]) => when > from && when < to), [to]]
      .map(([when, bytes]) => `${x(when).toFixed(1)},${y(bytes ?? residentAt(rank.samples, when)).toFixed(1)}`)
      .join(" ");
  const area = (from, to, paint) =>
    shape("polygon", { points: `${x(from)},${y(0)} ${curve(from, to)} ${x(to)},${y(0)}`, ...paint });
  const [first, last] = [Math.min(rank.samples[0][0], rank.stages[0].start), largest(rank.stages.map(stageEnd))];
  const drawing = shape(
    "svg",
    { viewBox: `0 0 ${LANE.whole} ${height}`, role: "img", "aria-label": `The memory of rank ${number}` },
    area(first, last, { fill: "var(--rule)" }),
    rank.stages.map((stage) => area(stage.start, stageEnd(stage), { fill: frame.colour(stage.name) })),
    shape("polyline", { points: curve(first, last), class: "memory" }),
    frame.budget <= frame.top ? [line(x(0), y(frame.budget), x(frame.end), y(frame.budget), "guide")] : [],
    label(0, height / 2 + 3, "start", `rank ${number}`, { class: "name" }),
    label(x(frame.end) + 10, height / 2 + 3, "start", `peak ${size(rank.peak)}`),
  );
  explainOnHover(drawing, (pointer) => describeMoment(rank, number, ((pointer - LANE.left) / LANE.width) * frame.end));
  return drawing;
}

function residentAt(samples, when) {
  const next = samples.findIndex(([time]) => time > when);
  if (next <= 0) return samples.at(next)[1];
  const [[before, from], [after, to]] = [samples[next - 1], samples[next]];
  return from + ((to - from) * (when - before)) / (after - before);
}

function describeMoment(rank, number, when) {
  const stage = rank.stages.find((each) => each.start <= when && when <= stageEnd(each));
  if (!stage) return null;
  return [
    `rank ${number} at ${duration(when)}: ${size(residentAt(rank.samples, when))}`,
    `${stage.name}: ${duration(stage.seconds)}, of which ${duration(stage.waited)} waiting`,
    `peak in this stage: ${size(stage.peak)}`,
  ];
}
