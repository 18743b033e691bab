// A session on an instance's serial console.

import { pathOf, Problem } from "./api.js";
import { often } from "./ask.js";
import { delay, whenShown } from "./stream.js";

/** @import { Context } from "../shell.js" */

// How many characters of output are kept, and how many one call types: the API takes 1,024 bytes.
const [maxOutput, maxInput] = [100_000, 256];

/** Follows the console until the page is left. @param {Context} context @param {string} tenant @param {string} name */
export function openSerial({ api, signal, redraw }, tenant, name) {
  const [path, decoder] = [pathOf(tenant, "instances", name, "console"), new TextDecoder()];
  /** offline says why nothing can be read or typed now, and untyped why the last keys were lost. */
  const serial = { output: "", offline: "Connecting…", untyped: "", type };
  /** @type {{session?: string, offset?: number}} */
  let place = {};
  let [typing, sequence, waiting] = [Promise.resolve(), 0, ""];

  async function read() {
    /** @type {{session?: string, output?: string, offset?: number, offline?: string}} */
    const { session, output = "", offset = 0, offline = "" } = await api.get(path, place.session ? place : {});
    // A session that follows one that has ended goes on where that was.
    const resumed = !place.session && place.offset !== undefined;
    place = { session: place.session ?? session, offset: resumed ? place.offset : offset };
    if (!resumed) serial.output = (serial.output + decoder.decode(Uint8Array.from(atob(output), (c) => c.charCodeAt(0)), { stream: true })).slice(-maxOutput);
    serial.offline = offline;
  }

  async function follow() {
    for (await whenShown(); !signal.aborted; await whenShown()) {
      try {
        await read();
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        if (error.status === 409) place.session = undefined;
        else serial.offline = error.message;
        redraw();
        await delay(error.status === 409 ? 0 : often);
      }
      redraw();
    }
  }

  /** Keys are sent in order, and those that come meanwhile go together. @param {string} keys */
  function type(keys) {
    waiting += keys;
    typing = typing.then(async () => {
      while (waiting && !signal.aborted) {
        const input = [...waiting].slice(0, maxInput).join("");
        waiting = waiting.slice(input.length);
        serial.untyped = await api.get(`${path}/input`, { session: place.session, input, sequence: ++sequence }).then(() => "", (error) => error.message);
        // The rest of a command must not be run without its start.
        if (serial.untyped) waiting = "";
        redraw();
      }
    });
  }

  // If this fails, the session ends by itself.
  signal.addEventListener("abort", () => place.session && api.get(path, { session: place.session, close: true }).catch(() => {}));
  follow();
  return serial;
}

/** Gives the text that a terminal would show of line-by-line output. Colours and other moves of the cursor are dropped. @param {string} output */
export function screenOf(output) {
  return output.split("\n").map((line) => {
    let [text, column] = ["", 0];
    for (const [piece] of line.matchAll(/\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b]*\x07?|[ -/]*.?)|[\x00-\x08\x0b-\x1f\x7f]|[^\x00-\x08\x0b-\x1f\x7f]+/g)) {
      if (piece === "\r") column = 0;
      else if (piece === "\b") column = Math.max(0, column - 1);
      else if (/^\x1b\[0?[JK]$/.test(piece)) text = text.slice(0, column);
      else if (piece >= " " && piece !== "\x7f" || piece[0] === "\t") [text, column] = [text.slice(0, column) + piece + text.slice(column + piece.length), column + piece.length];
    }
    return text;
  }).join("\n");
}
