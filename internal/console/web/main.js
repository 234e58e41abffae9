// The frame of the console: which page is shown, how the cluster stands, the theme and the shortcuts.
import { poll, succession, takeSecret } from "./api.js";
import { appPage } from "./app.js";
import { appsPage } from "./apps.js";
import { byId, patch } from "./dom.js";
import { nodesPage } from "./nodes.js";
import { overviewPage } from "./overview.js";
import { queuesPage } from "./queues.js";
import { pill } from "./widgets.js";

const tabs = [...document.querySelectorAll("nav a")].map((tab) => /** @type {HTMLAnchorElement} */ (tab));
const nextVisit = succession();

/** Shows the page that the address names. Each returns its elements, and keeps them current until its signal aborts. */
function route() {
  takeSecret();
  const [path, query] = location.hash.split("?");
  const [, section = "", subject = ""] = path.split("/").map(decodeURIComponent);
  const signal = nextVisit();
  const current = tabs.find((tab) => tab.hash === `#/${section}`) ?? tabs[0];
  for (const tab of tabs) tab.ariaCurrent = tab === current ? "page" : null;
  document.title = `${subject || current.text} · Bobbin`;

  const pages = new Map([
    ["queues", () => queuesPage(signal)],
    ["nodes", () => nodesPage(signal, subject)],
    ["apps", () => (subject ? appPage(signal, subject) : appsPage(signal, new URLSearchParams(query)))],
  ]);
  byId("page").replaceChildren(...(pages.get(section)?.() ?? overviewPage(signal)));
}

/** @param {HTMLElement} standing @param {string} trouble */
function report(standing, trouble) {
  patch(byId("standing"), standing);
  patch(byId("trouble"), trouble);
  byId("trouble").hidden = !trouble;
}

/** @param {import("./api.js").Cluster} cluster */
function showStanding({ leader, servers, problem }) {
  const unwell = servers?.filter((server) => !server.healthy).map((server) => server.name).join(", ");
  if (problem) report(pill("unwell", "no leader"), `What is shown may be out of date: ${problem}.`);
  else if (unwell) report(pill("silent", `${leader} leads · ${unwell} unwell`), "");
  else report(leader ? pill("ready", `${leader} leads`) : pill("connecting"), "");
}

/** @param {string} theme "light", "dark", or anything else for the system's */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
  dispatchEvent(new Event("themechange"));
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((localStorage.getItem("theme") || system) !== system ? "" : system === "dark" ? "light" : "dark");
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement || document.querySelector("dialog[open]")) return;
  tabs.find((tab) => tab.ariaKeyShortcuts === event.key)?.click();
  if (event.key === "/") {
    event.preventDefault();
    if (!document.querySelector("input")) {
      history.pushState(null, "", "#/apps");
      route();
    }
    document.querySelector("input")?.focus();
  }
}

setTheme(localStorage.getItem("theme") ?? "");
byId("theme").onclick = switchTheme;
addEventListener("keydown", shortcut);
addEventListener("hashchange", () => {
  route();
  byId("page").focus({ preventScroll: true });
});
route();
poll("cluster", new AbortController().signal, showStanding, (problem) => report(pill("unwell", "not connected"), `Not connected: ${problem}.`));
