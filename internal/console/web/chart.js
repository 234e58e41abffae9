// A line chart of the last few minutes.
import { blank, clamp, fillBox, fillText, keepDrawn, roundUp } from "./canvas.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { card, legend } from "./widgets.js";

/** @typedef {{times: number[], series: {name: string, values: number[]}[], elections: number[]}} Trend */

const height = 132, top = 8, bottom = height - 20, left = 42;
const tones = ["indigo", "teal", "plum", "clay", "sky", "moss"];
const shortestWindow = 30_000;

/**
 * @param {string} title
 * @param {(value: number) => string} format
 * @param {number} ceiling the least value at the top
 * @param {AbortSignal} signal
 */
export function chart(title, format, ceiling, signal) {
  /** @type {Trend} */
  let trend = { times: [], series: [], elections: [] };
  /** @type {number | undefined} where the pointer is */
  let pointer;
  const key = h("div");
  const point = (/** @type {PointerEvent} */ event) => {
    pointer = event.type === "pointerleave" ? undefined : event.offsetX;
    draw();
  };
  const canvas = h("canvas", { role: "img", "aria-label": `${title} over time`, onpointermove: point, onpointerleave: point });

  function draw() {
    const surface = blank(canvas, height), { width } = surface, { times, series } = trend;
    const to = times.at(-1) ?? Date.now(), from = Math.min(times[0] ?? to, to - shortestWindow);
    const most = roundUp(Math.max(ceiling, ...series.flatMap(({ values }) => values)));
    const xOf = (/** @type {number} */ time) => left + ((time - from) / (to - from)) * (width - left - 1);
    const yOf = (/** @type {number} */ value) => bottom - (value / most) * (bottom - top);

    for (const value of [0, most / 2, most]) {
      fillBox(surface, value ? "well" : "rule", [left, yOf(value), width, 1]);
      fillText(surface, "muted", format(value), left - 7, yOf(value), { align: "right" });
    }
    fillText(surface, "muted", clock(from), left, height - 6);
    fillText(surface, "muted", clock(to), width, height - 6, { align: "right" });
    series.forEach(({ values }, i) => drawLine(surface, tones[i % tones.length], values.map((value, at) => [xOf(times[at]), yOf(value)])));
    for (const time of trend.elections) {
      fillBox(surface, "madder", [Math.round(xOf(time)), top, 1, bottom - top]);
      if (time === trend.elections.at(-1)) fillText(surface, "madder", "new leader", clamp(xOf(time), left + 84, width - 84), height - 6, { align: "center" });
    }

    const at = Math.max(0, times.findLastIndex((time) => xOf(time) <= (pointer ?? Infinity)));
    if (pointer !== undefined) fillBox(surface, "muted", [Math.round(xOf(times[at])), top, 1, bottom - top]);
    patch(key, times.length > 0 && legend(series.map(({ name, values }, i) => ({ text: `${format(values[at])} ${name}`, tone: tones[i % tones.length] }))));
  }

  keepDrawn(canvas, draw, signal);
  return {
    element: card(title, key, canvas),
    /** @param {Trend} latest */
    update(latest) {
      trend = latest;
      draw();
    },
  };
}

/** @param {import("./canvas.js").Surface} surface @param {string} tone @param {[number, number][]} points */
function drawLine({ pen, colour }, tone, points) {
  if (points.length < 2) return;
  pen.strokeStyle = pen.fillStyle = colour(tone);
  pen.lineWidth = 1.75;
  pen.lineJoin = "round";
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
  pen.lineTo(points[points.length - 1][0], bottom);
  pen.lineTo(points[0][0], bottom);
  pen.globalAlpha = 0.07;
  pen.fill();
  pen.globalAlpha = 1;
}
