// The hours that were used in a month.

import { pathOf, queryOf } from "../data/api.js";
import { ask } from "../data/ask.js";
import { parameter } from "../ui/address.js";
import { h } from "../ui/dom.js";
import { joined, moment, number } from "../ui/format.js";
import { chooser, list } from "../ui/list.js";
import { answered, card, heading, nameOf, notice, page, table } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Usage, UsageTotal } from "../data/types.js" */

const monthFormat = new Intl.DateTimeFormat(undefined, { month: "long", year: "numeric", timeZone: "UTC" });

/** Such as 2030-05. @param {Date} from @param {number} later */
const monthAfter = (from, later) => new Date(Date.UTC(from.getUTCFullYear(), from.getUTCMonth() + later)).toISOString().slice(0, 7);

/** @param {UsageTotal} usage */
const whatOf = ({ kind, hostType }) => joined([{ instance: "Instance", reservation: "Reservation", externalip: "External address" }[kind] ?? kind, hostType]);

/** @param {UsageTotal} usage */
const hoursOf = ({ hours }) => number(Math.round(hours * 100) / 100);

/** @param {Context} context @returns {Page} */
export function usagePage(context) {
  const { api, who, tenant } = context;
  const months = Array.from({ length: 13 }, (_, i) => monthAfter(new Date(), -i));
  const from = /^\d{4}-(0[1-9]|1[0-2])$/.test(parameter("month")) ? parameter("month") : months[0];
  const usage = ask(context, () => /** @type {Promise<Usage>} */ (api.get(`${pathOf(tenant, "usage")}?${queryOf({ from, to: monthAfter(new Date(from), 1) })}`)));
  return page("Usage", () => [
    heading({
      title: "Usage", below: "Months begin in UTC.",
      actions: chooser("Month", "month", [...new Set([...months, from])].map((month) => [month, monthFormat.format(new Date(month))])),
    }),
    answered(usage, ({ totals, lines, completeFrom, damaged }) => [
      h("div", { class: "notices" },
        damaged && notice("bad", "May be wrong", "Entries of the audit trail are missing or changed."),
        completeFrom && notice("waiting", "Incomplete", `The audit trail begins at ${moment(completeFrom)}. Of the time before, only what was still in use then is counted.`)),
      Boolean(totals?.length) && card("Totals", table(["Tenant", "What", "Hours"], (totals ?? []).map((total) => ({
        key: `${total.tenantUID} ${whatOf(total)}`, cells: [total.tenant, whatOf(total), hoursOf(total)],
      })))),
      list(context, {
        of: "hours", items: lines ?? [], key: (line) => `${line.uid} ${line.from}`,
        columns: {
          Name: (line) => nameOf(who, line), What: whatOf, On: (line) => line.host ?? line.address,
          From: (line) => moment(line.from), To: (line) => moment(line.to), Hours: hoursOf,
        },
      }),
    ]),
  ]);
}
