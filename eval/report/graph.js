// Draws a graph of thought: a row for each option, and a column for each step and for the decision.

// More than this would not fit a phone.
const MOST_COLUMNS = 4;

function drawNode(cell) {
  if (!cell) return element("td", "");
  const [text, tone] = cell;
  return element("td", "", element("span", `node ${tone}`, text));
}

function drawColumns(question, caption, columns, isMinor) {
  const headings = columns.map((column) => element("th", "", column.title));
  const rows = question.options.map((option) => {
    const name = element("th", "name", option.label);
    name.title = option.text;
    const nodes = columns.map((column) => drawNode(column.cells[option.index]));
    return element("tr", isMinor(option) ? "minor" : "", name, ...nodes);
  });
  return element("table", "graph",
    ...(caption ? [element("caption", "muted", caption)] : []),
    element("thead", "", element("tr", "", element("td", ""), ...headings)),
    element("tbody", "", ...rows));
}

function drawInParts(question, caption, columns, isMinor) {
  const parts = [];
  for (let first = 0; first < columns.length; first += MOST_COLUMNS) {
    parts.push(drawColumns(question, caption, columns.slice(first, first + MOST_COLUMNS), isMinor));
  }
  return parts;
}

function drawGraph(question, graph, isMinor) {
  const decision = { title: "Decision", cells: graph.decision };
  if (!graph.vote) return drawInParts(question, "", [...graph.paths[0].steps, decision], isMinor);
  const paths = graph.paths.flatMap((path) => drawInParts(question, path.title, path.steps, isMinor));
  return [...paths, drawColumns(question, "All paths", [graph.vote, decision], isMinor)];
}

function drawLegend(graph) {
  const lines = data.legends[graph.legend].map(([term, meaning]) => element("li", "", element("b", "", term), `: ${meaning}`));
  return element("ul", "legend muted", ...lines);
}
