// A table that can be filtered, and that shows a part of its rows at a time.

import { addressWith, parameter } from "./address.js";
import { h } from "./dom.js";
import { empty, table } from "./parts.js";

/** @import { Context } from "../shell.js" */
/** @import { Child } from "./dom.js" */

const pageSize = 100;

/** @param {Context} context @param {string} name @param {string} value */
function keepInAddress({ redraw }, name, value) {
  history.replaceState(null, "", addressWith(name, value));
  redraw();
}

/** @param {Context} context @param {string} label */
export const filterBox = (context, label) => h("input", {
  type: "search", value: parameter("q"), placeholder: "Filter by any word shown", "aria-label": label,
  oninput: (/** @type {{target: HTMLInputElement}} */ { target }) => keepInAddress(context, "q", target.value),
});

/** A choice that opens the page anew, so that Back undoes it. @param {string} label @param {string} name The parameter. @param {[string, string][]} options */
export const chooser = (label, name, options) => h("select", {
  "aria-label": label, "data-key": name, oninput: (/** @type {{target: HTMLSelectElement}} */ { target }) => location.assign(addressWith(name, target.value)),
}, options.map(([value, text]) => h("option", { value, "data-key": value, selected: value === parameter(name) }, text)));

/** Gives the filter's test, if it has any words. Each must begin a word of the text, so "available" does not find "Unavailable". */
export function currentFilter() {
  const words = parameter("q").match(/\S+/g)?.map((word) => new RegExp(`(?<!\\p{L})${word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")}`, "iu"));
  return words && ((/** @type {string} */ text) => words.every((word) => word.test(text)));
}

/** The words that are shown, without those on buttons. @param {Child} child @returns {string} */
function wordsOf(child) {
  if (Array.isArray(child)) return child.map(wordsOf).join(" ");
  if (child instanceof Element) return child.tagName === "BUTTON" ? "" : wordsOf([...child.childNodes]);
  return child instanceof Node ? child.textContent ?? "" : String(child === 0 ? 0 : child || "");
}

/**
 * Tells how many of something to show, and gives the button that shows more.
 * @param {Context} context @param {string} name The parameter that keeps the number. @param {number} first
 */
export function portion(context, name, first) {
  const limit = Number(parameter(name)) || first;
  const more = h("button", { class: "more", onclick: () => keepInAddress(context, name, String(limit + pageSize)) }, "Show more");
  return { limit, more };
}

/**
 * A page has one.
 * @template T
 * @param {Context} context
 * @param {object} list
 * @param {string} list.of What it lists, in the plural.
 * @param {T[]} list.items
 * @param {(item: T) => string} list.key
 * @param {Record<string, (item: T) => Child>} list.columns The column named "" is for buttons.
 * @param {string} [list.none] What to say if there are no items.
 */
export function list(context, { of, items, key, columns, none }) {
  const [matches, { limit, more }] = [currentFilter(), portion(context, "rows", pageSize)];
  const rows = [];
  for (const item of items) {
    const cells = Object.values(columns).map((cell) => cell(item));
    if ((!matches || matches(wordsOf(cells))) && rows.push({ key: key(item), cells }) > limit) break;
  }
  return h("section", { class: "card", "aria-label": of, "data-key": of }, items.length === 0 ? empty(`No ${of} yet`, none) : [
    h("div", { class: "toolbar" }, filterBox(context, `Filter ${of}`)),
    rows.length === 0 ? empty("Nothing matches the filter") : table(Object.keys(columns), rows.slice(0, limit)),
    rows.length > limit && more,
  ]);
}

/** @param {{metadata: {uid: string}}} resource */
export const uidOf = ({ metadata }) => metadata.uid;
