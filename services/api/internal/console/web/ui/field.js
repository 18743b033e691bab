// A labelled control of a form, with a hint and a place for its error.

import { h, patch } from "./dom.js";

/**
 * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control
 * @param {string} label
 * @param {Control} control Its name is its id too.
 * @param {string} [hintText]
 */
export function field(label, control, hintText) {
  const id = (control.id = control.name);
  const [hint, error] = [h("p", { class: "hint", id: `${id}-hint` }, hintText), h("p", { class: "error", id: `${id}-error`, "data-tone": "bad" })];
  control.setAttribute("aria-describedby", `${error.id} ${hint.id}`);
  Object.assign(control, { autocomplete: "off", autocapitalize: "none", spellcheck: false });
  return {
    control,
    hint,
    element: h("div", { class: "field" }, h("label", { for: id }, label), control, error, hint),
    value: () => control.value.trim(),
    /** @param {string} message It continues the label, as the API's messages do. "" clears the error. */
    setError(message) {
      patch(error, message && `${label} ${message}`);
      control.setAttribute("aria-invalid", String(message !== ""));
    },
  };
}
