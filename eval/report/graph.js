"use strict";
// Draws a graph of thought: a row per option, a column per step, and a drawing per path, so that it fits any width.

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The class and the mark of an option, by whether it was selected and whether it is right.
function outcome(question, result, index) {
  const selected = Boolean(result.answer?.includes(index)), right = question.answer.includes(index);
  if (selected) return right ? ["hit", "✓ right"] : ["false", "✗ wrongly selected"];
  return right ? ["missed", "○ missed"] : ["", ""];
}

const LONGEST_LABEL = 22, LETTER = 7, COLUMN = 104, ROW = 30, HEIGHT = 24, TOP = 40, MOST_COLUMNS = 3;

// Each column is a title and, per option, a node's text and class or null.
function drawColumns(question, caption, columns) {
  const labels = question.labels.map((label) => (label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label));
  const margin = 23 + LETTER * Math.max(...labels.map((label) => label.length));
  const width = margin + COLUMN * columns.length, parts = [shape("text", { x: 0, y: 9, class: "caption" }, caption)];
  const centre = (place) => margin + COLUMN * (place + 0.5), half = COLUMN / 2 - 6;
  columns.forEach(([title], place) => parts.push(shape("text", { x: centre(place), y: 27, class: "heading" }, title)));
  question.options.forEach((option, index) => {
    const y = TOP + ROW * index + HEIGHT / 2;
    let end = margin - 8;
    parts.push(shape("text", { x: 4, y, class: "name" }, shape("title", {}, option), labels[index]));
    columns.forEach(([, nodes], place) => {
      if (!nodes[index]) return;
      const [text, kind] = nodes[index], x = centre(place);
      const frame = shape("rect", { x: x - half, y: y - HEIGHT / 2, width: 2 * half, height: HEIGHT, rx: 7 });
      parts.push(shape("path", { d: `M${end},${y} H${x - half}` }), shape("g", { class: `node ${kind}` }, frame, shape("text", { x, y }, text)));
      end = x + half;
    });
  });
  const size = { viewBox: `0 0 ${width} ${TOP + ROW * question.options.length}`, width };
  return shape("svg", { class: "graph", role: "img", "aria-label": caption, ...size }, ...parts);
}

function drawGraph(question, result) {
  const { paths, probabilities, vote: [voteTitle, voters, counts] } = result.graph;
  const drawings = paths.flatMap((path, number) => {
    const columns = path.steps.map(([title, , verdicts]) => [title, verdicts.map((verdict) =>
      verdict && [`${verdict[1]} ${verdict[2].toFixed(2)}`, verdict[0] ? "yes" : "no"])]);
    const caption = `Path ${number + 1}${path.error ? ": no vote" : ""}`;
    return Array.from({ length: Math.ceil(columns.length / MOST_COLUMNS) }, (_, part) =>
      drawColumns(question, caption, columns.slice(part * MOST_COLUMNS, (part + 1) * MOST_COLUMNS)));
  });
  const votes = counts.map((count, index) =>
    [`${count}/${voters} · ${probabilities[index].toFixed(2)}`, result.answer.includes(index) ? "yes" : "no"]);
  const marks = counts.map((_, index) => outcome(question, result, index))
    .map(([kind, mark]) => kind && [mark.replace("ly selected", ""), kind]);
  return [...drawings, drawColumns(question, voteTitle, [["Vote", votes], ["Answer", marks]])];
}
