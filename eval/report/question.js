// The open question: its dialogue and options, beside its graph, the model's reasons and the prompts.

const MARKS = { hit: "rightly given", "wrongly-given": "wrongly given", missed: "missed", "": "" };
// A longer list opens with only the options that matter, and the few likeliest.
const LONGEST_UNFOLDED = 8;
const LIKELIEST_SHOWN = 3;

function minorOptions(result) {
  const { options, answer } = result.question;
  if (options.length <= LONGEST_UNFOLDED || !result.graph) return [];
  const probability = (option) => result.graph.probabilities[option.index];
  const likeliest = [...options].sort((one, other) => probability(other) - probability(one)).slice(0, LIKELIEST_SHOWN);
  const matters = (option) => answer.includes(option.index) || result.answer.includes(option.index);
  return options.filter((option) => !matters(option) && !likeliest.includes(option));
}

function unfoldButton(count) {
  const button = element("button", "unfold", `Show the other ${count} options`);
  button.addEventListener("click", () => byId("detail").classList.remove("folded"));
  return button;
}

function describeDialogue(question) {
  const turns = question.dialogue.map((turn, index) => element("li", index === question.turn ? "turn target" : "turn", turn));
  const target = question.turn === null && question.target ? element("p", "turn target", `Target: ${question.target}`) : "";
  return element("div", "", element("ol", "dialogue", ...turns), target);
}

function describeOption(result, option, isMinor) {
  const kind = outcome(result, option);
  const explanation = result.graph?.explanations?.[option.index];
  return element("li", isMinor ? "minor" : kind,
    `(${option.label}) ${option.text} `,
    element("b", "mark", MARKS[kind]),
    explanation ? element("div", "explanation", explanation) : "");
}

function labelsOf(options) {
  return options.map((option) => option.label).join(", ") || "none";
}

function answerText(question, result) {
  return result.answer ? labelsOf(selectedIn(question, result)) : "failed";
}

function describeAnswer(result, otherRun) {
  const { question, graph } = result;
  const gold = labelsOf(question.answer.map((index) => question.options[index]));
  const confidence = graph && graph.confidence !== null ? ` Confidence: ${graph.confidence.toFixed(2)}.` : "";
  const other = counterpart(result, otherRun);
  return [
    element("p", status(result), `Answer: ${answerText(question, result)}. Gold: ${gold}.${confidence}`),
    other ? element("p", "other muted", `“${otherRun.label}” answered: ${answerText(question, other)}.`) : "",
    ...result.warnings.map((warning) => element("p", "warning", `Warning: ${warning}`)),
  ];
}

function describeReason(where, html) {
  const reason = element("div", "markdown");
  // It was escaped as it was rendered.
  reason.innerHTML = html;
  return element("div", "reason", element("span", "muted", `${where}, ${data.writtenByTheModel}: `), reason);
}

// A step may list only some options, in an order of its own. This says which option each of its letters stands for.
function keyToLetters(question, prompt) {
  const plain = (text) => text.toLowerCase().replace(/[\s_]+/g, " ").trim();
  const listings = [/^\(?([A-Z])[).] (.+)$/gm, /"([A-Z])": "((?:[^"\\]|\\.)*)"/g, /\((\d+)\) (.+?)(?= \(\d+\) | \\n|$)/gm];
  const letters = new Map();
  for (const listing of listings) {
    for (const [, letter, text] of prompt.matchAll(listing)) {
      const option = question.options.find((each) => plain(each.text) === plain(text));
      if (option) letters.set(letter, option.label);
    }
  }
  if ([...letters].every(([letter, label]) => letter === label)) return "";
  const pairs = [...letters].map(([letter, label]) => `(${letter}) is option ${label}`);
  return element("p", "key muted", `In this prompt and its reply, ${pairs.join(", ")}.`);
}

function describeCalls(question, where, calls) {
  if (calls === null) return element("p", "muted", `${where}: the prompts are in predictions.jsonl; the page has no room for them.`);
  if (!calls.length) return "";
  const text = (numbers) => numbers.map((number) => data.lines[number]).join("\n");
  const exchanges = calls.flatMap(([prompt, reply]) => [
    keyToLetters(question, text(prompt)),
    element("pre", "prompt", text(prompt)),
    element("pre", "reply", text(reply)),
  ]);
  return element("details", "calls", element("summary", "", `${where}: prompts and replies (${calls.length})`), ...exchanges);
}

function describePath(question, path) {
  const parts = [];
  for (const step of path.steps) {
    const where = path.title ? `${path.title}, ${step.title}` : step.title;
    for (const [option, html] of step.reasons) {
      parts.push(describeReason(option === null ? where : `${where}, ${question.options[option].label}`, html));
    }
    parts.push(describeCalls(question, where, step.calls));
  }
  if (path.note) parts.push(element("p", path.votes ? "muted" : "failed", path.title ? `${path.title}: ${path.note}` : path.note));
  return parts;
}

function describeReasoning(result, isMinor) {
  const { question, graph } = result;
  if (!graph) return element("p", "failed", result.error ?? "");
  return element("div", "",
    element("div", "graphs", ...drawGraph(question, graph, isMinor)),
    drawLegend(graph),
    ...graph.paths.flatMap((path) => describePath(question, path)));
}

function showQuestion(result, otherRun) {
  const { question } = result;
  const minor = minorOptions(result);
  const isMinor = (option) => minor.includes(option);
  const asked = element("div", "",
    element("p", "where muted", `Question ${result.number} (index ${result.number - 1})${question.id ? `, id ${question.id}` : ""}`),
    element("h3", "", question.question),
    describeDialogue(question),
    element("ul", "options", ...question.options.map((option) => describeOption(result, option, isMinor(option)))),
    minor.length ? unfoldButton(minor.length) : "",
    ...describeAnswer(result, otherRun));
  byId("detail").classList.add("folded");
  byId("detail").replaceChildren(asked, describeReasoning(result, isMinor));
}
