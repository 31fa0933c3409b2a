const Z_95 = 1.959964;

/** Wilson's score interval for a share seen in `size` trials. */
function wilson(share, size) {
  const pull = Z_95 ** 2 / size;
  const centre = (share + pull / 2) / (1 + pull);
  const half = (Z_95 * Math.sqrt((share * (1 - share) + pull / 4) / size)) / (1 + pull);
  return [Math.max(centre - half, 0), Math.min(centre + half, 1)];
}

/**
 * One class's precision from its strata, each `{events, reviewed, confirmed}`.
 *
 * A stratum counts by its events, not by how many of them were drawn. The interval is Wilson's at
 * Kish's effective sample size, corrected for a finite population, so it closes once every event
 * is reviewed. A stratum with no verdict may hold anything: it widens the interval by its whole
 * weight, and there is no estimate yet.
 */
function precisionOf(strata) {
  const sum = (some, term) => some.reduce((total, stratum) => total + term(stratum), 0);
  const heard = strata.filter((stratum) => stratum.reviewed > 0);
  const events = sum(strata, (s) => s.events);
  const heardEvents = sum(heard, (s) => s.events);
  const reviewed = sum(heard, (s) => s.reviewed);
  if (!reviewed) return { events, reviewed, estimate: null, low: 0, high: 1 };

  const share = sum(heard, (s) => (s.events * s.confirmed) / s.reviewed) / heardEvents;
  const spread = sum(heard, (s) => (s.events * (s.events - s.reviewed)) / s.reviewed);
  const [low, high] = wilson(share, heardEvents ** 2 / spread);
  const weight = heardEvents / events;
  const estimate = weight === 1 ? share : null;
  return { events, reviewed, estimate, low: weight * low, high: weight * high + 1 - weight };
}

/** `[label, precision]` for each class. */
function precisionByClass(strata, items, marks) {
  const counted = strata.map((stratum) => ({ ...stratum, reviewed: 0, confirmed: 0 }));
  for (const item of items.filter((each) => each.stratum !== null && marks.of(each))) {
    counted[item.stratum].reviewed += 1;
    counted[item.stratum].confirmed += marks.of(item).verdict === "confirmed";
  }
  const byClass = new Map(strata.map((stratum) => [stratum.label, []]));
  for (const stratum of counted) byClass.get(stratum.label).push(stratum);
  return [...byClass].map(([label, own]) => [label, precisionOf(own)]);
}
