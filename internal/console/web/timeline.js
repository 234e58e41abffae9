// A timeline of containers that can be regrouped, zoomed and walked, by pointer or keys.
import { blank, clamp, keepDrawn } from "./canvas.js";
import { h, patch } from "./dom.js";
import { counted, duration } from "./format.js";
import { layOut, nearest } from "./lanes.js";
import { byApp, byState } from "./palette.js";
import { axisHeight, gutter, plot, timeText } from "./plot.js";
import { card, choice, empty, legend } from "./widgets.js";

/** @typedef {import("./lanes.js").Span} Span */
/** @typedef {import("./lanes.js").Timeline} Timeline */

const tallest = 480;
const shortestRange = 10;

export class TimelineView {
  /** @type {Timeline} */
  #timeline = { spans: [], end: 0 };
  #layout = layOut([], String, 0);
  #palette = byState([]);
  #grouping = "by node";
  /** @type {[number, number]} */
  #whole = [0, 1];
  /** @type {[number, number] | undefined} while it is zoomed */
  #zoom;
  /** @type {[number, number] | undefined} */
  #brush;
  /** @type {Span | undefined} */
  #picked;

  #canvas = h("canvas", {
    onpointerdown: (/** @type {PointerEvent} */ event) => this.#press(event),
    onpointermove: (/** @type {PointerEvent} */ event) => this.#point(event),
    onpointerup: () => this.#release(),
    ondblclick: () => this.#show(this.#whole),
  });
  // The canvas is only as tall as the view, and slides over a spacer as tall as the layout.
  #spacer = h("div", {}, this.#canvas);
  #view = h("div", {
    class: "timeline", tabindex: 0, role: "application", "aria-label": "Timeline. Arrow keys go from container to container; plus, minus and 0 zoom.",
    onscroll: () => this.#draw(),
    onkeydown: (/** @type {KeyboardEvent} */ event) => this.#key(event),
  }, this.#spacer);
  #tools = h("div", { class: "tools" });
  #above = h("div");
  #readout = h("p", { class: "readout", "aria-live": "polite" });

  element = card("Timeline", this.#tools, this.#above, this.#view, this.#readout);

  /** @param {AbortSignal} [signal] says when it has left the page */
  constructor(signal) {
    keepDrawn(this.#canvas, () => this.#draw(), signal);
  }

  /** @param {Timeline} timeline */
  update(timeline) {
    const { spans } = (this.#timeline = timeline);
    const shared = spans.some((span) => span.app !== spans[0].app);
    const byNode = this.#grouping === "by node";
    this.#layout = layOut(spans, (span) => (byNode ? span.node : shared ? span.app : span.key), tallest - axisHeight);
    this.#palette = byNode && shared ? byApp(spans) : byState(spans);
    const start = spans.reduce((first, span) => Math.min(first, span.start), timeline.end);
    this.#whole = [start, Math.max(timeline.end, start + shortestRange)];
    const was = this.#picked;
    this.#picked = was && spans.find((span) => span.container === was.container && span.node === was.node && span.start === was.start);

    const button = (/** @type {string} */ text, /** @type {string} */ label, /** @type {() => void} */ onclick) => h("button", { "aria-label": label, onclick }, text);
    patch(this.#tools, spans.length > 0 && [
      choice("Grouping", ["by node", shared ? "by app" : "by ask"], this.#grouping, (grouping) => {
        this.#grouping = grouping;
        this.update(this.#timeline);
      }),
      h("div", { class: "choice" }, button("−", "Zoom out", () => this.#scale(2)), button("+", "Zoom in", () => this.#scale(0.5)), button("all", "Show all", () => this.#show(this.#whole))),
    ]);
    patch(this.#above, spans.length > 0 ? legend(this.#palette.entries) : empty(timeline.omitted ? "Its containers ended too long ago to be remembered." : "No container has been granted."));
    this.#view.hidden = this.#readout.hidden = spans.length === 0;
    this.#spacer.style.height = `${axisHeight + this.#layout.height}px`;
    this.#draw();
  }

  get #range() {
    return this.#zoom ?? this.#whole;
  }

  #draw() {
    const height = Math.min(axisHeight + this.#layout.height, tallest);
    plot(blank(this.#canvas, height), {
      timeline: this.#timeline, layout: this.#layout, palette: this.#palette, range: this.#range,
      scroll: this.#view.scrollTop, height, picked: this.#picked, brush: this.#brush,
    });
    patch(this.#readout, this.#picked ? this.#describe(this.#picked) : this.#summary());
  }

  #summary() {
    const { spans, omitted } = this.#timeline;
    const shown = counted(spans.filter((span) => span.state !== "reserved").length, "container");
    return `${shown}${omitted ? ` shown, and ${counted(omitted, "other")} not` : ""}. Point at one or use the arrow keys; drag to zoom.`;
  }

  /** @param {Span} span */
  #describe(span) {
    const lasted = duration((span.end ?? this.#timeline.end) - span.start);
    const what = span.container ? `container ${span.container}` : "reservation";
    return [what, span.app, span.key, `on ${span.node}`, `from ${timeText(this.#timeline, span.start)} for ${lasted}`, span.state].join(" · ");
  }

  /** Shows a range of time, as near as the whole allows. @param {[number, number]} range */
  #show([from, to]) {
    const [first, last] = this.#whole;
    const length = Math.max(to - from, shortestRange), start = clamp(from, first, last - length);
    this.#zoom = length < last - first ? [start, start + length] : undefined;
    this.#draw();
  }

  /** Zooms about the picked span, or else the middle. @param {number} factor */
  #scale(factor) {
    const [from, to] = this.#range;
    const pivot = clamp(this.#picked?.start ?? (from + to) / 2, from, to);
    this.#show([pivot - (pivot - from) * factor, pivot + (to - pivot) * factor]);
  }

  /** @param {number} x */
  #timeAt(x) {
    const [from, to] = this.#range;
    return from + ((x - gutter) / (this.#canvas.clientWidth - gutter)) * (to - from);
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0 || event.pointerType === "touch") return this.#point(event);
    this.#canvas.setPointerCapture(event.pointerId);
    this.#brush = [this.#timeAt(event.offsetX), this.#timeAt(event.offsetX)];
  }

  /** @param {PointerEvent} event */
  #point({ offsetX, offsetY }) {
    const time = this.#timeAt(offsetX), y = offsetY - axisHeight + this.#view.scrollTop;
    const lane = this.#layout.lanes.find(({ top }) => top <= y && y < top + this.#layout.laneHeight);
    this.#picked = lane && offsetX >= gutter && offsetY > axisHeight ? nearest(lane.spans, time) : undefined;
    if (this.#brush) this.#brush[1] = time;
    this.#draw();
  }

  #release() {
    const [a, b] = this.#brush ?? [0, 0];
    this.#brush = undefined;
    const dragged = Math.abs(a - b) > this.#timeAt(6) - this.#timeAt(0);
    this.#show(dragged ? [Math.min(a, b), Math.max(a, b)] : this.#range);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => this.#walk(0, -1), ArrowRight: () => this.#walk(0, 1), ArrowUp: () => this.#walk(-1, 0), ArrowDown: () => this.#walk(1, 0),
      "+": () => this.#scale(0.5), "=": () => this.#scale(0.5), "-": () => this.#scale(2), 0: () => this.#show(this.#whole),
    };
    if (actions[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      actions[event.key]();
    }
  }

  /** Picks a neighbour of the picked span, and brings it into view. @param {number} across lanes @param {number} along its lane */
  #walk(across, along) {
    const { lanes, laneHeight } = this.#layout, was = this.#picked;
    const [from, to] = this.#range;
    const lane = lanes[was ? clamp(lanes.findIndex(({ spans }) => spans.includes(was)) + across, 0, lanes.length - 1) : 0];
    const span = was && along ? lane.spans[clamp(lane.spans.indexOf(was) + along, 0, lane.spans.length - 1)] : nearest(lane.spans, Math.max(was?.start ?? from, from));
    this.#picked = span;
    this.#view.scrollTop = clamp(this.#view.scrollTop, lane.top + 2 * laneHeight + axisHeight - tallest, lane.top - laneHeight);
    const shift = span.start > to || (span.end ?? Infinity) < from ? span.start - (from + to) / 2 : 0;
    this.#show([from + shift, to + shift]);
  }
}
