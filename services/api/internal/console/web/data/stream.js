// Follows server-sent events. It uses fetch, because EventSource cannot send a token.

import { Problem, problemOf } from "./api.js";

/** @import { Api } from "./api.js" */
/** @import { CloudEvent } from "./types.js" */

// In milliseconds. The server sends a comment more often than maxSilence.
const [firstPause, longestPause, maxSilence] = [250, 5_000, 45_000];

/** @typedef {"connecting" | "live" | "lost"} StreamState */

/**
 * @typedef {object} Follower
 * @property {string} path
 * @property {AbortSignal} signal
 * @property {() => Promise<string>} begin Gives the cursor to start from: at first, and whenever the last one has expired.
 * @property {(event: CloudEvent) => void} onEvent
 * @property {(state: StreamState, fault?: string) => void} onState
 */

/** @param {number} milliseconds */
export const delay = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

/** Returns once the tab can be seen. All tabs share six connections to a server, so a hidden one must hold none. */
export async function whenShown() {
  while (document.hidden) await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
}

/** Follows a stream while the tab can be seen, and resumes it where it broke. @param {Api} api @param {Follower} follower */
export async function follow(api, { path, signal, begin, onEvent, onState }) {
  /** @type {string | undefined} */
  let cursor;
  for (let pause = firstPause; !signal.aborted; pause = Math.min(2 * pause, longestPause)) {
    const cut = new AbortController();
    let silence = 0;
    const heard = () => {
      clearTimeout(silence);
      silence = setTimeout(() => cut.abort(), maxSilence);
    };
    try {
      cursor ??= await begin();
      if (document.hidden) onState("connecting");
      await whenShown();
      document.addEventListener("visibilitychange", () => cut.abort(hidden), { signal: cut.signal });
      heard();
      const response = await api.open(path, { headers: { "Last-Event-ID": cursor }, signal: AbortSignal.any([signal, cut.signal]) });
      onState("live");
      for await (const event of eventsOf(response, heard)) {
        onEvent(event);
        [cursor, pause] = [event.cursor, firstPause];
      }
      onState("lost", "The stream of events has ended.");
    } catch (error) {
      // Even after a fault of its own, the page must not go on looking live.
      const problem = error instanceof Problem ? error : new Problem(0, "The console cannot read what Metalbus sent.");
      if (problem !== error) reportError(error);
      if (problem.status === 410) cursor = undefined;
      if (cut.signal.reason === hidden) pause = firstPause;
      if (!signal.aborted) onState(cut.signal.reason === hidden ? "connecting" : "lost", problem.message);
    }
    clearTimeout(silence);
    cut.abort();
    await delay(pause);
  }
}

const hidden = new Error("the tab is hidden");

/** @param {Response} response @param {() => void} [onBytes] @returns {AsyncGenerator<CloudEvent>} */
export async function* eventsOf(response, onBytes = () => {}) {
  for await (const { event, data } of messages(response, onBytes)) {
    if (data && event === "problem") throw problemOf(JSON.parse(data));
    if (data && !event) yield JSON.parse(data);
  }
}

/**
 * Gives the fields of each whole message. Metalbus writes each field on one line.
 * @param {Response} response
 * @param {() => void} onBytes
 * @returns {AsyncGenerator<{event?: string, data?: string}>}
 */
async function* messages(response, onBytes) {
  const reader = /** @type {NonNullable<Response["body"]>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { done, value } = await reader.read().catch(() => {
      throw new Problem(0, "The connection to Metalbus broke.");
    });
    if (done) return;
    onBytes();
    const blocks = (rest + value).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const block of blocks) {
      yield Object.fromEntries(block.split("\n").map((line) => line.match(/^([^:]*):? ?(.*)$/s)?.slice(1) ?? []));
    }
  }
}
