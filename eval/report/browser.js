// The filters and the list of questions. They and the open question are kept in the address, so links and Back work.

const PAGE_SIZE = 100;
const FILTERS = ["search", "run", "against", "show", "tag", "kind"];
// A filter's control has the same id as its key in the address.
const DEFAULTS = { search: "", run: "0", against: "", show: "all", tag: "", kind: "", question: "" };
let view = { ...DEFAULTS };
let matches = [];
let open = null;

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.entries(DEFAULTS).map(([key, value]) => [key, given.get(key) ?? value]));
}

function addressOf(wanted) {
  return `#${new URLSearchParams(Object.entries(wanted).filter(([key, value]) => value !== DEFAULTS[key]))}`;
}

// With `replace`, Back passes over this change.
function go(changes, replace = false) {
  const before = addressOf(view);
  show({ ...view, ...changes });
  if (addressOf(view) !== before) history[replace ? "replaceState" : "pushState"](null, "", addressOf(view));
}

// Every run but the shown one. Its reference comes first.
function offerOtherRuns() {
  const run = data.runs[view.run];
  const others = data.runs.filter((each) => each !== run);
  others.sort((one, other) => (other.label === run.reference) - (one.label === run.reference));
  byId("against").replaceChildren(...others.map((each) => new Option(each.label, data.runs.indexOf(each))));
}

// A value that its control does not offer goes back to the default.
function setControls() {
  for (const key of FILTERS) {
    if (key === "against") offerOtherRuns();
    const control = byId(key);
    if (control.value !== view[key]) control.value = view[key];
    if (control.selectedIndex === -1) {
      view[key] = DEFAULTS[key];
      control.selectedIndex = 0;
    }
  }
}

const otherRun = () => data.runs[byId("against").value];

// With a tag, each choice is about that tag alone.
function fitsShow(result) {
  const options = result.question.options.filter((option) => !view.tag || option.tag === view.tag);
  const outcomes = options.map((option) => outcome(result, option));
  const isWrong = outcomes.includes("missed") || outcomes.includes("wrongly-given");
  const isAboutTag = !view.tag || options.some((option) => outcome(result, option) || result.question.answer.includes(option.index));
  switch (view.show) {
    case "all": return isAboutTag;
    case "right": return isAboutTag && Boolean(result.answer) && !isWrong;
    case "wrong": return isWrong;
    case "failed": return isAboutTag && !result.answer;
    case "disagree": return disagree(result, counterpart(result, otherRun()), options);
    default: return outcomes.includes(view.show);
  }
}

function findMatches() {
  const words = view.search.toLowerCase().split(/\s+/).filter(Boolean);
  const { results } = data.runs[view.run];
  matches = results.filter((result) =>
    fitsShow(result) &&
    (!view.kind || result.question.kind === view.kind) &&
    words.every((word) => searchText(result.question).includes(word)));
  byId("count").textContent = `${matches.length} of ${results.length}`;
  byId("list").replaceChildren();
}

function errorText(result) {
  if (!result.answer) return result.error ?? "";
  const parts = [];
  for (const kind of ["missed", "wrongly-given"]) {
    const names = optionsWith(result, kind).map((option) => option.tag ?? option.label);
    if (names.length) parts.push(`${MARKS[kind]}: ${names.join(", ")}`);
  }
  return parts.join(" · ");
}

function listItem(result) {
  const { question } = result;
  const heading = element("div", "muted", `${result.number} · `, element("span", status(result), status(result)), question.id ? ` · ${question.id}` : "");
  const item = element("button", "item", heading,
    isShared(question.question) ? "" : element("div", "", question.question),
    element("div", "", question.target || question.dialogue[0]),
    status(result) === "right" ? "" : element("div", "error", errorText(result)));
  item.addEventListener("click", () => go({ question: String(result.number) }));
  return item;
}

function listUpTo(count) {
  const list = byId("list");
  for (const result of matches.slice(list.children.length, count)) list.append(listItem(result));
  byId("more").hidden = list.children.length >= matches.length;
}

// Scrolls the list alone, and leaves the page where it is.
function keepInSight(item) {
  const side = byId("side");
  const highest = item.offsetTop + item.offsetHeight - side.clientHeight;
  side.scrollTop = Math.min(item.offsetTop, Math.max(side.scrollTop, highest));
}

function openQuestion() {
  open = matches.find((result) => String(result.number) === view.question) ?? matches[0];
  const place = matches.indexOf(open);
  listUpTo(PAGE_SIZE * (1 + Math.floor(Math.max(place, 0) / PAGE_SIZE)));
  if (!open) {
    byId("detail").replaceChildren(element("p", "muted", "No question matches."));
    return;
  }
  const item = byId("list").children[place];
  byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
  item.setAttribute("aria-current", "true");
  keepInSight(item);
  showQuestion(open, otherRun());
}

function show(wanted) {
  const filtersChanged = !open || FILTERS.some((key) => wanted[key] !== view[key]);
  view = wanted;
  setControls();
  if (filtersChanged) findMatches();
  openQuestion();
}

function onFilter({ target }) {
  const changes = { [target.id]: target.value };
  // Another run shows the same question, beside that run's own reference.
  if (target.id === "run") changes.against = "";
  if (!["run", "against"].includes(target.id)) changes.question = "";
  const isStillTyping = target.id === "search" && view.search !== "" && target.value !== "";
  go(changes, isStillTyping);
}

function isInSight(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

// Up and down go on scrolling the page while the list is out of sight, and a control keeps the keys that it uses.
function onKey(event) {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  const isVertical = ["ArrowDown", "ArrowUp"].includes(event.key);
  if (!step || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (event.target.matches(isVertical ? "select" : "select, input")) return;
  if (isVertical && !isInSight(byId("side"))) return;
  const place = matches.indexOf(open) + step;
  if (!matches[place]) return;
  event.preventDefault();
  go({ question: String(matches[place].number) }, true);
  byId("list").children[place].focus({ preventScroll: true });
}

function followAddress() {
  show(viewInAddress());
  if (location.hash.length > 1) byId("questions").scrollIntoView();
}

function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // This goes there even if the address is the same as before.
  if (link.hash !== location.hash) history.pushState(null, "", link.hash);
  followAddress();
}

function offerFilters() {
  const kinds = new Set(data.questions.map((question) => question.kind));
  data.runs.forEach((run, index) => byId("run").add(new Option(run.label, index)));
  tagNames.forEach((name) => byId("tag").add(new Option(name, name)));
  kinds.forEach((kind) => byId("kind").add(new Option(kind)));
  const useful = { run: data.runs.length > 1, against: data.runs.length > 1, tag: tagNames.size > 0, kind: kinds.size > 1 };
  for (const [id, isUseful] of Object.entries(useful)) byId(id).closest("label").hidden = !isUseful;
  if (!useful.against) byId("show").querySelector("[value=disagree]").remove();
}

offerFilters();
byId("filters").addEventListener("input", onFilter);
byId("more").addEventListener("click", () => listUpTo(byId("list").children.length + PAGE_SIZE));
document.addEventListener("keydown", onKey);
document.addEventListener("click", followLink);
addEventListener("popstate", () => show(viewInAddress()));
followAddress();
