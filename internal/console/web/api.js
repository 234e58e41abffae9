// Talks to `bobbin ui`, with the secret from its link.

/**
 * These are as the Go types of the same names.
 * @typedef {import("./format.js").Amounts} Amounts
 * @typedef {{used: Amounts, reserved: Amounts}} Usage
 * @typedef {Partial<Record<"granted" | "completed" | "failed" | "released" | "preempted" | "lost" | "expired", number>>} Counters
 * @typedef {{name: string, address: string, healthy: boolean, applied_index: number, lag: number, term: number, version: string, problem?: string}} Health
 * @typedef {Usage & {capacity: Amounts, nodes: number, apps: number, containers: number, reservations: number, counters: Counters}} Totals
 * @typedef {{leader: string, servers: Health[] | null, problem: string, totals: Totals | null}} Cluster
 * @typedef {{unix_ms: number, leader: string, granted: number, used: Amounts, capacity: Amounts}} Sample
 * @typedef {{seq: number, unix_ms: number, kind: string, text: string, by: string, app: string, node: string, like: number}} ClusterEvent
 * @typedef {Usage & {path: string, leaf: boolean, draining: boolean, pending: Amounts, share: Amounts, guaranteed: Amounts, max?: Amounts, weight: number, running_apps: number, queued_apps: number}} Queue
 * @typedef {Usage & {name: string, rack: string, labels?: Record<string, string>, state: string, unhealthy_reason?: string, capacity: Amounts, containers: number}} ClusterNode
 * @typedef {{id: number, app: string, key: string, node: string, task: string, state: string, resources: Amounts, for_ms: number}} Container
 * @typedef {ClusterNode & {live: Container[], reservations: {app: string, key: string, resources: Amounts, preempting: boolean, for_ms: number}[]}} NodeDetail
 * @typedef {Usage & {id: string, name: string, user: string, queue: string, priority: number, state: string, message: string, submitted_unix_ms: number, ended_unix_ms: number, elapsed_ms: number, containers: number, pending: number, counters: Counters}} App
 * @typedef {{key: string, pending: number, resources: Amounts, reason: string}} Wait
 * @typedef {{container: number, node: string, task: string, outcome: string, message: string, last_output: string}} Incident
 * @typedef {App & {waits: Wait[], timeline: import("./lanes.js").Timeline, idle_count: number, idle: Container[], incidents: Incident[]}} AppDetail
 * @typedef {{tail: string, next: number, lines: {node: string, task: string, stream: string, text: string}[], done: boolean}} Excerpt
 */

/**
 * Moves a link's secret out of the address bar. Local storage shares it with new
 * tabs and, unlike a cookie, with no other port.
 */
export function takeSecret() {
  const secret = location.hash.match(/^#secret=(\w+)$/)?.[1];
  if (secret) {
    localStorage.setItem("secret", secret);
    history.replaceState(null, "", "#/");
  }
}

/** @param {string} path under /api/ @param {RequestInit} options */
export async function call(path, options) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("secret")}` };
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Error("`bobbin ui` does not answer; if it has stopped, run it again and open its new link");
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

/**
 * Fetches something again and again, while the tab can be seen, until signal aborts.
 * @template T
 * @param {string | (() => string)} path
 * @param {AbortSignal} signal
 * @param {(value: T) => void} show
 * @param {(problem: string) => void} [complain] without it, the last value stays on show
 */
export async function poll(path, signal, show, complain) {
  while (!signal.aborted) {
    let rest = 1000;
    try {
      const response = await call(typeof path === "string" ? path : path(), { signal });
      const value = await response.json();
      rest = Math.max(rest, Number(response.headers.get("Bobbin-Fresh-Ms")));
      // Queued, so that a mistake in it is reported as one and not as an outage.
      queueMicrotask(() => signal.aborted || show(value));
    } catch (error) {
      if (!signal.aborted) complain?.(/** @type {Error} */ (error).message);
    }
    await new Promise((wake) => setTimeout(wake, rest));
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}

/**
 * Returns a function that gives a new signal each time, and aborts the one before.
 * @param {AbortSignal} [parent] aborts them all
 */
export function succession(parent) {
  let current = new AbortController();
  return () => {
    current.abort();
    current = new AbortController();
    return parent ? AbortSignal.any([parent, current.signal]) : current.signal;
  };
}
