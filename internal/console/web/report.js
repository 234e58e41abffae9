// The page that `sim --html` and `drill --html` write, from the report that is inside it.
import { byId, h } from "./dom.js";
import { TimelineView } from "./timeline.js";
import { card, figures, pill, scrolling, table } from "./widgets.js";

/**
 * These are as report.go describes them.
 * @typedef {{title: string, headings: string[], rows: string[][]}} Table
 * @typedef {{title: string, about: string, verdict: string, figures: {label: string, value: string}[], timeline: import("./lanes.js").Timeline, tables: Table[]}} Report
 */

/** @param {Table} source */
function tableCard({ title, headings, rows }) {
  /** @type {import("./widgets.js").Column<string[]>[]} */
  const columns = headings.map((heading, i) => [
    heading.charAt(0) + heading.slice(1).toLowerCase(),
    (row) => (/^(check|state)$/i.test(heading) ? pill(row[i].toLowerCase()) : row[i]),
    rows.some((row) => row[i].length > 40) ? "prose" : undefined,
  ]);
  return card(title, null, scrolling(table(rows, columns)));
}

/** @type {Report} */
const report = JSON.parse(byId("report").textContent ?? "");
const view = new TimelineView();
byId("page").replaceChildren(
  h("div", {}, h("div", { class: "heading" }, h("h1", {}, report.title, report.verdict && pill(report.verdict))), h("p", { class: "muted" }, report.about)),
  figures(report.figures),
  view.element,
  ...report.tables.map(tableCard),
);
view.update(report.timeline);
