"use strict";
// The page's data, and what follows from it. A result is one run's answer to one question.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const tagNames = new Map(data.tags);

// Text enters the page as text nodes, so it can never be markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// Each shared part takes the place of its number.
const optionLists = data.optionLists.map((list) =>
  list.map(([text, label, key], index) => ({ index, text, label, key, tag: tagNames.get(key) })));
for (const question of data.questions) {
  question.options = optionLists[question.options];
  question.dialogue = data.dialogues[question.dialogue];
}
for (const run of data.runs) {
  run.results.forEach((result, index) => {
    result.question = data.questions[result.question];
    result.number = index + 1;
  });
  run.byPair = new Map(run.results.map((result) => [result.question.pair, result]));
}

// "hit", "wrongly-given" or "missed"; empty for an option that was rightly left out, or whose question failed.
function outcome(result, option) {
  if (!result.answer) return "";
  const selected = result.answer.includes(option.index);
  const right = result.question.answer.includes(option.index);
  if (selected) return right ? "hit" : "wrongly-given";
  return right ? "missed" : "";
}

function optionsWith(result, wanted) {
  return result.question.options.filter((option) => outcome(result, option) === wanted);
}

function status(result) {
  if (!result.answer) return "failed";
  return String(result.answer) === String(result.question.answer) ? "right" : "wrong";
}

// What another run made of the same question, if it was asked it.
function counterpart(result, run) {
  const inSamePlace = run?.results[result.number - 1];
  return inSamePlace?.question === result.question ? inSamePlace : run?.byPair.get(result.question.pair);
}

// The options of `question` that a result selects, though its run may have had them in another order. Null if it failed.
function selectedIn(question, result) {
  if (!result.answer) return null;
  const selected = result.answer.map((index) => result.question.options[index]);
  if (result.question.options === question.options) return selected;
  return question.options.filter((option) => selected.some((other) => other.key === option.key));
}

// Whether two results differ on any of these options, or only one of them failed.
function disagree(result, other, options) {
  const selected = (each) => selectedIn(result.question, each)?.filter((option) => options.includes(option));
  const indexes = (each) => String(selected(each)?.map((option) => option.index));
  return Boolean(other) && indexes(result) !== indexes(other);
}

// A question or an option that most rows have tells none of them apart.
const timesAsked = new Map();
for (const { question, options } of data.questions) {
  for (const text of new Set([question, ...options.map((option) => option.text)])) {
    timesAsked.set(text, (timesAsked.get(text) ?? 0) + 1);
  }
}
const isShared = (text) => timesAsked.get(text) > Math.max(1, data.questions.length / 2);

function searchText(question) {
  if (question.searchText === undefined) {
    const options = question.options.filter((option) => !option.tag).map((option) => option.text);
    const own = [question.question, ...options].filter((text) => !isShared(text));
    question.searchText = [question.id, question.target, ...own, ...question.dialogue].join("\n").toLowerCase();
  }
  return question.searchText;
}
