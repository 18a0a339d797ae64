// The two charts, as SVG.

const FRAME = { width: 540, height: 290, left: 56, right: 526, top: 12, bottom: 250 };
const SERIES_COLOURS = 6;

const seriesClass = (index) => `series${index % SERIES_COLOURS}`;
const timed = (run) => run.candidates.filter((candidate) => candidate.verdict.time_us);
// A replay spends no turns, but its candidates keep theirs.
const lastTurn = (run) => Math.max(run.turns, ...run.candidates.map(({ turn }) => turn));

// An axis has `ticks`, and `share`, which takes a value to 0..1.
function linearAxis(high, leastStep = 0) {
  const decade = 10 ** Math.floor(Math.log10(high / 5));
  const step = Math.max(leastStep, decade * [1, 2, 5, 10].find((k) => k * decade * 5 >= high));
  const steps = Math.ceil(high / step);
  const ticks = Array.from({ length: steps + 1 }, (_, i) => i * step);
  return { ticks, share: (value) => value / (steps * step) };
}

function logAxis(values) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.2));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.2));
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  return { ticks, low: ticks[0], high: ticks.at(-1), share: (v) => (Math.log10(v) - low) / (high - low) };
}

// `draw` gets functions that make marks from values.
function chart(xAxis, yAxis, xTitle, yTitle, draw) {
  const { width, height, left, right, top, bottom } = FRAME;
  const x = (value) => left + xAxis.share(value) * (right - left);
  const y = (value) => bottom - yAxis.share(value) * (bottom - top);
  const text = (at, anchor, words) => el("text", { ...at, "text-anchor": anchor }, words);
  const across = (value, kind) => el("line", { x1: left, x2: right, y1: y(value), y2: y(value), class: kind });
  const marks = {
    line: (points) => el("path", { class: "line", d: `M${points.map(([a, b]) => `${x(a)},${y(b)}`).join("L")}` }),
    dot: (a, b, kind, tip) => el("circle", { cx: x(a), cy: y(b), r: 4, class: `dot ${kind}` }, el("title", {}, tip)),
    label: (a, b, words) => text({ x: x(a) + 8, y: y(b) + 4 }, "start", words),
    level: (value, words, place) => [
      across(value, "baseline"),
      text({ x: right - 130 * place, y: y(value) - 4 }, "end", words),
    ],
  };
  return el(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${yTitle} against ${xTitle}` },
    yAxis.ticks.map((tick) => [across(tick, "grid"), text({ x: left - 6, y: y(tick) + 4 }, "end", digits(tick))]),
    xAxis.ticks.map((tick) => text({ x: x(tick), y: bottom + 16 }, "middle", digits(tick))),
    text({ x: (left + right) / 2, y: height - 6 }, "middle", xTitle),
    text({ transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, "middle", yTitle),
    draw(marks),
  );
}

// Each baseline's own speed over the fastest one, from the rounds in which the winner was timed.
function baselineLevels(run) {
  const times = Object.entries(run.candidates[run.best - 1]?.verdict.baseline_us ?? run.baseline_us);
  const fastest = Math.min(...times.map(([, time]) => time));
  return times.map(([name, time]) => [fastest / time, `${name} ${duration(time)}`]);
}

function progressChart(runs) {
  const measured = (run) => timed(run).filter((candidate) => candidate.verdict.speedup);
  const speedups = runs.flatMap(measured).map((candidate) => candidate.verdict.speedup);
  if (speedups.length === 0) return faint("No correct kernel was timed against a baseline.");
  const turns = Math.max(1, ...runs.map(lastTurn));
  const series = (marks, run, index) => {
    const steps = [];
    for (const { turn, improved, verdict } of measured(run)) {
      if (!improved) continue;
      const at = Math.max(turn, steps.at(-1)?.[0] ?? 0);
      steps.push([at, steps.at(-1)?.[1] ?? verdict.speedup], [at, verdict.speedup]);
    }
    const dots = measured(run).map(({ id, turn, improved, verdict }) =>
      marks.dot(turn, verdict.speedup, improved ? "" : "behind", `${run.folder} #${id}: ${ratio(verdict.speedup)}`));
    const line = steps.length > 0 && marks.line([...steps, [lastTurn(run), steps.at(-1)[1]]]);
    return el("g", { class: seriesClass(index) }, line, dots);
  };
  const levels = runs.length === 1 ? baselineLevels(runs[0]) : [[1, "each run's fastest baseline"]];
  const yAxis = linearAxis(Math.max(1, ...speedups) * 1.08);
  return chart(linearAxis(turns, 1), yAxis, "productive turns", "speed-up over the fastest baseline", (marks) => [
    levels.map(([value, words], place) => marks.level(value, words, place)),
    runs.map((run, index) => series(marks, run, index)),
  ]);
}

// Of the first shape. Work is the op's matrix products; or its bytes, where it has none or where a
// kernel shows that fewer products will do.
function rooflineChart(run) {
  const floor = run.roofline;
  const kernels = timed(run).map((candidate) => [candidate, candidate.verdict.shapes[0].time_us]);
  if (!floor?.floor_us || kernels.length === 0) return faint("There is no timed kernel, or no known peak.");
  const baselines = Object.entries(run.baseline_us);
  const times = [floor.memory_floor_us, ...kernels.map(([, time]) => time), ...baselines.map(([, time]) => time)];
  const { bytes } = run.signature;
  const flops = Object.values(run.signature.flops).reduce((sum, each) => sum + each, 0);
  const dot = (marks, x, rate) => ([{ id }, time]) =>
    marks.dot(x(id), rate(time), id === run.best ? "" : "behind", `#${id}: ${duration(time)}`);

  if (!flops || !floor.compute_floor_us || kernels.some(([, time]) => time < floor.compute_floor_us)) {
    const rate = (time) => bytes / time / 1e3;
    const yAxis = linearAxis(rate(Math.min(...times)) * 1.08);
    return chart(linearAxis(run.candidates.length, 1), yAxis, "candidate", "GB/s", (marks) => [
      marks.level(rate(floor.memory_floor_us), "peak bandwidth", 0),
      baselines.map(([name, time], place) => marks.level(rate(time), name, place)),
      el("g", { class: "series0" }, kernels.map(dot(marks, (id) => id, rate))),
    ]);
  }
  const rate = (time) => flops / time / 1e6;
  const [intensity, peak] = [flops / bytes, rate(floor.compute_floor_us)];
  const ridge = (intensity * floor.memory_floor_us) / floor.compute_floor_us;
  const xAxis = logAxis([intensity * 2, intensity / 2, ridge]);
  const yAxis = logAxis([peak, ...times.slice(1).map(rate)]);
  const start = Math.max(xAxis.low, (ridge * yAxis.low) / peak);
  return chart(xAxis, yAxis, "FLOP per byte", "TFLOP/s", (marks) => [
    el("g", { class: "faint" },
      marks.line([[start, (peak * start) / ridge], [ridge, peak], [xAxis.high, peak]]),
      baselines.map(([name, time]) => [marks.dot(intensity, rate(time), "", duration(time)), marks.label(intensity, rate(time), name)])),
    el("g", { class: "series0" }, kernels.map(dot(marks, () => intensity, rate))),
  ]);
}
