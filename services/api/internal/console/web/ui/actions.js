// Whatever changes something is an action. It asks first, sends its changes once, and says what came of them.

import { Problem } from "../data/api.js";
import { h, patch } from "./dom.js";
import { drawFields } from "./form.js";
import { notice } from "./parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Change } from "../data/changes.js" */
/** @import { Child } from "./dom.js" */
/** @import { Fields, Form } from "./form.js" */

/**
 * @typedef {object} Plan
 * @property {() => Change[]} changes They are sent in order, until one fails.
 * @property {object} [draft] What the fields edit.
 * @property {() => Fields} [fields]
 * @property {() => string} [next] The address to go to afterwards.
 */

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} title Heads its dialog.
 * @property {string} [submit] The label of the button that sends it, if that is another.
 * @property {(context: Context) => Plan} plan Called when it is opened, with a context that lasts as long as its form.
 * @property {Child} [text] What will happen.
 * @property {boolean} [risky] It can lose data or access.
 * @property {string | false} [blocked] Why it cannot be done now.
 * @property {string} [key] Keeps the focus on a button whose label changes.
 * @property {string} [command] The command that does the same, by which a finding names it.
 */

/** The plan of an action that has no fields. @param {() => Change | Change[]} changes @returns {() => Plan} */
export const just = (changes) => () => ({ changes: () => [changes()].flat() });

/** The second click of a double click may land on a button that the first has put there. @param {MouseEvent} event */
const isRepeat = (event) => event.detail > 1;

/** A read-only token gets no buttons. @param {Context} context @param {...(Action | false | undefined)} actions */
export function buttons(context, ...actions) {
  return !context.who.readOnly && actions.map((action) => action && h("button", {
    "data-key": action.key ?? action.label, class: action.risky && "risky", disabled: Boolean(action.blocked), title: action.blocked,
    onclick: (/** @type {MouseEvent} */ event) => isRepeat(event) || openDialog(context, action),
  }, action.label));
}

/** For a row of a table. @type {(...all: Parameters<typeof buttons>) => Child} */
export const rowButtons = (context, ...actions) => h("div", { class: "actions" }, buttons(context, ...actions));

/** @param {Context} context @param {Action} action */
function openDialog(context, action) {
  const [dialog, life] = [h("dialog", { "aria-label": action.title }), new AbortController()];
  const show = () => {
    document.body.append(dialog);
    dialog.showModal();
  };
  dialog.addEventListener("close", () => {
    life.abort();
    if (!dialog.open) dialog.remove();
  });
  context.signal.addEventListener("abort", () => dialog.close());
  // Whoever closes the dialog while the answer is on its way must still learn of a failure.
  const form = actionForm({ ...context, signal: life.signal }, action, () => dialog.close(), () => dialog.open || show());
  // In a field, a second press of Enter would answer a question that has not been read.
  const readFirst = action.title.endsWith("?") && form.querySelector("fieldset") !== null;
  dialog.append(h("h2", readFirst ? { tabindex: -1, autofocus: true } : {}, action.title), form);
  show();
}

/** An action that is long enough for a page of its own. @param {Context} context @param {Action} action @param {Child} top @param {string} back @returns {Page} */
export function actionPage(context, action, top, back) {
  const form = context.who.readOnly
    ? notice("warning", "Read-only", "This token can change nothing.")
    : actionForm(context, action, (next) => context.signal.aborted || location.assign(next ?? back), () => {});
  form.querySelector("input")?.setAttribute("data-first", "");
  return { title: action.title, element: h("div", { class: "stack narrow" }, top, h("div", { class: "card" }, form)), draw() {} };
}

/** @param {Context} context @param {Action} action @param {(next?: string) => void} close @param {() => void} onFailure */
function actionForm(context, action, close, onFailure) {
  const element = h("form", { onsubmit });
  const { changes, draft = {}, fields, next } = action.plan({ ...context, redraw: draw });
  /** @type {Form} */
  const form = { errors: [], placed: new Set(), changed: draw };
  /** While the result is unknown the fields are locked, so that another try is the same request. @type {"open" | "sending" | "unknown" | "refused"} */
  let state = "open";
  /** The changes that have had no answer, and those that were made. @type {Change[][]} */
  let [unanswered, made] = [[], []];
  let why = "";

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (state === "sending") return;
    const repeated = state === "unknown";
    if (!repeated) unanswered = structuredClone(changes());
    [state, form.errors] = ["sending", []];
    draw();
    try {
      for (; unanswered.length > 0; made.push(...unanswered.splice(0, 1))) {
        const stored = await context.api.send(unanswered[0]);
        if (stored) context.store.learn(stored, unanswered[0].createOnly);
      }
      return close(next?.());
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      // A repeat that is turned away unread says nothing of the first try.
      state = error.refused && !(repeated && error.status === 429) ? "refused" : "unknown";
      why = error.message;
      if (state === "refused") form.errors = error.errors.length > 0 ? error.errors : [{ field: "", code: "", message: why }];
    }
    draw();
    onFailure();
    /** @type {HTMLElement} */ (element.querySelector("[aria-invalid=true]") ?? element.querySelector("[data-key=cancel]")).focus();
  }

  function draw() {
    form.placed.clear();
    const [controls, locked] = [fields && drawFields(form, fields(), draft), state === "sending" || state === "unknown"];
    const hopeless = state === "refused" && (!fields || form.errors.some(isRace));
    patch(element,
      action.text && h("p", {}, action.text),
      controls && h("fieldset", { disabled: locked }, controls),
      h("div", { class: "notices" },
        state === "unknown" && notice("warning", "Unknown", `${why} It may or may not have been done. Trying again is safe: it is never done twice.`),
        form.errors.filter((error) => !form.placed.has(error)).map((error) =>
          notice("bad", "Not done", isRace(error) ? "It has changed meanwhile. Close this, and look at it again first." : [error.field && `${error.field}: `, error.message])),
        state === "refused" && made.length > 0 && notice("waiting", "Done so far", made.map(({ told }) => told).join(" "))),
      h("div", { class: "actions" },
        h("button", { type: "button", "data-key": "cancel", autofocus: !fields, onclick: (/** @type {MouseEvent} */ event) => isRepeat(event) || close() },
          locked || hopeless ? "Close" : "Cancel"),
        !hopeless && h("button", { class: action.risky ? "danger" : "primary", disabled: state === "sending", onclick: (/** @type {MouseEvent} */ event) => !isRepeat(event) },
          state === "unknown" ? "Try again" : action.submit ?? action.label)));
  }

  draw();
  return element;
}

/** @param {{field: string, code: string}} error */
const isRace = ({ field, code }) => code === "Conflict" && ["metadata.uid", "metadata.generation"].includes(field);
