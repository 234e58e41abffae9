// The parts that pages and reports are made of.
import { h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {Child} title @param {Child | Child[]} tools shown beside the title @param {...(Child | Child[])} content */
export function card(title, tools, ...content) {
  return h("section", { class: "card" }, h("header", {}, h("h2", {}, title), tools), ...content);
}

/** @param {string} text what to say where there is nothing to show */
export function empty(text) {
  return h("p", { class: "empty" }, text);
}

/** @param {{label: string, value: string, detail?: string}[]} items */
export function figures(items) {
  const figure = (/** @type {typeof items[0]} */ { label, value, detail }) => h("div", {}, h("dt", {}, label), h("dd", {}, value, h("small", {}, detail)));
  return h("dl", { class: "figures" }, items.map(figure));
}

const pillTones = new Map(Object.entries({
  busy: ["running", "leader"],
  good: ["succeeded", "passed", "ready"],
  wary: ["queued", "idle", "silent", "unhealthy", "draining", "under notice", "preempted", "preempting"],
  bad: ["failed", "lost", "out of memory", "time limit", "unwell"],
}).flatMap(([tone, states]) => states.map((state) => [state, tone])));

/** @param {string} state @param {string} text */
export function pill(state, text = state) {
  return h("span", { class: `pill ${pillTones.get(state) ?? ""}` }, text);
}

/** @param {{text: string, tone: string, shape?: string}[]} entries whose tones are the theme's colours */
export function legend(entries) {
  const entry = (/** @type {typeof entries[0]} */ { text, tone, shape }) => h("span", {}, h("i", { class: shape, style: { "--tone": `var(--${tone})` } }), text);
  return h("div", { class: "legend" }, entries.map(entry));
}

/**
 * Offers a few options, of which one is chosen.
 * @param {string} label @param {string[]} options @param {string} chosen @param {(option: string) => void} choose
 */
export function choice(label, options, chosen, choose) {
  const button = (/** @type {string} */ option) => h("button", { "aria-pressed": String(option === chosen), onclick: () => choose(option) }, option);
  return h("div", { class: "choice", role: "group", "aria-label": label }, options.map(button));
}

/**
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Child | Child[], kind?: "number" | "prose"]} Column
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {(row: Row) => string | number} [keyOf] keeps a row's element with it as others come and go
 */
export function table(rows, columns, keyOf) {
  return h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)))),
    h("tbody", {}, rows.map((row) => h("tr", { "data-key": keyOf?.(row) }, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))))));
}

/** Holds what may be long to a height. @param {Child} content */
export function scrolling(content) {
  return h("div", { class: "scroll" }, content);
}
