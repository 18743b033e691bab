// The pieces that pages share.

import { h } from "./dom.js";
import { clock } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Status, Tone, Trouble } from "../data/status.js" */
/** @import { Resource } from "../data/types.js" */

export const brand = () => h("a", { class: "brand", href: "#/" }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Metalbus");

/** @param {Status | undefined} status */
export const badge = (status) => status && h("span", { class: "badge", "data-tone": status.tone }, status.word);

/** @param {Tone} tone @param {string} title @param {...Child} text */
export const notice = (tone, title, ...text) =>
  h("div", { class: "notice", role: "alert", "data-tone": tone }, h("strong", {}, title), h("span", {}, text));

/** @param {Trouble} trouble */
export const troubleNotice = ({ tone, word, reason, message, since }) =>
  notice(tone, word, message, " ", h("span", { class: "faint" }, `(${reason}, since ${clock(since)})`));

/** @param {string} title @param {string} [text] @param {Child} [action] */
export const empty = (title, text, action) => h("div", { class: "empty" }, h("strong", {}, title), text && h("p", {}, text), action);

/** @param {string} title @param {...Child} content */
export const card = (title, ...content) => h("section", { class: "card", "data-key": title, "aria-label": title }, h("h2", {}, title), content);

/** @param {{title: string, up?: Child, beside?: Child, below?: Child, actions?: Child}} parts */
export const heading = ({ title, up, beside, below, actions }) =>
  h("header", { class: "heading" },
    h("div", {}, up && h("p", { class: "up" }, up), h("div", { class: "title" }, h("h1", {}, title), beside), below && h("p", { class: "faint" }, below)),
    h("div", { class: "actions" }, actions));

/** Leaves out the pairs that have no value. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h("dl", { class: "facts" }, pairs.map(([name, value]) => value !== undefined && value !== false && h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value))));

/** @param {string | undefined} text */
export const code = (text) => text && h("code", {}, text);

/** @param {string} title @param {Record<string, string>} [pairs] */
export const pairsCard = (title, pairs = {}) => Object.keys(pairs).length > 0 && card(title, facts(Object.entries(pairs)));

/**
 * On a narrow screen each row becomes a block, with the column's name beside each cell.
 * @param {string[]} columns @param {{key: string, cells: Child[]}[]} rows
 */
export const table = (columns, rows) =>
  h("table", {},
    h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map((cell, i) => h("td", { "data-column": columns[i] }, cell))))));

/** @param {{tenant: string, name: string}} instance */
export const instanceAddress = ({ tenant, name }) => `#/instances/${tenant}/${name}`;

/** @param {string} name */
export const hostAddress = (name) => `#/hosts/${name}`;

/** @param {Resource} resource */
export function conditionsCard({ status: { conditions = [] } }) {
  return conditions.length > 0 && card("Conditions", table(["Condition", "Holds", "Why"], conditions.map(({ type, status, reason, message }) => ({
    key: type,
    cells: [type, { True: "Yes", False: "No" }[status] ?? status, h("span", {}, message, " ", h("span", { class: "faint" }, `(${reason})`))],
  }))));
}
