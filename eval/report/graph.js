"use strict";
// Draws a graph of thought: a column per option, a row per step, and one block of rows per path.

const letter = (index) => (index < 26 ? "" : letter(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + (index % 26));

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function drawGraph(question, result) {
  const margin = 112, column = 104, row = 40, height = 26;
  const width = margin + column * question.options.length;
  const edges = shape("g", {}), nodes = shape("g", {});
  const centre = (index) => margin + column * (index + 0.5);
  const caption = (y, text) => nodes.append(shape("text", { x: 0, y, class: "caption" }, text));
  const box = (x, y, text, kind, tip, size = column - 12) => {
    const frame = shape("rect", { x: x - size / 2, y: y - height / 2, width: size, height, rx: 7 });
    nodes.append(shape("g", { class: `node ${kind}` }, shape("title", {}, tip), frame, shape("text", { x, y }, text)));
    return { x, y };
  };
  // An edge that skips rows runs down the gap between columns, so that it crosses no other node.
  const link = (from, to) => {
    const side = from.x + column / 2 - 6, gap = side + 4;
    const d = to.y - from.y > row * 1.7
      ? `M${side},${from.y} Q${gap},${from.y} ${gap},${from.y + 8} V${to.y - 8} Q${gap},${to.y} ${side},${to.y}`
      : `M${from.x},${from.y + height / 2} L${to.x},${to.y - height / 2}`;
    edges.append(shape("path", { d }));
  };

  let y = height / 2 + 1;
  const root = box((margin + width) / 2, y, "Question", "", question.question);
  y += row + 8;
  caption(y, "Options");
  const starts = question.options.map((option, index) => box(centre(index), y, letter(index), "", option));
  starts.forEach((start) => link(root, start));

  const voting = [];
  result.graph.paths.forEach((path, number) => {
    const ends = [...starts];
    y += 22;
    caption(y + 12, `Path ${number + 1}`);
    for (const [title, reason, verdicts] of path.steps) {
      y += row;
      caption(y, title);
      verdicts.forEach((verdict, index) => {
        if (!verdict) return;
        const [right, word, probability, why] = verdict;
        const node = box(centre(index), y, `${word} ${probability.toFixed(2)}`, right ? "yes" : "no", why || reason);
        link(ends[index], node);
        ends[index] = node;
      });
    }
    if (path.error) caption((y += row), "No vote: a reply could not be parsed");
    else voting.push(ends);
  });

  const [voteTitle, voters, counts] = result.graph.vote;
  y += row + 14;
  caption(y, "Vote");
  const votes = counts.map((count, index) => {
    const text = `${count}/${voters} · ${result.graph.probabilities[index].toFixed(2)}`;
    const node = box(centre(index), y, text, result.answer.includes(index) ? "yes" : "no", voteTitle);
    voting.forEach((ends) => link(ends[index], node));
    return node;
  });
  y += row + 8;
  const text = `Answer: ${result.answer.map(letter).join(", ") || "none"}`;
  const answer = box((margin + width) / 2, y, text, "yes", voteTitle, Math.max(column, text.length * 8));
  result.answer.forEach((index) => link(votes[index], answer));

  const size = { viewBox: `0 0 ${width} ${y + height}`, width: "100%", style: `max-width:${width}px;min-width:${width * 0.65}px` };
  return shape("svg", { class: "graph", role: "img", "aria-label": "Graph of thought", ...size }, edges, nodes);
}
