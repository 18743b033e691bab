// What a tenant may have, what it has, and what is reserved for it.

import { pathOf } from "../data/api.js";
import { ask, often } from "../data/ask.js";
import { h } from "../ui/dom.js";
import { bytes, number } from "../ui/format.js";
import { answered, badge, card, heading, page, table } from "../ui/parts.js";
import { reservationColumns } from "./reservations.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Allowance, Quota } from "../data/types.js" */

/** The kinds, as the console's pages call them. @type {Record<string, string>} */
const nouns = {
  Instance: "Instances", InstancePool: "Pools", VirtualNetwork: "Networks", Subnet: "Subnets", SecurityGroup: "Security groups", ExternalIP: "External addresses",
  ExternalIPAttachment: "Address attachments", NATGateway: "NAT gateways", Secret: "Secrets", Image: "Images", Member: "Members",
};

/** @param {string} name @param {Allowance} allowance @param {(n: number) => string} [shown] */
function row(name, { used, limit }, shown = number) {
  const meter = h("div", { class: "meter" }, h("span", { "data-tone": "used" }));
  meter.style.setProperty("--used", String(limit ? Math.min(1, used / limit) : 0));
  const full = limit !== undefined && used >= limit;
  return { key: name, cells: [name, shown(used), limit === undefined ? "None" : shown(limit), full ? badge({ tone: "warning", word: "Used up" }) : limit !== undefined && meter] };
}

/** @param {Context} context @param {string} tenant @returns {Page} */
export function quotaPage(context, tenant) {
  const quota = ask(context, () => /** @type {Promise<Quota>} */ (context.api.get(pathOf(tenant, "quota"))), often);
  // A tenant gets no events about its reservations.
  const reservations = ask(context, () => context.api.list("Reservation", tenant), often);
  return page("Quota", () => [
    heading({ title: "Quota", below: "The operator sets these limits." }),
    card("Limits", answered(quota, ({ hosts, kinds, storage, audit }) => table(["Of", "Used", "Limit", "Share"], [
      ...hosts.map((allowance) => row(`Hosts of type ${allowance.name}`, allowance)),
      ...kinds.map(({ name = "", ...allowance }) => row(nouns[name] ?? name, allowance)),
      row("Storage", storage, bytes), ...(audit ? [row("Audit trail", audit, bytes)] : []),
    ]))),
    reservations.value?.items.length !== 0 && card("Reservations", answered(reservations, ({ items }) =>
      table(Object.keys(reservationColumns), items.map((item) => ({ key: item.metadata.uid, cells: Object.values(reservationColumns).map((cell) => cell(item)) }))))),
  ]);
}
