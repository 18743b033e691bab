// The audit trail: who did what, and what became of the hosts.

import { pathOf, queryOf } from "../data/api.js";
import { ask } from "../data/ask.js";
import { parameter } from "../ui/address.js";
import { h } from "../ui/dom.js";
import { clock, joined, moment } from "../ui/format.js";
import { chooser, list } from "../ui/list.js";
import { answered, code, heading, lines, notice, page } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { AuditEntry } from "../data/types.js" */

// The API gives the oldest first, and a page holds no more than this.
const maxEntries = 10_000;

/** @type {[hours: string, label: string][]} */
const periods = [["", "Last day"], ["1", "Last hour"], ["168", "Last week"], ["720", "Last 30 days"]];

/** @param {Context} context */
async function read({ api, tenant, signal }) {
  const hours = periods.find(([value]) => value === parameter("hours"))?.[0] || 24;
  const since = new Date(Date.now() - Number(hours) * 3_600_000).toISOString();
  /** @type {AuditEntry[]} */
  const entries = [];
  /** @type {string | undefined} */
  let next;
  do {
    /** @type {{entries: AuditEntry[], continue?: string}} */
    const part = await api.get(`${pathOf(tenant, "audit")}?${queryOf({ since, limit: "500", continue: next })}`);
    entries.push(...part.entries);
    next = part.continue;
  } while (next && entries.length < maxEntries && !signal.aborted);
  return { entries: entries.reverse(), cut: Boolean(next) };
}

/** @param {AuditEntry} entry */
const detailsOf = ({ message, cause, count, changes = [] }) =>
  lines([message, cause, count && `${count} times`, ...changes.map(({ field, from, to }) => [code(field), " ", joined([from, to ?? "(none)"], " → ")])]);

/** @param {Context} context @returns {Page} */
export function auditPage(context) {
  const trail = ask(context, () => read(context));
  return page("Audit", () => [
    heading({ title: "Audit", below: ["As it was when this page was opened. ", code("metalbus audit"), " searches and exports the whole trail."], actions: chooser("Period", "hours", periods) }),
    answered(trail, ({ entries, cut }) => [
      cut && notice("warning", "Incomplete", `There are too many entries, so those after ${moment(entries[0].time)} are left out. Choose a shorter period.`),
      list(context, {
        of: "entries", items: entries, key: ({ number }) => String(number),
        columns: {
          Time: ({ time }) => h("time", { datetime: time }, clock(time)),
          Event: ({ type }) => code(type),
          About: ({ tenant, name, host }) => joined([joined([!context.tenant && tenant, name], "/"), host !== name && host], " on "),
          By: ({ authid, service }) => authid ?? service,
          Change: detailsOf,
        },
      }),
    ]),
  ]);
}
