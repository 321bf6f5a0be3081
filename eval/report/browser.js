// The question browser. Text only ever enters the page as text nodes.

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

const letters = (answer) => (answer ? answer.map(letter).join(", ") || "none" : "failed");

function status(result) {
  if (!result.answer) return "failed";
  return letters(result.answer) === letters(data.questions[result.question].answer) ? "right" : "wrong";
}

function searchText(index) {
  const { id, dialogue, target, question, options } = data.questions[index];
  return (searchTexts[index] ??= [id, target, question, ...options, ...data.dialogues[dialogue]].join("\n").toLowerCase());
}

function disagrees(result) {
  const other = otherResults.get(result.question);
  return Boolean(other) && letters(other.answer) !== letters(result.answer);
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
    const button = element("button", "item", heading, element("div", "", question.target || question.question));
    button.addEventListener("click", () => {
      list.querySelector("[aria-current]")?.removeAttribute("aria-current");
      button.setAttribute("aria-current", "true");
      byId("detail").replaceChildren(describeQuestion(question, result), describeReasoning(question, result));
    });
    list.append(button);
  }
  byId("more").hidden = list.children.length >= matches.length;
}

function describeQuestion(question, result) {
  const turns = data.dialogues[question.dialogue].map((turn, index) =>
    element("div", index === question.turn ? "turn target" : "turn", turn));
  if (question.turn === null && question.target) turns.push(element("div", "turn target", `Target: ${question.target}`));
  const options = question.options.map((option, index) =>
    element("li", result.answer?.includes(index) ? "chosen" : "", `(${letter(index)}) ${option} `,
      element("b", "right", question.answer.includes(index) ? "gold" : "")));
  const other = otherResults.get(result.question);
  return element("div", "",
    element("h3", "", question.question),
    element("div", "", ...turns),
    element("ul", "options", ...options),
    element("p", status(result), `Answer: ${letters(result.answer)}. Gold: ${letters(question.answer)}.`),
    element("p", "muted", other ? `Other run: ${letters(other.answer)}.` : ""),
    ...result.warnings.map((warning) => element("p", "muted", `Warning: ${warning}`)));
}

function describeReasoning(question, result) {
  if (!result.graph) return element("p", "failed", result.error ?? "");
  const reasons = [];
  result.graph.paths.forEach((path, number) => {
    for (const [title, reason, verdicts] of path.steps) {
      if (reason) reasons.push([`Path ${number + 1}, ${title}`, reason]);
      verdicts.forEach((verdict, index) => {
        if (verdict?.[3]) reasons.push([`Path ${number + 1}, ${title}, ${letter(index)}`, verdict[3]]);
      });
    }
    if (path.error) reasons.push([`Path ${number + 1}`, path.error]);
  });
  result.graph.explanations?.forEach((text, index) => reasons.push([`${letter(index)}, written after the decision`, text]));
  return element("div", "",
    element("div", "scroll", drawGraph(question, result)),
    ...reasons.map(([where, text]) => element("p", "", element("span", "muted", `${where}: `), text)));
}

data.runs.forEach((run, index) => ["run", "other"].forEach((id) => byId(id).add(new Option(run.label, index))));
new Set(data.questions.map((question) => question.kind)).forEach((kind) => byId("kind").add(new Option(kind)));
if (data.runs.length > 1) {
  byId("other").value = 1;
} else {
  byId("run-label").hidden = byId("other-label").hidden = true;
  byId("status").querySelector("[value=disagree]").remove();
}
byId("filters").addEventListener("input", applyFilters);
byId("more").addEventListener("click", listMore);
applyFilters();
