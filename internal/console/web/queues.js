// The queue tree, as bars of what each holds against what it is entitled to.
import { poll } from "./api.js";
import { h, patch } from "./dom.js";
import { amount, number, queueName } from "./format.js";
import { searchLink } from "./links.js";
import { amountOf, bar, barLegend, resourcesIn } from "./usage.js";
import { card, choice, legend, pill, table } from "./widgets.js";

/** @typedef {import("./api.js").Queue} Queue */
/** @typedef {import("./widgets.js").Column<Queue>} Column */

/** A tree with more queues than this opens folded. */
const largeTree = 200;

/** @param {AbortSignal} signal */
export function queuesPage(signal) {
  /** @type {Queue[]} */
  let queues = [];
  let resource = "cpu";
  /** @type {Set<string>} the parents that the user has folded or unfolded */
  const toggled = new Set();
  const tools = h("div"), body = h("div", { class: "wide" });
  const unfolded = (/** @type {string} */ path) => (path === "root" || queues.length <= largeTree) !== toggled.has(path);

  /** @param {Queue} queue */
  function foldButton({ path }) {
    const onclick = () => {
      if (!toggled.delete(path)) toggled.add(path);
      draw();
    };
    return h("button", { "aria-label": `Queues under ${path}`, "aria-expanded": String(unfolded(path)), onclick });
  }

  function draw() {
    const shown = queues.filter(({ path }) => ancestorsOf(path).every(unfolded));
    patch(tools, choice("Resource", resourcesIn(queues.flatMap((queue) => [queue.guaranteed, queue.used, queue.pending])), resource, (chosen) => {
      resource = chosen;
      draw();
    }));
    patch(body, table(shown, [
      ["Queue", (queue) => label(queue, ancestorsOf(queue.path).length, queue.leaf ? h("span") : foldButton(queue))],
      barColumn(shown, resource),
      figureColumn("Used", "used", resource),
      figureColumn("Reserved", "reserved", resource),
      figureColumn("Pending", "pending", resource),
      figureColumn("Share", "share", resource),
      figureColumn("Guarantee", "guaranteed", resource),
      ["Maximum", (queue) => (maxOf(queue, resource) === undefined ? "–" : amount(resource, maxOf(queue, resource))), "number"],
      ["Weight", (queue) => (queue.path === "root" ? "–" : String(queue.weight)), "number"],
      ["Apps", (queue) => number(queue.running_apps) + (queue.queued_apps ? ` + ${number(queue.queued_apps)} queued` : ""), "number"],
    ], (queue) => queue.path));
  }

  poll("queues", signal, (/** @type {Queue[]} */ latest) => {
    queues = latest;
    draw();
  });
  return [h("div", { class: "heading" }, h("h1", {}, "Queues"), tools), card("Held against entitlement", legend(barLegend), body)];
}

/** The top of the tree, for the overview. @param {Queue[]} queues */
export function queueSummary(queues) {
  const most = 9;
  const downTo = (/** @type {number} */ depth) => queues.slice(1).filter(({ path }) => ancestorsOf(path).length <= depth);
  const shown = downTo(2).length <= most ? downTo(2) : downTo(1).slice(0, most);
  return table(shown, [
    ["Queue", (queue) => label(queue, ancestorsOf(queue.path).length - 1)],
    barColumn(shown, "cpu"),
    figureColumn("Cores", "used", "cpu"),
  ], (queue) => queue.path);
}

/** @param {string} path */
function ancestorsOf(path) {
  return [...path.matchAll(/\./g)].map((dot) => path.slice(0, dot.index));
}

/** @param {Queue} queue @param {string} resource @returns {number | undefined} */
function maxOf({ max = {} }, resource) {
  return Object.hasOwn(max, resource) ? max[resource] : undefined;
}

/** @param {Queue} queue @param {number} depth @param {HTMLElement} [fold] */
function label({ path, leaf, draining }, depth, fold) {
  return h("div", { class: leaf ? "queue" : "queue parent", style: { "--depth": depth } },
    fold, searchLink(`queue:${queueName(path)}`, path.slice(path.lastIndexOf(".") + 1)), draining && pill("draining"));
}

/** @param {string} heading @param {"used" | "reserved" | "pending" | "share" | "guaranteed"} field @param {string} resource @returns {Column} */
function figureColumn(heading, field, resource) {
  return [heading, (queue) => (amountOf(queue[field], resource) ? amount(resource, queue[field][resource]) : "–"), "number"];
}

/** All the bars have one scale, so that they can be compared. @param {Queue[]} queues @param {string} resource @returns {Column} */
function barColumn(queues, resource) {
  const figuresOf = (/** @type {Queue} */ queue) => ({
    used: amountOf(queue.used, resource), reserved: amountOf(queue.reserved, resource),
    guaranteed: amountOf(queue.guaranteed, resource), share: amountOf(queue.share, resource), max: maxOf(queue, resource),
  });
  const all = queues.map(figuresOf);
  const held = Math.max(...all.map(({ used, reserved, guaranteed, share }) => Math.max(used + reserved, guaranteed, share)));
  // A maximum that is far out of reach would flatten every bar.
  const scale = Math.max(held, ...all.map(({ max = 0 }) => (max <= 2 * held ? max : 0)));
  return ["", (queue) => {
    const figures = figuresOf(queue);
    const words = Object.entries(figures).flatMap(([name, value]) => (value === undefined ? [] : `${name} ${amount(resource, value)}`));
    return bar(figures, scale, `${resource}: ${words.join(", ")}`);
  }];
}
