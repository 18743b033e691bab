// Follows server-sent events. It uses fetch, because EventSource cannot send a token.

import { Problem, problemOf } from "./api.js";

/** @import { Api } from "./api.js" */
/** @import { CloudEvent } from "./types.js" */

// In milliseconds. The server sends a comment more often than maxSilence.
const [firstPause, longestPause, maxSilence, maxHidden] = [250, 5_000, 45_000, 30_000];

/**
 * @typedef {object} Follower
 * @property {string} path
 * @property {AbortSignal} signal
 * @property {() => Promise<string>} begin Gives the cursor to start from: at first, and whenever the last one has expired.
 * @property {(event: CloudEvent) => void} onEvent
 * @property {(fault: string) => void} onState Told why the stream is lost, or "" once it is open.
 */

/** Follows a stream until the signal ends, and resumes it where it broke. @param {Api} api @param {Follower} follower */
export async function follow(api, { path, signal, begin, onEvent, onState }) {
  /** @type {string | undefined} */
  let cursor;
  for (let pause = firstPause; !signal.aborted; pause = Math.min(2 * pause, longestPause)) {
    const watch = watchdog();
    try {
      cursor ??= await begin();
      watch.feed();
      /** @type {Record<string, string>} */
      const headers = cursor ? { "Last-Event-ID": cursor } : {};
      const response = await api.open(path, { headers, signal: AbortSignal.any([signal, watch.signal]) });
      onState("");
      for await (const { id, event, data } of messages(response, watch.feed)) {
        if (data && event === "problem") throw problemOf(JSON.parse(data));
        if (data && !event) onEvent(JSON.parse(data));
        cursor = id ?? cursor;
        pause = firstPause;
      }
      onState("The stream of events has ended.");
    } catch (error) {
      // Even after a fault of its own, the page must not go on looking live.
      const problem = error instanceof Problem ? error : new Problem(0, "The console cannot read what Metalbus sent.");
      if (problem !== error) reportError(error);
      if (problem.status === 410) cursor = undefined;
      if (!signal.aborted) onState(problem.message);
    }
    const cut = watch.signal.aborted;
    watch.stop();
    await new Promise((resume) => setTimeout(resume, pause));
    if (cut && document.hidden) await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}

/** Cuts a stream that has gone silent. It also cuts a hidden tab's, since all tabs share six connections to a server. */
function watchdog() {
  const control = new AbortController();
  let [heard, seen] = [Infinity, performance.now()];
  const timer = setInterval(() => {
    const now = performance.now();
    if (!document.hidden) seen = now;
    if (now - heard > maxSilence || now - seen > maxHidden) control.abort();
  }, 5_000);
  function stop() {
    clearInterval(timer);
    control.abort();
  }
  return { signal: control.signal, feed: () => void (heard = performance.now()), stop };
}

/**
 * Gives the fields of each whole message. Metalbus writes each field on one line.
 * @param {Response} response
 * @param {() => void} onBytes
 * @returns {AsyncGenerator<{id?: string, event?: string, data?: string}>}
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
