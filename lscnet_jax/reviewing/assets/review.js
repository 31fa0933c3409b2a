const content = JSON.parse(byId("content").textContent);
const items = content.items.map((item, index) => ({ ...item, index }));
const marks = new Marks(content.identity, items, () => draw());
const player = new Player(() => say("This browser cannot play the sound, which is Opus in WebM."));
let current = null;

const FILTERS = ["class-filter", "verdict-filter", "file-filter"];
const SYMBOLS = { unreviewed: "·", confirmed: "✓", rejected: "✕", relabelled: "→" };
const ORDERS = {
  given: (a, b) => a.index - b.index,
  lowest: (a, b) => a.probability - b.probability,
  highest: (a, b) => b.probability - a.probability,
  time: byFileAndTime,
};

const percent = (share) => `${Math.round(100 * share)}%`;
const verdictOf = (item) => marks.of(item)?.verdict ?? "unreviewed";
const say = (message) => (byId("status").textContent = message);

// What is listed

const inOrder = () => [...items].sort(ORDERS[byId("order").value]);

function passes(item) {
  const [label, verdict, file] = FILTERS.map((id) => byId(id).value);
  return (
    (!label || label === item.label || label === marks.of(item)?.label) &&
    (!verdict || verdict === verdictOf(item)) &&
    item.path.toLowerCase().includes(file.toLowerCase())
  );
}

/** The model's classes, and those that the listener has added. */
function knownClasses() {
  const added = items.map((item) => marks.of(item)?.label).filter(Boolean);
  return [...new Set([...content.classes, ...added])];
}

// Drawing

const rows = items.map((item) => {
  const cells = ["", "", percent(item.probability)].map((text) => element("span", {}, text));
  const row = element("div", { id: `row-${item.index}`, onclick: () => go(item) }, ...cells);
  row.setAttribute("role", "option");
  return row;
});

function drawRow(item) {
  const [row, verdict] = [rows[item.index], verdictOf(item)];
  const text = verdict === "relabelled" ? `${marks.of(item).label} (was ${item.label})` : item.label;
  if (row.className !== verdict || row.children[1].textContent !== text) {
    row.className = verdict;
    row.children[0].textContent = SYMBOLS[verdict];
    row.children[1].textContent = text;
  }
  row.setAttribute("aria-selected", item === current);
  return row;
}

function drawList() {
  const list = byId("list");
  const listed = inOrder().filter(passes).map(drawRow);
  const isSame = listed.length === list.children.length;
  if (!isSame || listed.some((row, place) => row !== list.children[place])) {
    list.replaceChildren(...listed);
  }
  const row = rows[current?.index];
  list.setAttribute("aria-activedescendant", row?.id ?? "");
  if (!row?.isConnected) return;
  // Not `scrollIntoView`, which in a narrow window would scroll the picture away.
  const least = row.offsetTop + 3 * row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, least), row.offsetTop);
}

