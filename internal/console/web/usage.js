// How much of something is in use, as a figure and as a bar.
import { h } from "./dom.js";

/** @typedef {import("./format.js").Amounts} Amounts */

/** The measure that takes, for each thing, whichever resource it has used most of. */
export const fullest = "fullest";

/** Names the resources that any of some amounts has, cpu and memory first. @param {Amounts[]} amounts */
export function resourcesIn(amounts) {
  return [...new Set(["cpu", "memory", ...amounts.flatMap(Object.keys)])];
}

/** Reads one resource, even if it is named like a property of every object. @param {Amounts} amounts @param {string} resource */
export function amountOf(amounts, resource) {
  return Object.hasOwn(amounts, resource) ? amounts[resource] : 0;
}

/**
 * @param {{used: Amounts, capacity: Amounts}} holder
 * @param {string} measure a resource, or fullest
 * @returns {number} from 0 to 1
 */
export function fullness({ used, capacity }, measure) {
  const part = (/** @type {string} */ resource) => Math.min(amountOf(used, resource) / (amountOf(capacity, resource) || 1), 1);
  return measure === fullest ? Math.max(0, ...Object.keys(used).map(part)) : part(measure);
}

/**
 * @param {{used: number, reserved: number, guaranteed?: number, share?: number, max?: number}} figures
 * @param {number} scale the amount at the bar's right end
 * @param {string} label all that it shows, in words
 */
export function bar({ used, reserved, guaranteed, share, max }, scale, label) {
  const at = (/** @type {number} */ value) => `${Math.min(value / (scale || 1), 1) * 100}%`;
  const tick = (/** @type {number} */ value, /** @type {string} */ tone) => h("i", { "data-key": tone, class: "tick", style: { left: at(value), "--tone": `var(--${tone})` } });
  return h("div", { class: "bar", role: "img", "aria-label": label, title: label },
    h("i", { class: "room", style: { width: at(max ?? scale) } }),
    h("i", { class: "hatch", style: { left: at(used), width: at(Math.max(0, Math.min(reserved, scale - used))) } }),
    h("i", { class: "used", style: { width: at(used) } }),
    guaranteed ? tick(guaranteed, "teal") : null,
    max !== undefined && max <= scale && tick(max, "madder"),
    share ? h("i", { "data-key": "share", class: "share", style: { left: at(share) } }) : null);
}

export const barLegend = [
  { text: "used", tone: "indigo" },
  { text: "reserved", tone: "saffron", shape: "hatch" },
  { text: "guarantee", tone: "teal", shape: "tick" },
  { text: "share", tone: "ink", shape: "share" },
  { text: "maximum", tone: "madder", shape: "tick" },
];
