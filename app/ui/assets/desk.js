// The browser's half of the audit page. The server deals items ahead as finished HTML, so a key press never waits
// for it. Work stays in the browser's storage, and is sent again, until the server has acknowledged it.

// Nobody reads an item this fast, so such a key press was meant for the item before.
const UNSEEN_MS = 400;
const RESEND_MS = 3000;
// Keeps the server's claims on the dealt items alive.
const HEARTBEAT_MS = 240000;
const CARDS_NAMED = 50;
const LABELS = { 1: "needed", 2: "not_asked", 3: "redundant" };
// prettier-ignore
const KEYS = {
  enter: "save", a: "rest", d: "docs", s: "skip", u: "undo", "/": "search", n: "note",
  arrowleft: "back", b: "back", arrowright: "forward", f: "forward",
  arrowup: "up", k: "up", arrowdown: "down", j: "down",
};

class Desk {
  constructor(root, data) {
    this.root = root;
    this.parts = Object.fromEntries([...root.querySelectorAll("[data-part]")].map((e) => [e.dataset.part, e]));
    this.prefix = `goldsift:${data.scope}:`;
    this.queue = data.queue;
    this.cards = new Map();
    // One entry for each submission, so that two tabs never overwrite each other's.
    this.outbox = Object.keys(localStorage).filter((name) => name.startsWith(`${this.prefix}out:`)).sort()
      .map((name) => JSON.parse(localStorage[name]));
    this.at = this.recall(`at:${this.queue}`);
    this.sentAt = this.outbox.length || this.at !== null ? 0 : Date.now();
    this.listen();
    root.focus({ preventScroll: true });
  }

  recall(name) { return JSON.parse(localStorage.getItem(this.prefix + name)); }
  keep(name, value) { localStorage.setItem(this.prefix + name, JSON.stringify(value)); }
  forget(name) { localStorage.removeItem(this.prefix + name); }
  get draftName() { return `draft:${this.queue}:${this.at}`; }

  listen() {
    const stop = new AbortController();
    document.addEventListener("keydown", (e) => this.root.isConnected && this.onKey(e), { capture: true, signal: stop.signal });
    this.root.addEventListener("click", (event) => this.onClick(event));
    this.parts.note.addEventListener("input", () => this.change({ note: this.parts.note.value.toWellFormed() }));
    this.parts.search.addEventListener("input", () => { this.pick = 0; this.picking = false; this.send(); this.drawHits(); });
    const timer = setInterval(() => {
      if (!this.root.isConnected) return clearInterval(timer), stop.abort();
      const waiting = this.outbox.length || (this.at !== null && !this.card);
      if (Date.now() - this.sentAt > (waiting ? RESEND_MS : HEARTBEAT_MS)) this.send();
      this.drawSaving();
    }, 500);
  }

  send() {
    this.sentAt = Date.now();
    // After the paint, since talking to the server makes Streamlit redraw.
    clearTimeout(this.sending);
    this.sending = setTimeout(() => {
      const { outbox, at } = this;
      const held = [...this.cards.keys()].slice(-CARDS_NAMED);
      this.post("request", { outbox, held, at, query: this.parts.search.value, sent: Date.now() });
    }, 30);
  }

  receive(data, post) {
    this.data = data;
    this.post = post;
    for (const key of data.acknowledged) this.forget(`out:${key}`);
    this.outbox = this.outbox.filter(({ key }) => !data.acknowledged.includes(key));
    for (const [item, card] of Object.entries(data.cards)) {
      // The server's card is out of date while work on it is still in the outbox.
      if (!this.outbox.some((sent) => sent.item === item)) this.cards.set(item, card);
    }
    if (data.problem) Object.assign(this.parts.problem, { hidden: false, textContent: data.problem });
    this.parts.bar.style.width = `${100 * data.share}%`;
    this.parts.progress.textContent = data.progress;
    const { history, upcoming } = this.lists();
    const stays = history.includes(this.at) || upcoming.includes(this.at);
    if (data.opened?.at > (this.recall("opened") ?? 0)) {
      this.keep("opened", data.opened.at);
      this.show(data.opened.item);
    } else if (!stays || !this.card) this.show(stays ? this.at : upcoming[0]);
    this.drawSaving();
    this.drawHits();
    if (this.picking) this.addHit();
  }

