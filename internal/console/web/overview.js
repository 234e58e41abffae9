// The whole cluster on one page.
import { poll } from "./api.js";
import { chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { amount, clock, counted, number, percent } from "./format.js";
import { HeatMap } from "./heatmap.js";
import { appAddress, nodeAddress } from "./links.js";
import { queueSummary } from "./queues.js";
import { amountOf, barLegend, fullest, fullness, resourcesIn } from "./usage.js";
import { card, empty, figures, legend, pill, table } from "./widgets.js";

/** @typedef {import("./api.js").Sample} Sample */

/** @param {AbortSignal} signal */
export function overviewPage(signal) {
  const totals = h("div"), servers = h("div", { class: "wide", id: "servers" }), queues = h("div", { class: "wide", id: "queues" }), events = h("div", { id: "events" });
  const usage = chart("Usage", percent, 1, signal), grants = chart("Grant rate", number, 2, signal);
  const map = new HeatMap(330, (name) => location.assign(nodeAddress(name)), signal);

  poll("cluster", signal, (/** @type {import("./api.js").Cluster} */ cluster) => {
    patch(totals, cluster.totals && totalFigures(cluster.totals));
    patch(servers, serverTable(cluster));
  });
  poll("history", signal, (/** @type {Sample[]} */ samples) => {
    // A rate takes two samples, so the first is only a baseline.
    const later = samples.slice(1), times = later.map((sample) => sample.unix_ms);
    const elections = times.filter((_, i) => later[i].leader !== samples[i].leader);
    const loads = resourcesIn(later.slice(-1).map((sample) => sample.capacity)).map((name) => ({ name, values: later.map((sample) => fullness(sample, name)) }));
    usage.update({ times, elections, series: loads });
    grants.update({ times, elections, series: [{ name: "a second", values: later.map((sample, i) => grantRate(samples[i], sample)) }] });
  });
  poll("queues", signal, (/** @type {import("./api.js").Queue[]} */ latest) => patch(queues, queueSummary(latest)));
  poll("nodes", signal, (/** @type {import("./api.js").ClusterNode[]} */ nodes) => map.update(nodes, fullest));
  poll("events", signal, (/** @type {import("./api.js").ClusterEvent[]} */ latest) => patch(events, eventList(latest)));

  return [
    totals,
    h("div", { class: "columns" },
      usage.element, grants.element, card("Servers", null, servers),
      card("Queues", h("a", { href: "#/queues", class: "more" }, "whole tree"), queues, h("div", { class: "note" }, legend(barLegend))),
      card("Nodes", null, map.element),
      card("Recent events", null, events)),
  ];
}

/** @param {Sample} before @param {Sample} after */
function grantRate(before, after) {
  return Math.max(0, (1000 * (after.granted - before.granted)) / (after.unix_ms - before.unix_ms || 1));
}

/** @param {import("./api.js").Totals} totals */
function totalFigures(totals) {
  const { granted, completed, preempted, lost } = totals.counters;
  const load = (/** @type {string} */ label, /** @type {string} */ resource, unit = "") => ({
    label, value: percent(fullness(totals, resource)),
    detail: `${amount(resource, amountOf(totals.used, resource))} of ${amount(resource, amountOf(totals.capacity, resource))}${unit}`,
  });
  return figures([
    { label: "Containers", value: number(totals.containers), detail: `on ${counted(totals.nodes, "node")}` },
    { label: "Apps", value: number(totals.apps), detail: `holding ${counted(totals.reservations, "reservation")}` },
    load("CPU", "cpu", " cores"),
    load("Memory", "memory"),
    { label: "Granted", value: number(granted), detail: `${number(completed)} completed` },
    { label: "Preempted", value: number(preempted), detail: `${number(lost)} lost with nodes` },
  ]);
}

/** @param {import("./api.js").Cluster} cluster */
function serverTable({ leader, servers }) {
  const all = servers ?? [];
  const known = (/** @type {import("./api.js").Health} */ server, /** @type {number} */ figure) => (server.term ? number(figure) : "–");
  return [
    table(all, [
      ["Server", (server) => h("span", { title: `${server.address}, version ${server.version}, at index ${server.applied_index}` }, server.name)],
      ["Role", (server) => pill(server.name === leader ? "leader" : server.healthy ? "follower" : "unwell")],
      ["Term", (server) => known(server, server.term), "number"],
      ["Entries behind", (server) => (server.name === leader || !leader ? "–" : known(server, server.lag)), "number"],
    ]),
    ...all.map((server) => server.problem && h("p", { class: "note" }, `${server.name} ${server.problem}.`)),
  ];
}

/** @type {Record<string, string>} */
const eventTones = { "leader.elected": "indigo", "node.lost": "madder", "node.silent": "saffron", "node.unhealthy": "saffron", "container.preempted": "plum", "container.expired": "clay" };

/** @param {import("./api.js").ClusterEvent[]} events */
function eventList(events) {
  if (events.length === 0) return empty("Nothing has happened yet.");
  return h("ol", { class: "events" }, events.map((event) => {
    const when = new Date(event.unix_ms), href = event.app ? appAddress(event.app) : event.node ? nodeAddress(event.node) : undefined;
    const aside = [event.by && `by ${event.by}`, event.like > 0 && `and ${number(event.like)} more like it`].filter(Boolean).join(", ");
    return h("li", { "data-key": event.seq },
      h("time", { title: when.toLocaleString() }, when.toDateString() === new Date().toDateString() ? clock(event.unix_ms) : when.toLocaleDateString()),
      h("i", { style: { "--tone": `var(--${eventTones[event.kind] ?? "slate"})` } }),
      h("div", {}, h("a", { href, title: event.text }, event.text), h("small", { class: "muted" }, aside)));
  }));
}
