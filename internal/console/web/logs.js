// An app's output, as it is written.
import { poll, succession } from "./api.js";
import { h, patch } from "./dom.js";
import { card, empty } from "./widgets.js";

const keptLines = 2000;

/** @param {string} path of the app @param {boolean} eager whether to start unasked @param {AbortSignal} signal */
export function logsCard(path, eager, signal) {
  const nextReading = succession(signal);
  const log = h("div", { class: "log", role: "log", "aria-live": "off", "aria-label": "Output", tabindex: 0 });
  const status = h("div");
  const task = h("input", { type: "search", placeholder: "Only the task with this name", "aria-label": "Task", onchange: follow });

  function follow() {
    let tail = "", next = 0;
    poll(() => `${path}/logs?${new URLSearchParams({ task: task.value, tail, next: String(next) })}`, nextReading(), (/** @type {import("./api.js").Excerpt} */ excerpt) => {
      if (excerpt.tail !== tail) log.replaceChildren();
      ({ tail, next } = excerpt);
      append(excerpt.lines);
      patch(status, next === 0 && empty(excerpt.done ? "There is no output." : "No output yet."));
      if (excerpt.done) nextReading();
    }, (problem) => patch(status, empty(problem)));
  }

  /** The view follows the end, unless the reader has scrolled away from it. @param {import("./api.js").Excerpt["lines"]} lines */
  function append(lines) {
    const atEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    for (const { node, task, stream, text } of lines) {
      const source = task ? `${task} · ${node}` : node;
      log.append(h("div", { class: stream }, h("span", { title: source }, source), h("span", {}, text)));
    }
    for (let over = log.childElementCount - keptLines; over > 0; over--) log.firstChild?.remove();
    if (atEnd) log.scrollTop = log.scrollHeight;
  }

  if (eager) follow();
  else patch(status, h("p", { class: "empty" }, "It has run on many nodes, and the leader would relay from each. ", h("button", { onclick: follow }, "Follow anyway")));
  return card("Output", task, log, status);
}
