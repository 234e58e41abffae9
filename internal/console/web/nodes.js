// The map of all nodes, and what one of them holds.
import { poll, succession } from "./api.js";
import { h, patch } from "./dom.js";
import { amount, counted, duration, resources } from "./format.js";
import { HeatMap } from "./heatmap.js";
import { appLink, nodeAddress } from "./links.js";
import { amountOf, bar, fullest, resourcesIn } from "./usage.js";
import { card, choice, empty, pill, scrolling, table } from "./widgets.js";

/** @typedef {import("./api.js").ClusterNode} ClusterNode */

/** @param {AbortSignal} signal @param {string} chosen the node to show, if any */
export function nodesPage(signal, chosen) {
  /** @type {ClusterNode[]} */
  let nodes = [];
  let measure = fullest;
  const nextChoice = succession(signal);
  const map = new HeatMap(600, choose, signal);
  const search = h("input", { type: "search", placeholder: "Name, rack, state or label=value", "aria-label": "Search nodes", oninput: draw });
  const tools = h("div"), panel = h("div", { class: "stack", id: "node" }, card("Node", null, empty("Choose a node to see what it holds.")));

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    map.update(nodes.filter((node) => words.every((word) => factsOf(node).concat(node.name, node.state).join(" ").toLowerCase().includes(word))), measure);
    patch(tools, choice("Colour by", [fullest, ...resourcesIn(nodes.map((node) => node.capacity))], measure, (option) => {
      measure = option;
      draw();
    }));
  }

  /** @param {string} name */
  function choose(name) {
    map.chosen = name;
    history.replaceState(null, "", nodeAddress(name));
    poll(`nodes/${encodeURIComponent(name)}`, nextChoice(),
      (/** @type {import("./api.js").NodeDetail} */ node) => patch(panel, nodeCard(node)),
      (problem) => patch(panel, card(name, null, empty(problem))));
  }

  if (chosen) choose(chosen);
  poll("nodes", signal, (/** @type {ClusterNode[]} */ latest) => {
    nodes = latest;
    draw();
  });
  return [
    h("div", { class: "heading" }, h("h1", {}, "Nodes"), search, tools),
    h("div", { class: "columns" }, h("div", { class: "stack double" }, card("By rack and name", null, map.element)), panel),
  ];
}

/** @param {ClusterNode} node */
function factsOf({ rack, labels = {} }) {
  return [rack, ...Object.entries(labels).map((label) => label.join("="))].filter(Boolean);
}

/** @param {import("./api.js").NodeDetail} node */
function nodeCard(node) {
  const meters = Object.entries(node.capacity).map(([resource, capacity]) => {
    const used = amountOf(node.used, resource), text = `${amount(resource, used)} of ${amount(resource, capacity)}`;
    return h("div", {}, h("p", {}, resource, h("span", { class: "muted" }, text)), bar({ used, reserved: amountOf(node.reserved, resource) }, capacity, text));
  });
  return card(node.name, pill(node.state),
    node.unhealthy_reason && h("p", {}, h("bdi", {}, node.unhealthy_reason)),
    h("p", { class: "facts" }, factsOf(node).map((fact) => h("bdi", {}, fact))),
    h("div", { class: "meters" }, meters),
    node.reservations.length > 0 && [
      h("h3", {}, counted(node.reservations.length, "reservation")),
      scrolling(table(node.reservations, [
        ["For", (held) => [appLink(held.app), " ", held.preempting && pill("preempting")]],
        ["Size", (held) => resources(held.resources)],
        ["Held", (held) => duration(held.for_ms), "number"],
      ])),
    ],
    h("h3", {}, counted(node.live.length, "container")),
    node.live.length > 0 && scrolling(table(node.live, [
      ["App", (container) => appLink(container.app)],
      ["Task", (container) => (container.state === "running" ? container.task || container.key : pill(container.state))],
      ["Size", (container) => resources(container.resources)],
      ["For", (container) => duration(container.for_ms), "number"],
    ], (container) => container.id)));
}