function drawItem() {
  byId("item").hidden = !current;
  byId("empty").hidden = Boolean(current);
  player.show(current);
  if (!current) return;
  const verdict = verdictOf(current);
  const [, folder, file] = current.path.match(/^(.*[/\\])?(.*)$/s);
  const guess = current.guess && `the model's guess is ${current.guess}`;
  const texts = {
    label: current.label,
    score: percent(current.probability),
    verdict: verdict === "relabelled" ? `relabelled as ${marks.of(current).label}` : verdict,
    doubt: guess ? `${current.doubt}: ${guess} (${percent(current.guessProbability)})` : current.doubt,
    where: `${file}, ${clock(current.start)} to ${clock(current.excerpt.itemEnd)}`,
    folder: `in ${folder}`,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  byId("verdict").className = `badge ${verdict}`;
  byId("accept").hidden = !current.guess;
}

function drawClasses() {
  const filter = byId("class-filter");
  const classes = knownClasses();
  const onPage = new Set(items.flatMap((item) => [item.label, marks.of(item)?.label]));
  const chosen = filter.value;
  const options = (labels) => labels.map((label) => new Option(label, label));
  byId("classes").replaceChildren(...options(classes));
  filter.replaceChildren(filter.options[0], ...options(classes.filter((c) => onPage.has(c))));
  filter.value = onPage.has(chosen) ? chosen : "";
}

function precisionRow([label, { events, reviewed, estimate, low, high }]) {
  const track = element("div", { className: "track" });
  if (reviewed) track.append(placed(element("span"), { left: low, right: 1 - high }));
  if (estimate !== null) track.append(placed(element("b"), { left: estimate }));
  const interval = reviewed === events ? "exact" : `${percent(low)} to ${percent(high)}`;
  const texts = [
    label,
    events.toLocaleString("en"),
    String(reviewed),
    estimate === null ? "not yet" : percent(estimate),
    reviewed ? interval : "",
  ];
  const cells = texts.map((text) => element("td", {}, text));
  return element("tr", {}, ...cells, element("td", { className: "chart" }, track));
}

const countLeft = () => items.filter((item) => !marks.of(item)).length;

function draw() {
  byId("left").textContent = `${countLeft()} of ${items.length} left`;
  byId("progress").value = items.length - countLeft();
  byId("undo").disabled = !marks.canUndo;
  byId("no-storage").hidden = marks.isKept;
  drawClasses();
  drawItem();
  drawList();
  const precisions = precisionByClass(content.strata, items, marks);
  byId("precision-rows").replaceChildren(...precisions.map(precisionRow));
}

// Actions

function go(item, { isSilent = false } = {}) {
  const hasMoved = item !== current;
  current = item ?? null;
  closeRelabelling();
  const choices = Object.fromEntries([...FILTERS, "order"].map((id) => [id, byId(id).value]));
  marks.view = { choices, key: current?.key, autoplay: byId("autoplay").checked };
  draw();
  if (hasMoved && !isSilent && byId("autoplay").checked) player.play();
}

function step(direction) {
  // The current item keeps its place, though its verdict may have filtered it out.
  const listed = inOrder().filter((item) => item === current || passes(item));
  go(listed[listed.indexOf(current) + direction] ?? current);
}

function applyFilters() {
  const listed = inOrder().filter(passes);
  go(listed.find((item) => !marks.of(item)) ?? listed[0], { isSilent: true });
}

function decide(verdict, label) {
  if (!current) return;
  marks.set(current, { verdict, label });
  const done = `${current.label}: ${verdict}${verdict === "relabelled" ? ` as ${label}` : ""}.`;
  say(countLeft() ? done : `${done} All are reviewed: save the table.`);
  const ordered = inOrder();
  const after = ordered.slice(ordered.indexOf(current) + 1).filter(passes);
  const unreviewed = [...after, ...ordered.filter(passes)].find((item) => !marks.of(item));
  go(unreviewed ?? after[0] ?? current);
}

function undo() {
  if (!marks.canUndo) return;
  const key = marks.undo();
  const item = items.find((each) => each.key === key);
  say(`Undone: ${item.label} is ${verdictOf(item)} again.`);
  go(item);
}

function save() {
  const reviewed = items.length - countLeft();
  if (!reviewed) return say("Nothing is reviewed yet, so there is nothing to save.");
  download(content.tableName, reviewTable(items, marks));
  say(`Saved ${reviewed} of ${items.length} to your downloads, as ${content.tableName}.`);
}

function openRelabelling() {
  if (!current) return;
  byId("relabelling").hidden = false;
  byId("new-label").value = "";
  byId("new-label").setCustomValidity("");
  byId("new-label").focus();
}

function closeRelabelling() {
  if (byId("relabelling").contains(document.activeElement)) document.activeElement.blur();
  byId("relabelling").hidden = true;
}

function relabel(event) {
  event.preventDefault();
  const input = byId("new-label");
  const typed = input.value.normalize().trim().replace(/\s+/g, " ");
  const alike = knownClasses().filter((label) => label.toLowerCase() === typed.toLowerCase());
  const label = alike.includes(typed) ? typed : (alike[0] ?? typed);
  if (!alike.length && /^$|^-|[,;|]/.test(label)) {
    // In the saved table, these would mean a negative example and several labels.
    input.setCustomValidity("A new class needs a name that has no , ; or | and no leading -");
    input.reportValidity();
  } else {
    decide(label === current.label ? "confirmed" : "relabelled", label);
  }
}

/** Each button's keys and action. */
const ACTIONS = {
  confirm: [["y"], () => decide("confirmed", current?.label)],
  reject: [["n"], () => decide("rejected")],
  relabel: [["r"], openRelabelling],
  accept: [["g"], () => current?.guess && decide("relabelled", current.guess)],
  cancel: [["escape"], closeRelabelling],
  play: [[" ", "p"], () => player.toggle()],
  previous: [["arrowleft", "k"], () => step(-1)],
  next: [["arrowright", "j"], () => step(1)],
  undo: [["u"], undo],
  save: [["s"], save],
};

/** The button that a key stands for, unless the focused control needs that key itself. */
function buttonFor(event) {
  const key = event.key?.toLowerCase();
  const isIn = (selector) => event.target.matches?.(selector);
  if (event.altKey || event.isComposing) return null;
  if (isIn("input:not([type=checkbox])") && key !== "escape") return null;
  if (event.ctrlKey || event.metaKey) return event.shiftKey ? null : { z: "undo", s: "save" }[key];
  if (key === " " && isIn("button, select, input, summary")) return null;
  if (key?.startsWith("arrow") && isIn("select")) return null;
  if (isIn("#list") && key === "arrowup") return "previous";
  if (isIn("#list") && key === "arrowdown") return "next";
  return Object.keys(ACTIONS).find((id) => ACTIONS[id][0].includes(key));
}

function onKey(event) {
  const id = buttonFor(event);
  if (!id) return;
  event.preventDefault();
  if (id === "cancel") document.activeElement?.blur();
  // A key that is held down must not judge items that nobody has heard.
  if (!event.repeat || id === "previous" || id === "next") ACTIONS[id][1]();
}

function start() {
  for (const [id, [, action]] of Object.entries(ACTIONS)) {
    byId(id).addEventListener("click", (event) => {
      // After a click with the mouse, Space should play and not press that button again.
      if (event.detail) byId(id).blur();
      action();
    });
  }
  for (const id of [...FILTERS, "order"]) byId(id).addEventListener("input", applyFilters);
  byId("autoplay").addEventListener("change", () => go(current));
  byId("relabelling").addEventListener("submit", relabel);
  byId("new-label").addEventListener("input", (event) => event.target.setCustomValidity(""));
  addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => marks.isKept || event.preventDefault());

  const { choices = {}, key, autoplay = true } = marks.view;
  drawClasses();
  for (const [id, value] of Object.entries(choices)) byId(id).value = value;
  byId("autoplay").checked = autoplay;
  const resumed = items.find((item) => item.key === key);
  if (resumed) go(resumed, { isSilent: true });
  else applyFilters();
}

start();
