// Lays a timeline out: its spans in groups, and each group in lanes where none overlap.
import { clamp } from "./canvas.js";
import { byName } from "./format.js";

/**
 * These are as timeline.go describes them.
 * @typedef {{container?: number, app: string, key: string, node: string, start: number, end?: number, state: string, idle_since?: number}} Span
 * @typedef {{spans: Span[], marks?: {at: number, until: number, text: string}[], end: number, epoch?: number, omitted?: number}} Timeline
 */

/** @typedef {{groups: {name: string, top: number}[], lanes: {top: number, spans: Span[]}[], laneHeight: number, height: number}} Layout */

const groupPadding = 5;
const leastGroupHeight = 14;

/**
 * @param {Span[]} spans
 * @param {(span: Span) => string} groupOf
 * @param {number} room the height to fit, for which lanes get thinner up to a point
 * @returns {Layout}
 */
export function layOut(spans, groupOf, room) {
  const packed = [...Map.groupBy(spans, groupOf)].sort(([a], [b]) => byName(a, b)).map(([name, members]) => ({ name, lanes: pack(members) }));
  const count = packed.reduce((sum, group) => sum + group.lanes.length, 0);
  // Lanes that are thinner than a typical group's name needs would save no room.
  const thinnest = clamp(Math.floor((leastGroupHeight * packed.length) / (count || 1)), 3, leastGroupHeight);
  const laneHeight = clamp(Math.floor((room - 2 * groupPadding * packed.length) / (count || 1)), thinnest, 18);

  /** @type {Layout} */
  const layout = { groups: [], lanes: [], laneHeight, height: 0 };
  for (const { name, lanes } of packed) {
    const height = Math.max(lanes.length * laneHeight, leastGroupHeight) + 2 * groupPadding;
    const first = layout.height + Math.ceil((height - lanes.length * laneHeight) / 2);
    layout.groups.push({ name, top: layout.height });
    lanes.forEach((members, i) => layout.lanes.push({ top: first + i * laneHeight, spans: members }));
    layout.height += height;
  }
  return layout;
}

/** Sweeps through time, giving each span a lane that an earlier one has left. @param {Span[]} spans */
function pack(spans) {
  // A span of no length must still start before it ends.
  const endOf = (/** @type {Span} */ span) => Math.max(span.end ?? Number.MAX_VALUE, span.start + 0.001);
  const orderOf = (/** @type {Span} */ span) => span.container ?? Number.MAX_SAFE_INTEGER;
  const byEnd = spans.toSorted((a, b) => endOf(a) - endOf(b));
  /** @type {Map<Span, Span[]>} */
  const laneOf = new Map();
  /** @type {Span[][]} */
  const lanes = [], free = [];
  let ended = 0;
  for (const span of spans.toSorted((a, b) => a.start - b.start || orderOf(a) - orderOf(b))) {
    while (endOf(byEnd[ended]) <= span.start) free.push(laneOf.get(byEnd[ended++]) ?? []);
    const lane = free.pop() ?? lanes[lanes.push([]) - 1];
    lane.push(span);
    laneOf.set(span, lane);
  }
  return lanes;
}

/** Finds the span of a lane that is nearest to a time. @param {Span[]} lane @param {number} time */
export function nearest(lane, time) {
  const distance = (/** @type {Span} */ span) => Math.max(span.start - time, time - (span.end ?? Infinity), 0);
  return lane.reduce((best, span) => (distance(span) <= distance(best) ? span : best));
}
