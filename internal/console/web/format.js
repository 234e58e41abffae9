// Puts figures into words.

/** @typedef {Record<string, number>} Amounts by resource; one that is left out is 0 */

const upToOneDecimal = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const upToThreeDecimals = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

/** Orders names as people do, with node-9 before node-10. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} [n] a counter, which the API leaves out while it is 0 */
export function number(n = 0) {
  return upToOneDecimal.format(n < 100 ? n : Math.round(n));
}

/** @param {number} n @param {string} noun */
export function counted(n, noun) {
  return `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${Math.round(fraction * 100)}%`;
}

/** @param {string} resource @param {number} [value] in thousandths of a core, bytes or whole units */
export function amount(resource, value = 0) {
  if (resource === "cpu") return value < 10_000 ? upToThreeDecimals.format(value / 1000) : number(value / 1000);
  if (resource !== "memory" || value === 0) return number(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), 5);
  return `${number(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {Amounts} amounts */
export function resources(amounts) {
  return Object.entries(amounts).map(([name, value]) => amount(name, value) + (name === "memory" ? "" : ` ${name}`)).join(", ");
}

/** Gives a length of time in its two largest units. @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${number(Math.max(ms, 0))} ms`;
  if (ms < 60_000) return `${number(ms / 1000)} s`;
  const [large, small, size, part] = ms < 3_600_000 ? ["min", "s", 60_000, 1000] : ms < 86_400_000 ? ["h", "min", 3_600_000, 60_000] : ["d", "h", 86_400_000, 3_600_000];
  const rest = Math.floor((ms % size) / part);
  return `${Math.floor(ms / size)} ${large}${rest ? ` ${rest} ${small}` : ""}`;
}

/** Gives a length of time as a stopwatch does, such as 2:05.25. @param {number} ms */
export function stopwatch(ms) {
  const [hours, minutes, seconds] = [Math.floor(ms / 3_600_000), Math.floor(ms / 60_000) % 60, Math.round(ms % 60_000) / 1000];
  const padded = (/** @type {number} */ n) => (n < 10 ? `0${n}` : n);
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(seconds)}`;
}

/** Gives the local time of day. @param {number} unixMs */
export function clock(unixMs) {
  return timeOfDay.format(unixMs);
}

/** Gives a queue's path as people type it. @param {string} path */
export function queueName(path) {
  return path.replace(/^root\./, "");
}
