// The addresses of the console's pages, and links to them.
import { h } from "./dom.js";

/** @param {string} name */
export const nodeAddress = (name) => `#/nodes/${encodeURIComponent(name)}`;

/** @param {string} id */
export const appAddress = (id) => `#/apps/${encodeURIComponent(id)}`;

/** @param {string} name */
export const nodeLink = (name) => h("a", { href: nodeAddress(name) }, name);

/** @param {string} id */
export const appLink = (id) => h("a", { href: appAddress(id) }, id);

/** Links to the apps that match a query. @param {string} query @param {string} text */
export const searchLink = (query, text) => h("a", { href: `#/apps?${new URLSearchParams({ q: query })}` }, text);
