// Builds the page's nodes. A string only ever becomes a text node, never markup.

const SVG_TAGS = new Set(["svg", "g", "line", "path", "circle", "text", "title"]);

function el(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

function table(headings, rows) {
  const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  const body = [row("th", headings), rows.map((cells) => row("td", cells))];
  return rows.length > 0 && el("div", { class: "scrolls" }, el("table", {}, body));
}

// A long run has thousands of these, so the content is made when one is first opened.
function fold(summary, content) {
  const node = el("details", {}, el("summary", {}, summary));
  node.addEventListener("toggle", () => node.append(el("div", {}, content())), { once: true });
  return node;
}

const block = (heading, text) => text && [el("h3", {}, heading), el("pre", {}, text)];
const faint = (text) => el("p", { class: "faint" }, text);

const digits = (number) => String(Number(number.toPrecision(3)));
const ratio = (number) => (number == null ? "" : `${number.toFixed(2)}×`);
const count = (number) => number.toLocaleString("en");
const cost = (run) => (run.dollars == null ? "" : `$${run.dollars.toFixed(2)}`);

function duration(microseconds) {
  if (microseconds == null) return "";
  const units = [[3.6e9, "h"], [6e7, "min"], [1e6, "s"], [1e3, "ms"]];
  const [size, unit] = units.find(([size]) => microseconds >= size) ?? [1, "µs"];
  return `${digits(microseconds / size)} ${unit}`;
}
