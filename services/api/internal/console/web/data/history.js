// An instance's events. They are fetched when the store shows a change, so that a page needs no stream of its own.

import { pathOf, Problem, queryOf } from "./api.js";
import { often } from "./ask.js";
import { delay, eventsOf } from "./stream.js";

/** @import { Context } from "../shell.js" */
/** @import { CloudEvent, Instance } from "./types.js" */

// As many as the log keeps.
const maxEvents = 1000;
// A fetch that takes longer than this many milliseconds is given up.
const patience = 60_000;

/** Gives a function that tells the history as it is known, and fetches more if that is behind. @param {Context} context @param {string} tenant @param {string} name */
export function historyOf({ api, store, signal, redraw }, tenant, name) {
  /** The events are those of the latest instance of this name. @type {{events: CloudEvent<Instance>[], loaded: boolean, fault?: string}} */
  const history = { events: [], loaded: false };
  /** The state of the instance that the last fetch was for. @type {string | undefined} */
  let fetchedFor;
  let fetching = false;

  async function fetchMore() {
    try {
      const query = queryOf({ kind: "instance", name, follow: "false", cursor: history.events.at(-1)?.cursor });
      const response = await api.open(`${pathOf(tenant, "events")}?${query}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) });
      for await (const event of eventsOf(response)) {
        event.data.status ??= {};
        if (event.data.metadata.uid !== history.events[0]?.data.metadata.uid) history.events = [];
        if (history.events.push(/** @type {CloudEvent<Instance>} */ (event)) > maxEvents) history.events.shift();
      }
      [history.loaded, history.fault] = [true, undefined];
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      if (error.status === 410) history.events = [];
      [history.fault, fetchedFor] = [error.message, undefined];
      redraw();
      await delay(often);
    }
    fetching = false;
    redraw();
  }

  return () => {
    const metadata = store.get("Instance", tenant, name)?.metadata;
    const state = `${metadata?.uid} ${metadata?.revision}`;
    if (!fetching && state !== fetchedFor) {
      [fetching, fetchedFor] = [true, state];
      fetchMore();
    }
    return history;
  };
}
