// The list of instances: the tenant's, or for the operator everyone's.

import { healthOf, troublesOf } from "../data/status.js";
import { address } from "../ui/address.js";
import { h } from "../ui/dom.js";
import { count, number } from "../ui/format.js";
import { list, uidOf } from "../ui/list.js";
import { badge, code, heading, instancePath, link, nameOf, notice, page, stateOf } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Instance } from "../data/types.js" */

/** @param {Context} context @param {Instance[]} items */
export const instanceList = (context, items) => list(context, {
  of: "instances", items, key: uidOf, none: "An instance is a whole physical server, with your image on it, on your own network.",
  columns: {
    Name: ({ metadata }) => link(instancePath(metadata), nameOf(context.who, metadata)),
    State: stateOf,
    Health: (instance) => badge(healthOf(instance)),
    Type: ({ spec }) => spec.hostType,
    Host: ({ status }) => status.host?.name,
    Address: ({ status }) => code(status.primaryAddress),
    External: ({ status }) => code(status.externalAddress),
  },
});

/** @param {Context} context @returns {Page} */
export const instancesPage = (context) => page("Instances", () => {
  const { store, who, tenant } = context;
  const all = store.all("Instance", tenant);
  const unerased = [...store.unerased.values()].filter(({ metadata }) => metadata.tenant === (tenant ?? metadata.tenant)).slice(-5);
  return [
    heading({
      title: "Instances",
      below: `${count(all.length, "instance")}, ${number(all.filter(({ status }) => status.phase === "Ready").length)} ready`,
      actions: !who.readOnly && h("a", { class: "button primary", href: address("create") }, "Create instance"),
    }),
    h("div", { class: "notices" }, unerased.map((gone) => troublesOf(gone).map(({ tone, word, message }) =>
      notice(tone, word, link(instancePath(gone.metadata), nameOf(who, gone.metadata)), ` is deleted, but ${message}.`)))),
    instanceList(context, all),
  ];
});
