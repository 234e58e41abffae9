// Nodes as a grid of cells on one canvas, which stays quick where so many elements would not.
import { blank, clamp, fillBox, fillText, keepDrawn } from "./canvas.js";
import { h, patch } from "./dom.js";
import { byName, counted, number, percent } from "./format.js";
import { fullest, fullness } from "./usage.js";
import { legend } from "./widgets.js";

/** @typedef {import("./api.js").ClusterNode} ClusterNode */

const smallestCell = 4, largestCell = 104, labelledCell = 64;

/** @type {Record<string, string>} */
const stateTones = { lost: "madder", silent: "saffron", unhealthy: "plum", draining: "teal" };

export class HeatMap {
  /** @type {ClusterNode[]} */
  #nodes = [];
  #measure = fullest;
  #columns = 1;
  #cell = largestCell;
  /** The name of the node under the pointer or the keyboard's cursor. */
  #cursor = "";
  #room;
  #choose;
  /** The name of the node to outline. */
  chosen = "";

  #canvas = h("canvas", {
    class: "heatmap", tabindex: 0, role: "application", "aria-label": "Map of the nodes. Arrow keys go from node to node, and Enter shows one.",
    onpointermove: (/** @type {PointerEvent} */ event) => this.#moveTo(this.#indexAt(event)),
    onpointerleave: () => this.#moveTo(-1),
    onclick: (/** @type {PointerEvent} */ event) => this.#chooseAt(this.#indexAt(event)),
    onkeydown: (/** @type {KeyboardEvent} */ event) => this.#key(event),
  });
  #readout = h("p", { class: "readout", "aria-live": "polite" });
  #outlines = h("div", { class: "outlines" });
  #legend = h("div", { class: "note" });
  element = h("div", {}, this.#outlines, this.#canvas, this.#readout, this.#legend);

  /** @param {number} room the height to fit @param {(name: string) => void} choose @param {AbortSignal} signal */
  constructor(room, choose, signal) {
    this.#room = room;
    this.#choose = choose;
    keepDrawn(this.#canvas, () => this.#draw(), signal);
  }

  /** Racks are kept together, so that one in trouble is a streak. @param {ClusterNode[]} nodes @param {string} measure */
  update(nodes, measure) {
    this.#nodes = nodes.toSorted((a, b) => (a.rack !== b.rack && byName(a.rack, b.rack)) || byName(a.name, b.name));
    this.#measure = measure;
    this.#draw();
  }

  #draw() {
    const width = this.#canvas.clientWidth, count = this.#nodes.length;
    const columnsOf = (/** @type {number} */ cell) => Math.max(Math.floor(width / cell), 1);
    let cell = largestCell;
    while (cell > smallestCell && Math.ceil(count / columnsOf(cell)) * cell > this.#room) cell--;
    [this.#cell, this.#columns] = [cell, columnsOf(cell)];

    const surface = blank(this.#canvas, Math.ceil(count / this.#columns) * cell);
    this.#nodes.forEach((node, i) => this.#drawNode(surface, node, ...this.#boxOf(i)));
    const states = Map.groupBy(this.#nodes, ({ state }) => state);
    patch(this.#legend, legend([
      { text: "empty to full", tone: "indigo", shape: "ramp" },
      { text: "reserved", tone: "saffron", shape: "dot" },
      ...Object.entries(stateTones).flatMap(([state, tone]) => (states.has(state) ? { text: `${number(states.get(state)?.length)} ${state}`, tone } : [])),
    ]));
    this.#outline();
  }

  /** The outlines lie over the canvas, so that pointing redraws no cell. */
  #outline() {
    const cursor = this.#indexOf(this.#cursor);
    patch(this.#outlines, [this.#indexOf(this.chosen), cursor].filter((i) => i >= 0).map((i) => {
      const [left, top, size] = this.#boxOf(i).map((length) => `${length}px`);
      return h("i", { style: { left, top, width: size, height: size } });
    }));
    patch(this.#readout, cursor < 0 ? counted(this.#nodes.length, "node") : describe(this.#nodes[cursor]));
  }

  /** @param {import("./canvas.js").Surface} surface @param {ClusterNode} node @param {number} x @param {number} y @param {number} size */
  #drawNode(surface, node, x, y, size) {
    const heat = fullness(node, this.#measure), tone = stateTones[node.state], radius = size < 10 ? 0 : size / 10;
    fillBox(surface, tone ?? "well", [x, y, size, size], radius);
    if (!tone) {
      // Squared, since a busy cluster's nodes differ most near the top.
      surface.pen.globalAlpha = heat && 0.1 + 0.9 * heat ** 2;
      fillBox(surface, "indigo", [x, y, size, size], radius);
      surface.pen.globalAlpha = 1;
    }
    if (Object.keys(node.reserved).length > 0) {
      const dot = clamp(size / 2, 3, 10), inset = size < labelledCell / 2 ? (size - dot) / 2 : size - dot - 8;
      fillBox(surface, "saffron", [x + inset, y + inset, dot, dot], dot / 2);
    }
    if (this.#cell >= labelledCell) {
      const ink = tone || heat > 0.75 ? "card" : "ink";
      fillText(surface, ink, node.name, x + 8, y + 15, { room: size - 14 });
      fillText(surface, ink, tone ? node.state : percent(heat), x + 8, y + size - 13);
    }
  }

  /** @param {number} index @returns {[x: number, y: number, size: number]} */
  #boxOf(index) {
    const gap = clamp(Math.floor(this.#cell / 9), 1, 6), inset = Math.floor(gap / 2);
    return [(index % this.#columns) * this.#cell + inset, Math.floor(index / this.#columns) * this.#cell + inset, this.#cell - gap];
  }

  /** @param {string} name */
  #indexOf(name) {
    return this.#nodes.findIndex((node) => node.name === name);
  }

  /** @param {PointerEvent} event */
  #indexAt({ offsetX, offsetY }) {
    const column = Math.floor(offsetX / this.#cell);
    return column < this.#columns ? Math.floor(offsetY / this.#cell) * this.#columns + column : -1;
  }

  /** @param {number} index */
  #moveTo(index) {
    const name = this.#nodes[index]?.name ?? "";
    if (name === this.#cursor) return;
    this.#cursor = name;
    this.#outline();
  }

  /** @param {number} index */
  #chooseAt(index) {
    if (!this.#nodes[index]) return;
    this.chosen = this.#nodes[index].name;
    this.#outline();
    this.#choose(this.chosen);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const at = this.#indexOf(this.#cursor || this.chosen);
    /** @type {Record<string, number>} */
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.#columns, ArrowDown: this.#columns, Home: -Infinity, End: Infinity };
    if (event.altKey || event.metaKey) return;
    if (event.key === "Enter") this.#chooseAt(at);
    if (steps[event.key]) {
      event.preventDefault();
      this.#moveTo(at < 0 && event.key !== "End" ? 0 : clamp(at + steps[event.key], 0, this.#nodes.length - 1));
    }
  }
}

/** @param {ClusterNode} node */
function describe(node) {
  const loads = Object.keys(node.capacity).map((resource) => `${resource} ${percent(fullness(node, resource))}`);
  return [node.name, node.rack, node.state, node.unhealthy_reason, ...loads, counted(node.containers, "container")].filter(Boolean).join(" · ");
}
