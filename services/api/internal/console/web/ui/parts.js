// The pieces that pages share.

import { conditionOf, phaseOf, troublesOf } from "../data/status.js";
import { address } from "./address.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Page } from "../shell.js" */
/** @import { Answer } from "../data/ask.js" */
/** @import { Status, Tone, Trouble } from "../data/status.js" */
/** @import { Resource, Who } from "../data/types.js" */

export const brand = () => h("a", { class: "brand", href: "#/" }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Metalbus");

/** @param {Status | undefined} status */
export const badge = (status) => status && h("span", { class: "badge", "data-tone": status.tone }, status.word);

/** @param {Tone} tone @param {string} title @param {...Child} text */
export const notice = (tone, title, ...text) =>
  h("div", { class: "notice", role: "alert", "data-tone": tone }, h("strong", {}, title), h("span", {}, text));

/** @param {Trouble} trouble @param {...Child} next What the user can do about it. */
export const troubleNotice = ({ tone, word, reason, message, since }, ...next) =>
  notice(tone, word, message, " ", h("span", { class: "faint" }, `(${reason}, since ${clock(since)})`), h("span", { class: "actions" }, next));

/** A resource's phase and troubles, and what it waits for. @param {Resource} resource */
export function stateOf(resource) {
  const [phase, ready] = [phaseOf(resource), conditionOf(resource, "Ready")];
  const others = troublesOf(resource).filter(({ type, word }) => type !== "Healthy" && word !== phase.word);
  const why = ready?.status === "False" && phase.word !== "Stopped" && ready.message;
  return h("div", {}, h("span", { class: "badges" }, badge(phase), others.map(badge)), why && h("p", { class: "faint why" }, why));
}

/** @param {Child[]} items */
export const lines = (items) => h("div", {}, items.map((item) => item && h("div", {}, item)));

/** @param {string} path @param {Child} text */
export const link = (path, text) => h("a", { href: address(path) }, text);

/** Gives a page that is drawn anew, as a whole, at each change. @param {string} title @param {() => Child} content @returns {Page} */
export function page(title, content) {
  const element = h("div", { class: "stack" });
  return { title, element, draw: () => patch(element, content()) };
}

/**
 * Draws an answer, or says why there is none.
 * @template T
 * @param {Answer<T>} answer @param {(value: T) => Child} draw
 */
export function answered({ value, fault }, draw) {
  if (fault) return notice("bad", "Cannot tell", fault);
  return value === undefined ? empty("Loading…") : draw(value);
}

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
  h("dl", { class: "facts" }, pairs.map(([name, value]) => value !== undefined && value !== false && value !== "" && h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value))));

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
    h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col", "aria-label": !name && "Actions" }, name)))),
    h("tbody", {}, rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map((cell, i) => h("td", { "data-column": columns[i] }, cell))))));

/** @param {{tenant: string, name: string}} instance */
export const instancePath = ({ tenant, name }) => `instances/${tenant}/${name}`;

/** The operator sees whose a resource is. @param {Who} who @param {{tenant: string, name: string}} metadata */
export const nameOf = (who, { tenant, name }) => (who.operator && tenant !== "fleet" ? `${tenant}/${name}` : name);

/** @param {Resource} resource */
export function conditionsCard({ status: { conditions = [] } }) {
  return conditions.length > 0 && card("Conditions", table(["Condition", "Holds", "Why"], conditions.map(({ type, status, reason, message }) => ({
    key: type,
    cells: [type, { True: "Yes", False: "No" }[status] ?? status, h("span", {}, message, " ", h("span", { class: "faint" }, `(${reason})`))],
  }))));
}
