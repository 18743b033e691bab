// What needs the operator: each finding with its advice, and its action as a button where the console has one.

import { hostActions } from "../actions/host.js";
import { instanceActions } from "../actions/instance.js";
import { ask, often } from "../data/ask.js";
import { buttons } from "./actions.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { answered, badge, card, code, instancePath, link, notice } from "./parts.js";

/** @import { Context } from "../shell.js" */
/** @import { Answer } from "../data/ask.js" */
/** @import { Finding } from "../data/types.js" */

/** @typedef {Answer<{findings: Finding[], more: boolean}>} Findings */

/** @param {Context} context @returns {Findings} */
export const followFindings = (context) => ask(context, () => context.api.get("v1/findings"), often);

/** Sets the commands in a text apart. @param {string} text */
const withCommands = (text) => text.split("`").map((part, i) => (i % 2 ? code(part) : part));

/** @param {Context} context @param {Finding[]} findings */
export const findingList = (context, findings) => h("ul", { class: "findings" }, findings.map(({ subject, reason, severity, since, problem, advice, action }) => {
  const [, kind, tenant = "fleet", name] = subject.match(/^(host|instance) (?:([a-z0-9-]+)\/)?([a-z0-9-]+)$/) ?? [];
  const [host, instance] = [kind === "host" && context.store.get("Host", tenant, name), kind === "instance" && context.store.get("Instance", tenant, name)];
  const offered = host ? hostActions(host) : instance ? Object.values(instanceActions(context, instance)) : [];
  const mend = action === undefined ? undefined : offered.find((one) => one && one.command === action);
  return h("li", { "data-key": `${subject} ${reason}` },
    h("p", { class: "badges" },
      badge(severity === "critical" ? { tone: "critical", word: "Critical" } : { tone: "warning", word: "Warning" }),
      kind ? link(kind === "host" ? `hosts/${name}` : instancePath({ tenant, name }), subject) : h("strong", {}, subject),
      h("span", { class: "faint" }, reason, since && `, since ${clock(since)}`)),
    h("p", {}, problem),
    h("p", {}, h("span", { class: "faint" }, "What to do: "), withCommands(advice)),
    h("div", { class: "actions" }, (mend && buttons(context, mend)) || code(action)));
}));

/** A card with the findings about some subjects, if there are any. @param {Context} context @param {Findings} findings @param {string[]} subjects */
export function findingsAbout(context, findings, subjects) {
  const own = findings.value?.findings.filter(({ subject }) => subjects.includes(subject)) ?? [];
  return [staleNotice(findings), (own.length > 0 || findings.fault) && card("Needs attention", answered(findings, () => findingList(context, own)))];
}

/** Says so if the hosts' health cannot be read, which no host shows by itself. @param {Findings} findings */
export function staleNotice({ value }) {
  const outage = value?.findings.find(({ reason }) => reason === "BackendUnreachable" || reason === "HealthStale");
  return outage && notice("critical", "Health is stale", "The back end does not answer, so hosts are shown as they last were", outage.since && ` before ${clock(outage.since)}`, ".");
}
