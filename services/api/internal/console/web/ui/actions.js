// Buttons that change something, and the dialog that asks first or tells of a refusal.

import { Problem } from "../data/api.js";
import { h, patch } from "./dom.js";
import { notice } from "./parts.js";

/** @import { Context } from "../shell.js" */

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} target The name of what it acts on.
 * @property {() => Promise<unknown>} run
 * @property {string} [warning] What is lost. With it, the user is asked first.
 * @property {string | false} [blocked] Why it cannot be done now.
 * @property {string} [key] Keeps the focus on a button whose label changes.
 */

/** A read-only token gets no button. @param {Context} context @param {Action} action */
export function actionButton({ who, signal }, action) {
  const { label, key = label, warning, blocked } = action;
  const onclick = async () => {
    const failure = warning ? "" : await attempt(action);
    if ((warning || failure) && !signal.aborted) openDialog(action, failure, signal);
  };
  return !who.readOnly && h("button", { "data-key": key, class: warning && "risky", disabled: Boolean(blocked), title: blocked, onclick }, label);
}

/** Gives why the action failed, or "". @param {Action} action */
async function attempt({ run }) {
  try {
    await run();
    return "";
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    const raced = error.errors.some(({ field, code }) => code === "Conflict" && field.startsWith("metadata."));
    return raced ? "It has changed meanwhile, so nothing was done. Look at it again first." : error.message;
  }
}

/** @param {Action} action @param {string} failure @param {AbortSignal} signal */
function openDialog(action, failure, signal) {
  const { label, target, warning } = action;
  const text = h("div", { id: "dialog-text" }, h("p", {}, warning));
  const cancel = h("button", { autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const confirm = h("button", { class: "danger", onclick: proceed }, label);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", "aria-describedby": "dialog-text", onclose: () => dialog.remove() },
    h("h2", { id: "dialog-title" }, `${label} ${target}${warning ? "?" : ""}`), text, h("div", { class: "actions" }, cancel, confirm));

  /** @param {string} why */
  function fail(why) {
    patch(text, notice("bad", "Not done", why));
    patch(cancel, "Close");
    confirm.remove();
    cancel.focus();
  }

  async function proceed() {
    // The request cannot be called back any more.
    confirm.disabled = true;
    patch(cancel, "Close");
    const why = await attempt(action);
    if (why && dialog.open) fail(why);
    else if (why && !signal.aborted) openDialog(action, why, signal);
    else dialog.close();
  }

  signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  if (failure) fail(failure);
}
