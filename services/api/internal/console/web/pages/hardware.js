// What the hosts are made of.

import { ask } from "../data/ask.js";
import { phaseOf } from "../data/status.js";
import { byName } from "../data/store.js";
import { bytes, joined } from "../ui/format.js";
import { list, uidOf } from "../ui/list.js";
import { answered, badge, heading, lines, link, page } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Hardware } from "../data/types.js" */
/** @import { Child } from "../ui/dom.js" */

/** Counts the parts that are alike. @param {string[]} parts */
const tally = (parts) => parts.length > 0 && lines([...Map.groupBy(parts, (part) => part)].map(([part, { length }]) => `${length} × ${part}`));

/** @type {Record<string, (hardware: Hardware) => Child>} */
export const hardwareColumns = {
  Model: ({ status: { system } }) => joined([system?.vendor, system?.model], " "),
  Serial: ({ status }) => status.system?.serial,
  CPUs: ({ status: { cpus } }) => joined([cpus?.count && `${cpus.count} threads`, cpus?.model, cpus?.architecture]),
  Memory: ({ status: { memory } }) => memory?.sizeMiB && bytes(memory.sizeMiB * 2 ** 20),
  Disks: ({ status: { disks = [] } }) => tally(disks.map(({ sizeBytes = 0, rotational }) => `${bytes(sizeBytes)} ${rotational ? "HDD" : "SSD"}`)),
  Accelerators: ({ status: { accelerators = [] } }) => tally(accelerators.map(({ vendor, model, pciID }) => joined([vendor, model ?? pciID], " "))),
  Firmware: ({ status }) => status.firmware?.version,
};

/** @param {Context} context @returns {Page} */
export function hardwarePage(context) {
  const answer = ask(context, async () => (await context.api.list("Hardware", "fleet")).items.sort((a, b) => byName(a.metadata.name, b.metadata.name)));
  return page("Hardware", () => [
    heading({ title: "Hardware", below: "As each host was last inspected." }),
    answered(answer, (items) => list(context, {
      of: "inspected hosts", items, key: uidOf,
      columns: {
        Host: ({ metadata: { name } }) => link(`hosts/${name}`, name),
        Phase({ metadata: { name } }) {
          const host = context.store.get("Host", "fleet", name);
          return host && badge(phaseOf(host));
        },
        ...hardwareColumns,
      },
    })),
  ]);
}
