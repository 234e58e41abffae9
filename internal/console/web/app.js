// One app: why it waits, its containers over time, what is idle or went wrong, and its output.
import { call, poll, succession } from "./api.js";
import { lifetime } from "./apps.js";
import { h, patch } from "./dom.js";
import { counted, duration, number, queueName, resources } from "./format.js";
import { nodeLink, searchLink } from "./links.js";
import { logsCard } from "./logs.js";
import { TimelineView } from "./timeline.js";
import { card, empty, figures, pill, scrolling, table } from "./widgets.js";

/** @typedef {import("./api.js").AppDetail} AppDetail */

/** Output is followed unasked on up to this many nodes. The leader relays it from each. */
const fewNodes = 100;

/** @param {AbortSignal} signal @param {string} id */
export function appPage(signal, id) {
  const path = `apps/${encodeURIComponent(id)}`;
  const nextPoll = succession(signal);
  const timeline = new TimelineView(signal);
  const dialog = killDialog(id, path, follow);
  const top = h("div", { class: "stack" }), containers = h("div", { class: "stack" }), troubles = h("div", { class: "stack" }), output = h("div", { class: "stack" });

  /** @param {AppDetail} app */
  function show(app) {
    patch(top, heading(app, () => dialog.showModal()), totals(app), waitsCard(app));
    patch(troubles, idleCard(app), incidentsCard(app));
    if (!containers.firstChild) {
      containers.append(timeline.element);
      output.append(logsCard(path, new Set(app.timeline.spans.map((span) => span.node)).size <= fewNodes, signal));
    }
    timeline.update(app.timeline);
  }

  function follow() {
    poll(path, nextPoll(), show, (problem) => containers.firstChild || patch(top, card(id, null, empty(problem))));
  }

  follow();
  return [top, containers, troubles, output, dialog];
}

/** @param {AppDetail} app @param {() => void} kill */
function heading(app, kill) {
  const facts = [
    app.name && app.id, searchLink(`user:${app.user}`, app.user), searchLink(`queue:${queueName(app.queue)}`, queueName(app.queue)),
    app.priority !== 0 && `priority ${app.priority}`, `submitted ${new Date(app.submitted_unix_ms).toLocaleString()}`, app.message,
  ];
  return h("div", { class: "heading" },
    h("div", {}, h("h1", {}, h("bdi", {}, app.name || app.id), pill(app.state)), h("p", { class: "facts" }, facts.map((fact) => fact && h("bdi", {}, fact)))),
    !app.ended_unix_ms && h("button", { class: "danger", onclick: kill }, "Kill…"));
}

/** @param {AppDetail} app */
function totals(app) {
  const { granted, completed, failed, preempted, lost, expired } = app.counters, reserved = resources(app.reserved);
  return figures([
    { label: "Containers", value: number(app.containers), detail: resources(app.used) },
    { label: "Pending", value: number(app.pending), detail: reserved && `${reserved} reserved` },
    { label: "Idle", value: number(app.idle_count), detail: "held with no task" },
    { label: "Completed", value: number(completed), detail: `${number(failed)} failed, of ${number(granted)} granted` },
    { label: "Preempted", value: number(preempted), detail: `${number(lost)} lost${expired ? `, ${number(expired)} expired` : ""}` },
    { label: app.ended_unix_ms ? "Took" : "Age", value: lifetime(app) },
  ]);
}

/** @param {AppDetail} app */
function waitsCard({ waits, state }) {
  if (waits.length === 0 && state !== "queued") return null;
  const section = card("Why it waits", null, waits.length === 0 ? h("p", {}, "It waits its turn under its queue's max_apps.") : scrolling(table(waits, [
    ["Ask", (wait) => wait.key],
    ["Pending", (wait) => number(wait.pending), "number"],
    ["Each of", (wait) => resources(wait.resources)],
    ["Reason", (wait) => wait.reason, "prose"],
  ])));
  section.classList.add("waits");
  return section;
}

/** @param {AppDetail} app */
function idleCard({ idle, idle_count }) {
  const longest = idle.toSorted((a, b) => b.for_ms - a.for_ms).slice(0, 100);
  return idle.length > 0 && card(counted(idle_count, "idle container"), h("span", { class: "muted" }, "They hold room that no task uses."), scrolling(table(longest, [
    ["Container", (container) => String(container.id)],
    ["Node", (container) => nodeLink(container.node)],
    ["Ask", (container) => container.key],
    ["Size", (container) => resources(container.resources)],
    ["Idle for", (container) => duration(container.for_ms), "number"],
  ], (container) => container.id)));
}

/** @param {AppDetail} app */
function incidentsCard({ incidents }) {
  return incidents.length > 0 && card("Latest incidents", null, scrolling(table(incidents.toReversed(), [
    ["Container", (incident) => String(incident.container)],
    ["Node", (incident) => nodeLink(incident.node)],
    ["Task", (incident) => incident.task],
    ["Outcome", (incident) => pill(incident.outcome)],
    ["Cause", (incident) => [incident.message, incident.last_output && h("pre", {}, incident.last_output)], "prose"],
  ])));
}

/** @param {string} id @param {string} path @param {() => void} killed */
function killDialog(id, path, killed) {
  const refusal = h("div", { role: "alert" });
  const kill = () => call(`${path}/kill`, { method: "POST" }).then(
    () => {
      dialog.close();
      killed();
    },
    (/** @type {Error} */ error) => patch(refusal, h("p", { class: "notice" }, error.message)));
  const dialog = h("dialog", { "aria-labelledby": "kill-title", onclose: () => patch(refusal) },
    h("h2", { id: "kill-title" }, `Kill ${id}?`),
    h("p", { class: "muted" }, "All its tasks are stopped, and it cannot be resumed."),
    refusal,
    h("div", { class: "tools" }, h("button", { onclick: () => dialog.close() }, "Leave it"), h("button", { class: "danger", onclick: kill }, "Kill")));
  return dialog;
}
