// An instance's serial console.

import { openSerial, screenOf } from "../data/serial.js";
import { h, patch } from "../ui/dom.js";
import { badge, code, heading, instancePath, link, nameOf, notice } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */

/** What a terminal sends for the keys that are no text. @type {Record<string, string>} */
const sequences = {
  Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b", Delete: "\x1b[3~", Home: "\x1b[H", End: "\x1b[F",
  ArrowUp: "\x1b[A", ArrowDown: "\x1b[B", ArrowRight: "\x1b[C", ArrowLeft: "\x1b[D",
};

/** Shift-Tab is left to move the focus, and Ctrl-V to paste. @param {KeyboardEvent} event */
function sequenceOf({ key, ctrlKey, altKey, shiftKey, metaKey }) {
  if (metaKey || altKey || shiftKey && key === "Tab") return undefined;
  return ctrlKey && /^[a-uw-z]$/.test(key) ? String.fromCharCode(key.charCodeAt(0) - 96) : sequences[key];
}

/** @param {Context} context @param {string} tenant @param {string} name @returns {Page} */
export function serialPage(context, tenant, name) {
  const serial = openSerial(context, tenant, name);
  const [top, screen] = [h("div", { class: "stack" }), h("pre", { class: "screen", tabindex: 0, role: "log", "aria-label": "Output" })];
  const keys = h("input", {
    "aria-label": "Keyboard", placeholder: "Type here. Each key goes to the host at once.", "data-first": true, autocomplete: "off", autocapitalize: "none", spellcheck: "false",
    oninput() {
      serial.type(keys.value);
      keys.value = "";
    },
    onpaste(/** @type {ClipboardEvent} */ event) {
      event.preventDefault();
      serial.type(event.clipboardData?.getData("text").replace(/\r?\n/g, "\r") ?? "");
    },
    onkeydown(/** @type {KeyboardEvent} */ event) {
      const sequence = sequenceOf(event);
      if (sequence === undefined) return;
      event.preventDefault();
      serial.type(sequence);
    },
  });
  let drawn = "";

  function draw() {
    patch(top,
      heading({
        title: "Serial console", up: link(instancePath({ tenant, name }), nameOf(context.who, { tenant, name })),
        beside: badge(serial.offline ? { tone: "waiting", word: "Offline" } : { tone: "good", word: "Connected" }),
        below: serial.offline || ["It shows lines of text. For menus and editors, use ", code(`metalbus console ${name}`), "."],
      }),
      serial.untyped && notice("bad", "Not typed", serial.untyped));
    if (drawn === serial.output) return;
    const atEnd = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 4;
    screen.textContent = screenOf((drawn = serial.output));
    if (atEnd) screen.scrollTop = screen.scrollHeight;
  }
  return { title: `Serial console of ${name}`, element: h("div", { class: "stack" }, top, screen, !context.who.readOnly && keys), draw };
}
