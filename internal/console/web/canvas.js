// Keeps a canvas sharp, and in the colours of the theme.
import { h } from "./dom.js";

/** @typedef {{pen: CanvasRenderingContext2D, width: number, colour: (tone: string) => string}} Surface */

/**
 * Has a canvas drawn again whenever its width or the theme changes.
 * @param {HTMLCanvasElement} canvas @param {() => void} draw @param {AbortSignal} [signal] stops that
 */
export function keepDrawn(canvas, draw, signal) {
  let width = 0;
  const observer = new ResizeObserver(() => {
    // Drawing may change the height, which an observer must not do in its own turn.
    if (width !== canvas.clientWidth) requestAnimationFrame(draw);
    width = canvas.clientWidth;
  });
  observer.observe(canvas);
  signal?.addEventListener("abort", () => observer.disconnect());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw, { signal });
  addEventListener("themechange", draw, { signal });
}

/**
 * Clears a canvas and gives it a height. Its surface is measured in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} height @returns {Surface}
 */
export function blank(canvas, height) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = "middle";

  /** @type {Record<string, string>} */
  const colours = {};
  return { pen, width, colour: (tone) => (colours[tone] ??= resolveTone(tone)) };
}

/** Only an element can tell which half of a light-dark() applies. @param {string} tone */
function resolveTone(tone) {
  const probe = document.body.appendChild(h("i", { hidden: true, style: { color: `var(--${tone})` } }));
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** @param {Surface} surface @param {string} tone @param {[x: number, y: number, width: number, height: number]} box @param {number} radius */
export function fillBox({ pen, colour }, tone, box, radius = 0) {
  pen.fillStyle = colour(tone);
  if (!radius) return pen.fillRect(...box);
  pen.beginPath();
  pen.roundRect(...box, radius);
  pen.fill();
}

/**
 * Writes text, cut short if it is wider than room.
 * @param {Surface} surface @param {string} tone @param {string} text @param {number} x @param {number} y
 * @param {{align?: CanvasTextAlign, room?: number}} options
 */
export function fillText({ pen, colour }, tone, text, x, y, { align = "left", room = Infinity } = {}) {
  const width = pen.measureText(text).width;
  pen.fillStyle = colour(tone);
  pen.textAlign = align;
  pen.fillText(width > room ? `${text.slice(0, Math.max(0, (text.length * room) / width - 2))}…` : text, x, y);
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

/** The least of 1, 2, 5, 10, 20… that is no less than a positive value. @param {number} value */
export function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 5].find((digit) => digit * unit >= value) ?? 10);
}