  // The server's lists as they will be once it has the outbox.
  lists() {
    let { history, upcoming, skipped } = this.data;
    for (const { item, action } of this.outbox.filter(({ queue }) => queue === this.queue)) {
      [history, upcoming, skipped] = [history, upcoming, skipped].map((list) => list.filter((other) => other !== item));
      action === "undo" ? upcoming.unshift(item) : history.push(item);
      if (action === "skip") skipped.push(item);
    }
    return { history, upcoming, skipped };
  }

  show(item = null) {
    const { head, body, empty, note, search } = this.parts;
    const { history, skipped } = this.lists();
    this.at = item;
    this.keep(`at:${this.queue}`, item);
    this.card = this.cards.get(item);
    this.shownAt = performance.now();
    head.hidden = body.hidden = !this.card;
    empty.hidden = Boolean(this.card);
    empty.textContent = item === null && !this.outbox.length ? this.data.ending : "Waiting for the server…";
    this.root.dataset.item = this.card ? item : "";
    this.hint("");
    if (!this.card) return;
    this.work = this.recall(this.draftName) ?? this.card.work;
    head.innerHTML = this.card.head;
    const state = skipped.includes(item) ? "you skipped this" : "you saved this; Enter saves changes";
    Object.assign(head.querySelector("[data-part=state]"), { hidden: !history.includes(item), textContent: state });
    note.value = this.work.note;
    search.value = "";
    this.row = this.pick = 0;
    this.picking = false;
    this.drawRows();
    this.drawHits();
    this.root.closest("[data-testid=stMain]").scrollTop = 0;
  }

  get rows() { return [...this.card.rows, ...this.work.added]; }

  change(changes) {
    this.work = { ...this.work, ...changes };
    this.keep(this.draftName, this.work);
    this.hint("");
    this.drawMarks();
  }

  hint(text) { this.parts.hint.textContent = text; }

  drawRows() {
    this.parts.tools.innerHTML = this.rows.map((row) => row.html).join("");
    this.drawMarks();
  }

  drawMarks() {
    [...this.parts.tools.children].forEach((element, row) => {
      element.classList.toggle("focused", row === this.row);
      for (const button of element.querySelectorAll("[data-label]")) {
        button.ariaPressed = button.dataset.label === this.work.marks[this.rows[row].id];
      }
    });
    for (const span of this.parts.head.querySelectorAll("[data-tags]")) {
      span.className = ["clause", "word"].filter((kind) => span.dataset.tags.split(" ").includes(kind + this.row)).join(" ");
    }
  }

  get hits() {
    const query = this.parts.search.value;
    if (query) return query === this.data.query ? this.data.hits : null;
    return this.card.suggestions.filter((hit) => !this.rows.some(({ id }) => id === hit.row.id));
  }

  drawHits() {
    const hits = this.card && this.hits;
    if (!hits) return;
    const title = this.parts.search.value ? (hits.length ? "" : "No tool matches.") : hits.length ? "Possibly missing" : "";
    this.parts.hits.innerHTML = (title && `<div class="gs-label">${title}</div>`) +
      hits.map(({ html }, at) => `<div data-hit="${at}" class="${at === this.pick ? "picked" : ""}">${html}</div>`).join("");
  }

  drawSaving() {
    const late = this.outbox.length && Date.now() - parseInt(this.outbox[0].key) > RESEND_MS;
    const waiting = late ? `${this.outbox.length} kept in this browser until the server answers` : "Saving…";
    this.parts.saving.textContent = this.outbox.length ? waiting : "All saved";
    this.parts.saving.className = `gs-chip gs-end ${late ? "warn" : this.outbox.length ? "" : "good"}`;
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const key = event.key.toLowerCase();
    const { search, note } = this.parts;
    if (event.target === search || event.target === note) {
      const step = { arrowdown: 1, arrowup: -1 }[key];
      if (key === "escape" || (key === "enter" && event.target === note)) this.leaveField();
      else if (key === "enter") this.addHit();
      else if (step && this.hits?.length) this.pick = (this.pick + step + this.hits.length) % this.hits.length;
      else return;
      this.drawHits();
    } else {
      // By position too, for layouts such as the French one, where digits need Shift.
      const label = LABELS[key] ?? (KEYS[key] ? null : LABELS[event.code.replace("Digit", "")]);
      const foreign = key === "enter" ? "input, textarea, a, button" : "input, textarea, [role=menu]";
      if (!(label || KEYS[key]) || (event.target.closest(foreign) && !this.root.contains(event.target))) return;
      if (label) event.repeat || this.mark(label);
      else if (!event.repeat || key.startsWith("arrow")) this.act(KEYS[key]);
    }
    event.preventDefault();
    event.stopPropagation();
  }

