// The question browser. Text enters the page as text nodes, but for reasons, which were escaped as they were rendered.

const PAGE_SIZE = 100;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const searchTexts = [];
let matches = [];
let otherResults = new Map();

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const named = (question, answer) => (answer ? answer.map((index) => question.labels[index]).join(", ") || "none" : "failed");
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function status(result) {
  if (!result.answer) return "failed";
  return same(result.answer, data.questions[result.question].answer) ? "right" : "wrong";
}

function searchText(index) {
  const { id, dialogue, target, question, options, labels } = data.questions[index];
  return (searchTexts[index] ??= [id, target, question, ...options, ...labels.filter((label) => label.length > 2), ...data.dialogues[dialogue]].join("\n").toLowerCase());
}

function disagrees(result) {
  const other = otherResults.get(result.question);
  return Boolean(other) && !same(other.answer, result.answer);
}

function applyFilters() {
  const wanted = byId("status").value, kind = byId("kind").value, words = byId("search").value.trim().toLowerCase();
  const results = data.runs[byId("run").value].results;
  const other = byId("other").value === byId("run").value ? [] : data.runs[byId("other").value].results;
  otherResults = new Map(other.map((result) => [result.question, result]));
  matches = results.map((result, place) => ({ result, place })).filter(({ result }) =>
    (wanted === "all" || (wanted === "disagree" ? disagrees(result) : status(result) === wanted)) &&
    (!kind || data.questions[result.question].kind === kind) &&
    (!words || searchText(result.question).includes(words)));
  byId("count").textContent = `${matches.length} of ${results.length}`;
  byId("list").replaceChildren();
  byId("detail").replaceChildren(element("p", "muted", "No question matches."));
  listMore();
  byId("list").firstChild?.click();
}

function listMore() {
  const list = byId("list");
  for (const { result, place } of matches.slice(list.children.length, list.children.length + PAGE_SIZE)) {
    const question = data.questions[result.question];
    const heading = element("div", "muted", `${place + 1} · ${question.kind} · `, element("span", status(result), status(result)));
    const button = element("button", "item", heading, ...[question.question, question.target || data.dialogues[question.dialogue][0]].map((text) => element("div", "", text)));
    button.addEventListener("click", () => {
      list.querySelector("[aria-current]")?.removeAttribute("aria-current");
      button.setAttribute("aria-current", "true");
      byId("detail").replaceChildren(describeQuestion(question, result), describeReasoning(question, result));
    });
    list.append(button);
  }
  byId("more").hidden = list.children.length >= matches.length;
}

function describeTurn(question, result, turn, index) {
  const supported = (result.graph?.support ?? []).flatMap((turns, option) => (turns.includes(index) ? [question.labels[option]] : []));
  const note = supported.length ? [" ", element("b", "supports", `supports ${supported.join(", ")}`)] : [];
  return element("div", index === question.turn ? "turn target" : "turn", turn, ...note);
}

function describeOption(question, result, option, index) {
  const [kind, mark] = outcome(question, result, index);
  return element("li", kind, `(${question.labels[index]}) ${option} `, element("b", "mark", mark));
}

function describeQuestion(question, result) {
  const turns = data.dialogues[question.dialogue].map((turn, index) => describeTurn(question, result, turn, index));
  if (question.turn === null && question.target) turns.push(element("div", "turn target", `Target: ${question.target}`));
  const options = question.options.map((option, index) => describeOption(question, result, option, index));
  const other = otherResults.get(result.question);
  const confidence = result.confidence === null ? "" : ` Confidence: ${result.confidence.toFixed(2)}.`;
  return element("div", "",
    element("h3", "", question.question),
    element("div", "", ...turns),
    element("ul", "options", ...options),
    element("p", status(result), `Answer: ${named(question, result.answer)}. Gold: ${named(question, question.answer)}.${confidence}`),
    element("p", "muted", other ? `Other run: ${named(question, other.answer)}.` : ""),
    ...result.warnings.map((warning) => element("p", "muted", `Warning: ${warning}`)));
}

function describeReason(where, html) {
  const reason = element("div", "markdown");
  reason.innerHTML = html;
  return element("div", "reason", element("span", "muted", `${where}: `), reason);
}

function describeCalls(where, calls) {
  if (calls === null) return element("p", "muted", `${where}: the prompts are in predictions.jsonl; the page has no room for them.`);
  if (!calls.length) return "";
  const text = (numbers) => numbers.map((number) => data.lines[number]).join("\n");
  return element("details", "calls", element("summary", "", `${where}: prompts and replies (${calls.length})`),
    ...calls.flatMap(([prompt, reply]) => [element("pre", "prompt", text(prompt)), element("pre", "reply", text(reply))]));
}

function describeReasoning(question, result) {
  if (!result.graph) return element("p", "failed", result.error ?? "");
  const { paths, explanations, support } = result.graph, parts = [];
  explanations?.forEach((text, index) => {
    const where = `${question.labels[index]}, ${support ? "supported by" : "written after the decision:"} `;
    if (text) parts.push(element("p", "explanation", element("span", "muted", where), text));
  });
  paths.forEach((path, number) => {
    for (const [title, reason, verdicts, calls] of path.steps) {
      const where = `Path ${number + 1}, ${title}`;
      if (reason) parts.push(describeReason(where, reason));
      verdicts.forEach((verdict, index) => verdict?.[3] && parts.push(describeReason(`${where}, ${question.labels[index]}`, verdict[3])));
      parts.push(describeCalls(where, calls));
    }
    if (path.error) parts.push(element("p", "failed", `Path ${number + 1}: ${path.error}`));
  });
  return element("div", "", element("div", "graphs", ...drawGraph(question, result)), ...parts);
}

data.runs.forEach((run, index) => ["run", "other"].forEach((id) => byId(id).add(new Option(run.label, index))));
new Set(data.questions.map((question) => question.kind)).forEach((kind) => byId("kind").add(new Option(kind)));
if (data.runs.length > 1) {
  byId("other").value = 1;
  byId("run").addEventListener("input", () => {
    const reference = data.runs.findIndex((run) => run.label === data.runs[byId("run").value].reference);
    if (reference >= 0) byId("other").value = reference;
  });
} else {
  byId("run-label").hidden = byId("other-label").hidden = true;
  byId("status").querySelector("[value=disagree]").remove();
}
byId("filters").addEventListener("input", applyFilters);
byId("more").addEventListener("click", listMore);
applyFilters();
