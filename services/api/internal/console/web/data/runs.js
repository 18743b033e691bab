// Cuts an instance's events into runs of steps, each from a request to its goal.

import { leftUnerased } from "./status.js";

/** @import { CloudEvent, Instance } from "./types.js" */
/** @import { Status } from "./status.js" */

/**
 * Times are in milliseconds. A step has no start if nothing marks one.
 * @typedef {Status & {start?: number, end: number}} Step
 * @typedef {{title: string, start: number, steps: Step[], ended: boolean}} Run
 */

/** @type {Record<string, Status & {last?: boolean}>} */
const milestones = {
  "host-assigned": { tone: "good", word: "Host assigned" },
  "provisioned": { tone: "good", word: "Provisioned" },
  "deploy-failed": { tone: "bad", word: "Deploy failed" },
  "network-attached": { tone: "good", word: "Network attached" },
  "powered-on": { tone: "good", word: "Powered on" },
  "address-discovered": { tone: "good", word: "Address discovered" },
  "powered-off": { tone: "good", word: "Powered off" },
  "network-detached": { tone: "good", word: "Network detached" },
  "wiped": { tone: "good", word: "Wiped" },
  "ready": { tone: "good", word: "Ready", last: true },
  "rescued": { tone: "good", word: "Rescue system up", last: true },
  "stopped": { tone: "off", word: "Stopped", last: true },
  "failed": { tone: "bad", word: "Failed", last: true },
  "deleted": { tone: "off", word: "Deleted", last: true },
};

/** @type {Status} */
const unerased = { tone: "bad", word: "Deleted, not erased" };

/** The last part of an event's type. @param {CloudEvent} event */
export const whatOf = (event) => event.type.slice(event.type.lastIndexOf(".") + 1);

/** Names the work that an event asks for, if any. @param {CloudEvent<Instance>} event @param {Instance} [before] */
function askedBy(event, before = event.data) {
  const [what, now, was] = [whatOf(event), event.data.spec, before.spec];
  if (what === "created") return "Create";
  if (what === "deleting") return "Delete";
  if (what === "remediation-requested") return "Repair";
  if (now.reinstallTrigger !== was.reinstallTrigger) return "Reinstall";
  if (now.replaceTrigger !== was.replaceTrigger) return "Replace host";
  if (Boolean(now.rescue) !== Boolean(was.rescue)) return now.rescue ? "Rescue" : "End rescue";
  if (now.runStrategy !== was.runStrategy) return now.runStrategy === "Halted" ? "Stop" : "Start";
  return now.restartTrigger !== was.restartTrigger ? "Restart" : undefined;
}

/** @param {CloudEvent<Instance>[]} events Oldest first, and so are the runs. */
export function runsOf(events) {
  /** @type {Run[]} */
  const runs = [];
  events.forEach((event, i) => {
    const [time, title, milestone] = [Date.parse(event.time), askedBy(event, events[i - 1]?.data), milestones[whatOf(event)]];
    if (title) runs.push({ title, start: time, steps: [], ended: false });
    if (!milestone) return;
    const { tone, word } = leftUnerased(event.data) ? unerased : milestone;
    let run = runs.at(-1);
    const start = run && !run.ended ? (run.steps.at(-1)?.end ?? run.start) : undefined;
    if (!run || run.ended) runs.push((run = { title: "Change", start: time, steps: [], ended: false }));
    run.steps.push({ tone, word, start, end: time });
    run.ended = milestone.last ?? false;
  });
  return runs;
}
