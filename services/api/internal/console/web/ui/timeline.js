// An instance's history: its steps with their durations, and its events.

import { runsOf, whatOf } from "../data/runs.js";
import { isStuck, phaseOf } from "../data/status.js";
import { h } from "./dom.js";
import { clock, duration, spaced } from "./format.js";
import { badge } from "./parts.js";

/** @import { Run, Step } from "../data/runs.js" */
/** @import { CloudEvent, Instance } from "../data/types.js" */

const runsShown = 5;

/** Whether Metalbus is at work on the instance. @param {Instance} instance */
export const isUnderway = (instance) => ["busy", "waiting"].includes(phaseOf(instance).tone);

/** The latest runs, newest first. @param {CloudEvent<Instance>[]} events @param {number} now */
export function timeline(events, now) {
  const [runs, instance] = [runsOf(events).slice(-runsShown), events.at(-1)?.data];
  const latest = runs.at(-1);
  if (instance && latest && !latest.ended && isUnderway(instance)) {
    const [start, { tone }] = [latest.steps.at(-1)?.end ?? latest.start, phaseOf(instance)];
    const span = { start, end: Math.max(start, now) };
    latest.steps.push(isStuck(instance) ? { tone: "warning", word: "Held up", ...span } : { tone, word: tone === "busy" ? "In progress" : "Waiting", ...span });
  }
  return runs.reverse().map(runChart);
}

/** @param {Run} run */
function runChart({ title, start, steps }) {
  const total = (steps.at(-1)?.end ?? start) - start;
  return h("div", { class: "run", "data-key": `${title} ${start}` },
    h("h3", {}, title, " ", h("span", { class: "faint" }, clock(start)), total > 0 && h("span", { class: "took" }, duration(total))),
    h("ol", {}, steps.map((step) => stepRow(step, start, total || 1))));
}

/** @param {Step} step @param {number} origin @param {number} total */
function stepRow(step, origin, total) {
  const { start = step.end, end } = step;
  const bar = h("span", { class: "bar" });
  bar.style.setProperty("--from", String((start - origin) / total));
  bar.style.setProperty("--length", String((end - start) / total));
  return h("li", { "data-tone": step.tone },
    badge(step), h("span", { class: "track" }, bar), h("span", { class: "took" }, step.start !== undefined && duration(end - start)));
}

/**
 * What has happened, newest first. Progress has no name of its own, so its row has the phase and the event's summary.
 * @param {CloudEvent<Instance>[]} events
 */
export function eventRows(events) {
  return events.flatMap((event, i) => {
    const time = h("time", { datetime: event.time, title: event.time }, clock(event.time));
    if (whatOf(event) !== "progressed") return [{ key: event.id, cells: [time, spaced(whatOf(event)), news(event.data, events[i - 1]?.data)] }];
    return event.summary ? [{ key: event.id, cells: [time, h("span", { class: "faint" }, phaseOf(event.data).word), event.summary] }] : [];
  }).reverse();
}

/** The fields that were edited, or else what the conditions say now that they did not before. @param {Instance} instance @param {Instance} [before] */
function news(instance, before) {
  const said = (/** @type {Instance | undefined} */ one) => one?.status.conditions?.map(({ message }) => message) ?? [];
  const specs = /** @type {Record<string, unknown>[]} */ ([before?.spec ?? instance.spec, instance.spec]);
  const edited = Object.keys({ ...specs[0], ...specs[1] }).filter((key) => JSON.stringify(specs[0][key]) !== JSON.stringify(specs[1][key]));
  return edited.join(", ") || [...new Set(said(instance))].filter((message) => !said(before).includes(message)).join("; ");
}