  onClick({ target }) {
    const [tool, label, action, hit] = [".gs-tool", "[data-label]", "[data-action]", "[data-hit]"].map((s) => target.closest(s));
    if (tool) this.focusRow([...this.parts.tools.children].indexOf(tool));
    if (label) this.mark(label.dataset.label);
    if (action) this.act(action.dataset.action);
    if (hit) (this.pick = Number(hit.dataset.hit)), this.addHit();
  }

  act(action) {
    const { history, upcoming, skipped } = this.lists();
    const at = history.includes(this.at) ? history.indexOf(this.at) : history.length;
    if (action === "back") return at ? this.go(history[at - 1]) : this.hint("This is your first item.");
    if (action === "forward") return at < history.length && this.go(history[at + 1] ?? upcoming[0]);
    if (action === "undo") return history.length ? this.undo(history[at] ?? history.at(-1)) : this.hint("Nothing to undo.");
    if (action === "docs") return this.root.classList.toggle("with-docs");
    if (!this.card) return;
    if (action === "up" || action === "down") return this.focusRow(this.row + (action === "up" ? -1 : 1));
    if (action === "search" || action === "note") return this.parts[action].focus();
    const unmarked = this.rows.filter(({ id }) => !Object.hasOwn(this.work.marks, id));
    if (action === "rest") return unmarked.forEach((row) => ((this.row = this.rows.indexOf(row)), this.mark("needed")));
    if (performance.now() - this.shownAt < UNSEEN_MS) return this.hint("This is a new item: read it first.");
    if (action === "skip" && at < history.length && !skipped.includes(this.at)) return this.act("forward");
    if (action === "save" && unmarked.length) {
      this.focusRow(this.rows.indexOf(unmarked[0]));
      return this.hint("Mark every tool first.");
    }
    const marks = Object.fromEntries(this.rows.map(({ id }) => [id, this.work.marks[id]]));
    this.submit({ action, item: this.at, marks: action === "save" ? marks : {}, note: this.work.note });
    this.cards.get(this.at).work = this.work;
    if (action === "save") this.forget(this.draftName);
    this.go(this.lists().upcoming[0]);
  }

  undo(item) {
    if (performance.now() - this.undoneAt < UNSEEN_MS) return;
    this.undoneAt = performance.now();
    // The marks come back as a draft, so that a slip takes one key to mend.
    if (this.cards.has(item)) this.keep(`draft:${this.queue}:${item}`, this.cards.get(item).work);
    this.submit({ action: "undo", item });
    this.go(item);
    this.hint("Undone.");
  }

  submit(fields) {
    // Keys sort in the order of submission.
    this.clock = Math.max(Date.now(), (this.clock ?? 0) + 1);
    const submission = { key: `${this.clock}-${Math.random().toString(36).slice(2)}`, queue: this.queue, ...fields };
    this.keep(`out:${submission.key}`, submission);
    this.outbox = [...this.outbox, submission];
    this.parts.problem.hidden = true;
    this.drawSaving();
  }

  go(item) {
    this.show(item);
    this.send();
  }

  focusRow(row) {
    this.row = Math.max(0, Math.min(row, this.rows.length - 1));
    this.drawMarks();
    this.parts.tools.children[this.row]?.scrollIntoView({ block: "nearest" });
  }

  mark(label) {
    const button = this.card && this.parts.tools.children[this.row]?.querySelector(`[data-label=${label}]`);
    if (!button) return;
    if (button.disabled) return this.hint("A name outside the catalog can only be marked not asked.");
    this.change({ marks: { ...this.work.marks, [this.rows[this.row].id]: label } });
    this.focusRow(this.row + 1);
  }

  addHit() {
    // Enter may come before the server's answer to the search.
    this.picking = !this.hits;
    const row = this.hits?.[this.pick]?.row;
    if (!row) return;
    if (!this.rows.some(({ id }) => id === row.id)) this.work = { ...this.work, added: [...this.work.added, row] };
    this.drawRows();
    this.change({ marks: { ...this.work.marks, [row.id]: "needed" } });
    this.focusRow(this.rows.findIndex(({ id }) => id === row.id));
    this.leaveField();
    this.drawHits();
  }

  leaveField() {
    this.parts.search.value = "";
    this.pick = 0;
    this.picking = false;
    this.root.focus({ preventScroll: true });
  }
}

export default function ({ data, parentElement, setStateValue }) {
  const root = parentElement.querySelector(".gs-desk");
  root.desk ??= new Desk(root, data);
  root.desk.receive(data, setStateValue);
}
