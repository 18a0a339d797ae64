// A line diff of two sources.

const DIFF_CONTEXT = 3;
const DIFF_MOST_CELLS = 25e6;

// Pairs of a mark (" ", "-" or "+") and a line, by the longest common subsequence.
function editScript(before, after) {
  const width = after.length + 1;
  if (before.length * width > DIFF_MOST_CELLS) {
    return [...before.map((line) => ["-", line]), ...after.map((line) => ["+", line])];
  }
  const common = new Uint16Array((before.length + 1) * width);
  const at = (i, j) => common[i * width + j];
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      common[i * width + j] = before[i] === after[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    }
  }
  const script = [];
  for (let i = 0, j = 0; i < before.length || j < after.length; ) {
    if (before[i] === after[j]) {
      script.push([" ", before[i++]]);
      j++;
    } else if (j === after.length || (i < before.length && at(i + 1, j) >= at(i, j + 1))) {
      script.push(["-", before[i++]]);
    } else {
      script.push(["+", after[j++]]);
    }
  }
  return script;
}

function diffView(before, after) {
  const script = editScript(before.split("\n"), after.split("\n"));
  const shown = script.map((_, i) =>
    script.slice(Math.max(0, i - DIFF_CONTEXT), i + DIFF_CONTEXT + 1).some(([mark]) => mark !== " "));
  const lines = script.map(([mark, line], i) => {
    if (!shown[i]) return (i === 0 || shown[i - 1]) && el("span", { class: "faint" }, "⋯\n");
    return el({ "+": "ins", "-": "del", " ": "span" }[mark], {}, `${mark} ${line}\n`);
  });
  return el("pre", {}, lines);
}
