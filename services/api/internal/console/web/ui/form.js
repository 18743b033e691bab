// Draws a form's fields. Each edits a draft at a path, which is also how the API names a field in an error.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { FieldError } from "../data/types.js" */

/**
 * @typedef {object} Field
 * @property {string} path Such as spec.image.url.
 * @property {string} label
 * @property {keyof typeof codecs | "check" | "checks" | "rows"} [type] It is text by default, and a choice with options.
 * @property {[value: string, label: string][]} [options]
 * @property {boolean} [required]
 * @property {Child} [hint]
 * @property {string} [placeholder]
 * @property {{noun: string, blank: object, fields: (row: never) => Fields}} [row] Describes each of the rows.
 *
 * @typedef {(Field | false | undefined)[]} Fields
 * @typedef {{errors: FieldError[], placed: Set<FieldError>, changed: () => void}} Form placed gathers the errors that a field has shown.
 */

/** @param {unknown} time */
function localTime(time) {
  const date = new Date(String(time));
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** @typedef {{read: (text: string) => unknown, write?: (value: unknown) => string, area?: boolean, attributes?: Record<string, string>}} Codec */

/** How each type of text becomes a value, and back. @satisfies {Record<string, Codec>} */
const codecs = {
  text: { read: (text) => text.trim() },
  name: { read: (text) => text, attributes: { pattern: "[a-z0-9]([\\-a-z0-9]{0,61}[a-z0-9])?", title: "Up to 63 lower-case letters, digits and hyphens" } },
  password: { read: (text) => text, attributes: { type: "password", autocomplete: "new-password" } },
  // What is no number is sent as it is, and refused. Leaving it out could mean "any".
  number: { read: (text) => (/^\s*\d{1,15}\s*$/.test(text) ? Number(text) : text.trim() || text), attributes: { inputmode: "numeric" } },
  time: { read: (text) => text && new Date(text).toISOString(), write: localTime, attributes: { type: "datetime-local", max: "9999-12-31T23:59" } },
  words: { read: (text) => text.match(/[^\s,]+/g), write: (value) => [value].flat().join(", ") },
  pairs: {
    read: (text) => text.trim() && Object.fromEntries(text.match(/[^\s,]+/g)?.map((pair) => [pair.replace(/=.*/, ""), pair.replace(/^[^=]*=?/, "")]) ?? []),
    write: (value) => Object.entries(Object(value)).map((pair) => pair.join("=")).join(", "),
  },
  lines: { read: (text) => text.match(/\S.*/g), write: (value) => [value].flat().join("\n"), area: true },
  long: { read: (text) => text, area: true },
};

/** @param {unknown} value @param {string} path @returns {unknown} */
const valueAt = (value, path) => path.split(".").reduce((at, key) => /** @type {Record<string, unknown> | undefined} */ (at)?.[key], value);

/** An empty value removes the field. @param {object} draft @param {string} path @param {unknown} value */
function setValue(draft, path, value) {
  const [key, ...rest] = path.split(".");
  const record = /** @type {Record<string, unknown>} */ (draft);
  if (rest.length > 0) setValue((record[key] ??= {}), rest.join("."), value);
  else if (value === "" || value === null) delete record[key];
  else record[key] = value;
}

/** The usual first field. @param {string} [hint] @returns {Field} */
export const nameField = (hint) => ({ path: "metadata.name", label: "Name", type: "name", required: true, hint: `Lower-case letters, digits and hyphens. ${hint ?? ""}` });

/** @param {string[]} names @returns {[string, string][]} */
export const optionsOf = (names) => names.map((name) => [name, name]);

/** @param {{metadata: {name: string}}[]} resources */
export const namesOf = (resources) => resources.map(({ metadata }) => metadata.name);

/** @param {Form} form @param {Fields} fields @param {object} draft @param {string} [prefix] The path of a row. @returns {Child} */
export function drawFields(form, fields, draft, prefix = "") {
  return fields.map((field) => {
    if (!field) return false;
    const { path, label, type, hint } = field;
    const id = prefix + path;
    const set = (/** @type {unknown} */ value) => {
      setValue(draft, path, value);
      form.changed();
    };
    // A choice of one is made already.
    if (field.required && field.options?.length === 1 && valueAt(draft, path) === undefined) {
      setValue(draft, path, field.options[0][0]);
      queueMicrotask(form.changed);
    }
    // Rows come first, since each has the first claim on its own errors.
    const rows = type === "rows" && drawRows(form, field, id, /** @type {object[]} */ (valueAt(draft, path) ?? []), set);
    const errors = form.errors.filter((error) => !form.placed.has(error) && `${error.field}.`.replaceAll("[", ".[").startsWith(`${id}.`.replaceAll("[", ".[")));
    for (const error of errors) form.placed.add(error);
    const notes = h("div", { id: `${id}-notes`, class: "notes" },
      [...new Set(errors.map(({ message }) => message))].map((message) => h("p", { class: "error", "data-tone": "bad" }, `${label}: ${message}`)),
      hint && h("p", { class: "hint" }, hint));
    const attributes = { id, name: id, required: field.required, "aria-describedby": notes.id, "aria-invalid": String(errors.length > 0) };
    const value = valueAt(draft, path);
    if (type === "rows" || type === "checks") {
      return h("fieldset", { class: `field ${type}`, "data-key": path, name: id }, h("legend", {}, label), notes, rows || checks(field, value, set));
    }
    return h("div", { class: "field", "data-key": path },
      type === "check" ? check(label, attributes, value === true, set) : [h("label", { for: id }, label), control(field, attributes, value, set)], notes);
  });
}

/** @param {Child} label @param {Record<string, string | boolean | undefined>} attributes @param {boolean} checked @param {(checked: boolean) => void} set */
function check(label, attributes, checked, set) {
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => set(target.checked);
  return h("label", { class: "check", "data-key": attributes.value }, h("input", { ...attributes, type: "checkbox", checked, oninput }), label);
}

/** @param {Field} field @param {unknown} value @param {(value: string[]) => void} set */
function checks({ options = [] }, value, set) {
  const chosen = /** @type {string[]} */ (value ?? []);
  return h("div", { class: "choices" }, options.map(([name, label]) =>
    check(label, { value: name }, chosen.includes(name), (on) => set(on ? [...chosen, name] : chosen.filter((other) => other !== name)))));
}

/** @param {Field} field @param {Record<string, string | boolean | undefined>} attributes @param {unknown} value @param {(value: unknown) => void} set */
function control({ type = "text", options, placeholder }, attributes, value, set) {
  /** @type {Codec} */
  const { read, write = String, area, attributes: own } = codecs[/** @type {keyof typeof codecs} */ (type)];
  const text = value === undefined ? "" : write(value);
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => set(read(target.value));
  if (options) {
    const all = options.some(([name]) => name === text) ? options : [[text, text || "Choose…"], ...options];
    return h("select", { ...attributes, oninput }, all.map(([name, label]) => h("option", { value: name, "data-key": name, selected: name === text }, label)));
  }
  const typed = { autocomplete: "off", autocapitalize: "none", spellcheck: "false", placeholder, ...attributes, ...own, oninput };
  // A password is kept out of the page's markup.
  return area ? h("textarea", { ...typed, rows: 3 }, text) : h("input", { ...typed, value: type !== "password" && text });
}

/** Lets a row keep its controls when one before it is removed. @type {WeakMap<object, number>} */
const rowKeys = new WeakMap();
let rowsMade = 0;

/** @param {Form} form @param {Field} field @param {string} id @param {object[]} rows @param {(rows: object[]) => void} set */
function drawRows(form, { row: kind, required }, id, rows, set) {
  const change = (/** @type {object[]} */ next) => {
    // Errors name rows by their numbers.
    form.errors = [];
    set(next);
  };
  return kind && [
    rows.map((row, i) => {
      if (!rowKeys.has(row)) rowKeys.set(row, ++rowsMade);
      return h("div", { class: "entry", "data-key": rowKeys.get(row) },
        drawFields(form, kind.fields(/** @type {never} */ (row)), row, `${id}[${i}].`),
        !(required && rows.length === 1) && h("button", { type: "button", class: "quiet", "aria-label": `Remove ${kind.noun} ${i + 1}`, onclick: () => change(rows.toSpliced(i, 1)) }, "Remove"));
    }),
    h("button", { type: "button", onclick: () => change([...rows, structuredClone(kind.blank)]) }, `Add ${kind.noun}`),
  ];
}
