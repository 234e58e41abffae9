// Chooses the colours of a timeline's spans, and says what they mean.

/** @typedef {import("./lanes.js").Span} Span */
/** @typedef {{toneOf: (span: Span) => string, capOf: (span: Span) => string | undefined, entries: {text: string, tone: string, shape?: string}[]}} Palette */

/** @type {Record<string, string>} */
const harmTones = { "under notice": "plum", preempted: "plum", failed: "madder", "out of memory": "madder", "time limit": "clay", lost: "ink" };
/** @type {Record<string, string>} */
const stateTones = { running: "indigo", idle: "saffron", finished: "pale", completed: "pale", released: "slate", unused: "slate", ...harmTones };
const appTones = ["indigo", "teal", "sky", "clay", "moss", "pale"];

/** @param {Span[]} spans */
function statesIn(spans) {
  return new Set(spans.map((span) => span.state));
}

/** @param {Set<string>} states */
function reservedEntry(states) {
  return states.has("reserved") ? [{ text: "reserved", tone: "saffron", shape: "hatch" }] : [];
}

/** @param {Span[]} spans @returns {Palette} */
export function byState(spans) {
  const states = statesIn(spans);
  return {
    // Only the end of an idle container's span is idle.
    toneOf: (span) => stateTones[span.state === "idle" ? "running" : span.state] ?? "saffron",
    capOf: () => undefined,
    entries: [...Object.entries(stateTones).filter(([state]) => states.has(state)).map(([text, tone]) => ({ text, tone })), ...reservedEntry(states)],
  };
}

/** Gives the busiest few apps a colour each, and marks harm at a span's end. @param {Span[]} spans @returns {Palette} */
export function byApp(spans) {
  const apps = [...Map.groupBy(spans, (span) => span.app)].sort(([, a], [, b]) => b.length - a.length).map(([app]) => app);
  const tones = new Map(apps.slice(0, appTones.length).map((app, i) => [app, appTones[i]]));
  const states = statesIn(spans);
  return {
    toneOf: (span) => tones.get(span.app) ?? "slate",
    capOf: (span) => harmTones[span.state],
    entries: [
      ...[...tones].map(([text, tone]) => ({ text, tone })),
      ...(apps.length > tones.size ? [{ text: "other apps", tone: "slate" }] : []),
      ...Object.entries(harmTones).filter(([state]) => states.has(state)).map(([text, tone]) => ({ text, tone, shape: "tick" })),
      ...reservedEntry(states),
    ],
  };
}
