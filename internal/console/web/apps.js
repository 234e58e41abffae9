// The list of apps, and its search.
import { poll, succession } from "./api.js";
import { h, patch } from "./dom.js";
import { counted, duration, number, queueName, resources } from "./format.js";
import { appLink } from "./links.js";
import { card, choice, empty, pill, table } from "./widgets.js";

/** @typedef {import("./api.js").App} App */

/** @param {App} app */
export function lifetime(app) {
  return duration(app.elapsed_ms);
}

/** @param {AbortSignal} signal @param {URLSearchParams} query from the address, which is kept up to date */
export function appsPage(signal, query) {
  const nextSearch = succession(signal);
  const title = h("span"), tools = h("div"), body = h("div", { class: "wide" });
  const search = h("input", {
    type: "search", value: query.get("q") ?? "", placeholder: "Name, id, state, user:ann or queue:prod", "aria-label": "Search apps",
    oninput: () => ask("q", search.value),
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      body.querySelector("a")?.focus();
    },
  });

  /** @param {string} name @param {string} value */
  function ask(name, value) {
    query.set(name, value);
    history.replaceState(null, "", `#/apps?${query}`);
    follow();
  }

  function follow() {
    patch(tools, choice("Which apps", ["all", "active"], query.get("show") ?? "all", (option) => ask("show", option)));
    poll(`apps?${query}`, nextSearch(), (/** @type {{apps: App[], total: number}} */ { apps, total }) => {
      patch(title, total > apps.length ? `The newest ${apps.length} of ${counted(total, "app")}` : counted(total, "app"));
      patch(body, total > 0 ? appTable(apps) : empty(search.value ? "No app matches." : "Start one with `bobbin run`."));
    });
  }

  follow();
  return [h("div", { class: "heading" }, h("h1", {}, "Apps"), search, tools), card(title, null, body)];
}

/** @param {App[]} apps */
function appTable(apps) {
  const count = (/** @type {number | undefined} */ n) => (n ? number(n) : "–");
  return table(apps, [
    ["App", (app) => appLink(app.id)],
    ["Name", (app) => app.name, "prose"],
    ["State", (app) => pill(app.state)],
    ["User", (app) => app.user],
    ["Queue", (app) => queueName(app.queue)],
    ["Containers", (app) => count(app.containers), "number"],
    ["Pending", (app) => count(app.pending), "number"],
    ["Completed", (app) => count(app.counters.completed), "number"],
    ["Holds", (app) => resources(app.used) || "–", "number"],
    ["Time", lifetime, "number"],
  ], (app) => app.id);
}
