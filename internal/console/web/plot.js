// Draws the part of a timeline that is in view.
import { fillBox, fillText, roundUp } from "./canvas.js";
import { clock, stopwatch } from "./format.js";

/** @typedef {import("./canvas.js").Surface} Surface */
/** @typedef {import("./lanes.js").Span} Span */

/**
 * @typedef {object} Scene
 * @property {import("./lanes.js").Timeline} timeline
 * @property {import("./lanes.js").Layout} layout
 * @property {import("./palette.js").Palette} palette
 * @property {[number, number]} range the times at the left and right
 * @property {number} scroll how much of the layout is above the view
 * @property {number} height
 * @property {Span} [picked]
 * @property {[number, number]} [brush] the times that are being dragged over
 */

/** The room for the names of groups, and for the axis. */
export const gutter = 116, axisHeight = 24;

/** @param {import("./lanes.js").Timeline} timeline @param {number} time */
export function timeText({ epoch }, time) {
  return epoch ? clock(epoch + time) : stopwatch(time);
}

/** @param {Surface} surface @param {Scene} scene */
export function plot(surface, scene) {
  const { pen, width } = surface;
  const { layout, range: [from, to], height } = scene;
  const xOf = (/** @type {number} */ time) => gutter + ((time - from) / (to - from)) * (width - gutter);
  const shift = axisHeight - scene.scroll;
  const inView = (/** @type {{top: number}} */ { top }) => top + shift > -axisHeight && top + shift < height;

  drawAxis(surface, scene, xOf);
  clipped(pen, [0, axisHeight, width, height], () => {
    layout.groups.forEach((group, i) => {
      const bottom = (layout.groups[i + 1]?.top ?? layout.height) + shift;
      if (bottom < axisHeight || group.top + shift > height) return;
      fillBox(surface, "rule", [0, group.top + shift, width, 1]);
      // A tall group's name stays in view.
      fillText(surface, "ink", group.name, 0, Math.min(Math.max(group.top + shift, axisHeight) + 13, bottom - 11), { room: gutter - 10 });
    });
  });
  clipped(pen, [gutter, axisHeight, width, height], () => {
    for (const lane of layout.lanes.filter(inView)) {
      for (const span of lane.spans) {
        if (span.start <= to && (span.end ?? Infinity) >= from) drawSpan(surface, scene, span, xOf, lane.top + shift);
      }
    }
  });
  clipped(pen, [gutter, 0, width, height], () => {
    for (const mark of scene.timeline.marks ?? []) drawMark(surface, mark.text, xOf(mark.at), xOf(mark.until), height);
    if (scene.brush) shade(surface, "indigo", xOf(scene.brush[0]), xOf(scene.brush[1]), height);
  });
}

/** @param {CanvasRenderingContext2D} pen @param {[number, number, number, number]} box @param {() => void} draw */
function clipped(pen, box, draw) {
  pen.save();
  pen.beginPath();
  pen.rect(...box);
  pen.clip();
  draw();
  pen.restore();
}

const clockSteps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200].map((seconds) => seconds * 1000);

/** @param {Surface} surface @param {Scene} scene @param {(time: number) => number} xOf */
function drawAxis(surface, { timeline, range: [from, to], height }, xOf) {
  const day = 86_400_000, origin = timeline.epoch ?? 0;
  const least = Math.max(((to - from) * 96) / Math.max(surface.width - gutter, 96), 1);
  const step = least <= 500 ? roundUp(least) : (clockSteps.find((size) => size >= least) ?? roundUp(least / day) * day);
  for (let tick = Math.ceil((origin + from) / step) * step; tick <= origin + to; tick += step) {
    const x = Math.round(xOf(tick - origin));
    const text = !timeline.epoch ? stopwatch(tick) : step >= day ? new Date(tick).toLocaleDateString() : clock(tick) + String((tick % 1000) / 1000).slice(1);
    fillBox(surface, "well", [x, 4, 1, height]);
    if (x + 60 < surface.width) fillText(surface, "muted", text, x + 5, 11);
  }
}

/** @param {Surface} surface @param {Scene} scene @param {Span} span @param {(time: number) => number} xOf @param {number} y */
function drawSpan(surface, { timeline, layout, palette, picked }, span, xOf, y) {
  const { pen, colour } = surface;
  const thick = layout.laneHeight > 7;
  const left = Math.max(xOf(span.start), gutter - 8), right = Math.min(xOf(span.end ?? timeline.end), surface.width + 8);
  const width = Math.max(right - left - 1, 1.5), height = layout.laneHeight - (thick ? 2 : 1), radius = thick ? 2 : 0;

  if (span.state === "reserved") {
    clipped(pen, [left, y, width, height], () => hatch(surface, left, y, width, height));
  } else {
    fillBox(surface, palette.toneOf(span), [left, y, width, height], radius);
  }
  if (span.idle_since !== undefined) {
    const since = Math.max(xOf(span.idle_since), left);
    fillBox(surface, "saffron", [since, y, Math.max(left + width - since, 1.5), height], radius);
  }
  const cap = palette.capOf(span);
  if (cap) {
    fillBox(surface, "card", [left + width - 5, y, 5, height]);
    fillBox(surface, cap, [left + width - 4, y, 4, height]);
  }
  if (span === picked) {
    pen.strokeStyle = colour("ink");
    pen.lineWidth = 2;
    pen.strokeRect(left, y, width, height);
  }
}

/** @param {Surface} surface @param {number} left @param {number} top @param {number} width @param {number} height */
function hatch({ pen, colour }, left, top, width, height) {
  pen.beginPath();
  for (let x = left - height; x < left + width; x += 5) {
    pen.moveTo(x, top + height);
    pen.lineTo(x + height, top);
  }
  pen.strokeStyle = colour("saffron");
  pen.lineWidth = 2;
  pen.stroke();
}

/** @param {Surface} surface @param {string} tone @param {number} left @param {number} right @param {number} height */
function shade(surface, tone, left, right, height) {
  surface.pen.globalAlpha = 0.16;
  fillBox(surface, tone, [left, 0, right - left, height]);
  surface.pen.globalAlpha = 1;
}

/** @param {Surface} surface @param {string} text @param {number} left @param {number} right @param {number} height */
function drawMark(surface, text, left, right, height) {
  const width = surface.pen.measureText(text).width + 12;
  const x = left < surface.width && left + width > surface.width ? left - width + 1 : left;
  shade(surface, "madder", left, right, height);
  fillBox(surface, "madder", [left, 4, 1, height]);
  fillBox(surface, "card", [x - 1, 1, width + 2, 20]);
  fillBox(surface, "madder", [x, 2, width, 18], 3);
  fillText(surface, "card", text, x + 6, 11.5);
}
