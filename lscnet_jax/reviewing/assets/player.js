const byId = (id) => document.getElementById(id);

/** Users' text enters the page only here and through `textContent`, never as markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function placed(made, fractions) {
  for (const [side, fraction] of Object.entries(fractions)) made.style[side] = `${100 * fraction}%`;
  return made;
}

/** A time in a file, as `m:ss` or `h:mm:ss`. */
function clock(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const padded = (value, places = 0) => (value < 10 ? "0" : "") + value.toFixed(places);
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(rounded % 60, decimals)}`;
}

/** The current item's spectrogram, axes and sound. */
class Player {
  #sound = byId("sound");
  #item = null;

  constructor(onFailure) {
    for (const name of ["play", "pause", "emptied"]) {
      this.#sound.addEventListener(name, () => this.#follow());
    }
    this.#sound.addEventListener("error", onFailure);
    addEventListener("resize", () => this.#item && this.#drawTimes());
    byId("picture").addEventListener("click", (event) => {
      const box = byId("picture").getBoundingClientRect();
      this.play(((event.clientX - box.left) / box.width) * this.#seconds);
    });
  }

  get #seconds() {
    return this.#item.excerpt.end - this.#item.excerpt.start;
  }

  #across(time) {
    return Math.min((time - this.#item.excerpt.start) / this.#seconds, 1);
  }

  #drawTimes() {
    const { start, end } = this.#item.excerpt;
    const room = Math.max(byId("times").clientWidth / 70, 2);
    const step = [0.1, 0.2, 0.5, 1, 2].find((each) => this.#seconds / each <= room) ?? 5;
    const ticks = [];
    for (let count = Math.ceil(start / step); count * step < end; count++) {
      const left = this.#across(count * step);
      const tick = element("span", {}, clock(count * step, step < 1 ? 1 : 0));
      // At the left edge it would run into the unit, and at the right out of the page.
      if (left > 0.04 && left < 0.95) ticks.push(placed(tick, { left }));
    }
    byId("times").replaceChildren(...ticks);
  }

  #follow() {
    const isPlaying = !this.#sound.paused;
    byId("play-word").textContent = isPlaying ? "Stop" : "Play";
    byId("playhead").hidden = !isPlaying;
    if (!isPlaying) return;
    placed(byId("playhead"), { left: this.#sound.currentTime / this.#seconds });
    requestAnimationFrame(() => this.#follow());
  }

  show(item) {
    if (item === this.#item) return;
    this.#sound.pause();
    this.#item = item;
    if (!item) return;
    const { end, itemEnd, ticks } = item.excerpt;
    const base64 = (kind) => byId(`${kind}-${item.index}`).textContent;
    byId("spectrogram").src = `data:image/jpeg;base64,${base64("jpeg")}`;
    const bytes = Uint8Array.from(atob(base64("webm")), (letter) => letter.charCodeAt(0));
    const earlier = this.#sound.src;
    this.#sound.src = URL.createObjectURL(new Blob([bytes], { type: "audio/webm" }));
    URL.revokeObjectURL(earlier);

    placed(byId("span"), { left: this.#across(item.start), right: 1 - this.#across(itemEnd) });
    byId("frequencies").replaceChildren(
      ...ticks.map(([hz, bottom]) => placed(element("span", {}, String(hz / 1000)), { bottom })),
    );
    this.#drawTimes();
    const seconds = (until) => `${(until - item.start).toFixed(1)} s`;
    byId("caption").textContent =
      itemEnd > end + 0.05
        ? `This is the first ${seconds(end)} of ${seconds(itemEnd)}. Your verdict covers all of it.`
        : "The white frame marks the item. Click the picture to play from there.";
    this.#follow();
  }

  play(fromSeconds = 0) {
    if (!this.#item) return;
    this.#sound.currentTime = fromSeconds;
    // It is refused when the listener has moved on already; real failures raise `error`.
    this.#sound.play().catch(() => {});
  }

  toggle() {
    if (this.#sound.paused) this.play();
    else this.#sound.pause();
  }
}
