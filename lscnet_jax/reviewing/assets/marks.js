/** The listener's verdicts and their history, kept in the browser under the page's identity. */
class Marks {
  // Each mark has its own entry, so that two tabs of one page do not overwrite each other.
  #prefix;
  #entries = new Map();
  #keys;
  isKept = true;

  constructor(identity, items, onChangeElsewhere) {
    this.#prefix = `lscnet-review:${identity}:`;
    this.#keys = new Set(items.map((item) => item.key));
    this.#load();
    addEventListener("storage", (event) => {
      if (!event.key?.startsWith(this.#prefix)) return;
      this.#entries.set(event.key.slice(this.#prefix.length), JSON.parse(event.newValue));
      onChangeElsewhere();
    });
  }

  #load() {
    try {
      for (const name of [...this.#keys, "history", "view"]) {
        this.#entries.set(name, JSON.parse(localStorage.getItem(this.#prefix + name)));
      }
    } catch {
      this.isKept = false;
    }
  }

  #store(name, value) {
    this.#entries.set(name, value);
    try {
      if (value === null) localStorage.removeItem(this.#prefix + name);
      else localStorage.setItem(this.#prefix + name, JSON.stringify(value));
    } catch {
      this.isKept = false;
    }
  }

  /** `{verdict, label}`, or null for an unreviewed item. */
  of(item) {
    return this.#entries.get(item.key) ?? null;
  }

  get #history() {
    return (this.#entries.get("history") ?? []).filter((step) => this.#keys.has(step.key));
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  set(item, mark) {
    this.#store("history", [...this.#history, { key: item.key, before: this.of(item) }]);
    this.#store(item.key, mark);
  }

  /** Takes back the latest verdict, and gives its item's key. */
  undo() {
    const history = this.#history;
    const step = history.pop();
    this.#store(step.key, step.before);
    this.#store("history", history);
    return step.key;
  }

  /** The filters and the current item. */
  get view() {
    return this.#entries.get("view") ?? {};
  }

  set view(view) {
    this.#store("view", view);
  }
}
