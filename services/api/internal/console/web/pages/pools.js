// Pools of instances: the list, and one pool.

import { poolActions } from "../actions/pool.js";
import { conditionOf, phaseOf, troublesOf } from "../data/status.js";
import { buttons } from "../ui/actions.js";
import { address } from "../ui/address.js";
import { h } from "../ui/dom.js";
import { joined } from "../ui/format.js";
import { list, uidOf } from "../ui/list.js";
import { badge, card, empty, facts, heading, link, nameOf, page, stateOf, troubleNotice } from "../ui/parts.js";
import { instanceList } from "./instances.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { InstancePool } from "../data/types.js" */

/** @param {InstancePool} pool */
const sizeOf = ({ spec }) => joined(spec.hostSets.map(({ replicas, hostType }) => `${replicas} × ${hostType}`));

/** @param {InstancePool} pool */
const readyOf = ({ status: { ready = 0, wanted = 0 } }) => `${ready} of ${wanted}`;

/** @param {InstancePool} pool */
const imageOf = ({ spec: { instance } }) => instance.image?.name ?? instance.image?.url;

/** @param {Context} context @returns {Page} */
export const poolsPage = (context) => page("Pools", () => [
  heading({ title: "Pools", actions: !context.who.readOnly && h("a", { class: "button primary", href: address("create-pool") }, "Create pool") }),
  list(context, {
    of: "pools", items: context.store.all("InstancePool", context.tenant), key: uidOf, none: "A pool keeps a number of like instances running.",
    columns: {
      Name: ({ metadata }) => link(`pools/${metadata.tenant}/${metadata.name}`, nameOf(context.who, metadata)),
      State: stateOf, Size: sizeOf, Ready: readyOf, Outdated: ({ status }) => status.outdated, Image: imageOf,
    },
  }),
]);

/** @param {Context} context @param {string} tenant @param {string} name @returns {Page} */
export const poolPage = (context, tenant, name) => page(name, () => {
  const pool = context.store.get("InstancePool", tenant, name);
  if (!pool) return empty(`There is no pool ${name}`, undefined, link("pools", "Pools"));
  const { metadata, spec, status } = pool;
  return [
    heading({
      title: nameOf(context.who, metadata), up: link("pools", "Pools"), beside: badge(phaseOf(pool)),
      below: troublesOf(pool).length === 0 && conditionOf(pool, "Ready")?.message, actions: buttons(context, ...poolActions(pool)),
    }),
    h("div", { class: "notices" }, troublesOf(pool).map((trouble) => troubleNotice(trouble))),
    card("Details", facts([
      ["Size", sizeOf(pool)], ["Ready", readyOf(pool)], ["Outdated", status.outdated], ["Unhealthy", status.unhealthy], ["Image", imageOf(pool)],
      ["Rollout", joined([status.rollout?.state, status.rollout?.message], ": ")],
      ["Placement", joined([spec.allOrNone && "all or none", spec.placement?.together && `together by ${spec.placement.together}`, spec.placement?.spread && `spread by ${spec.placement.spread}`])],
    ])),
    instanceList(context, context.store.all("Instance", tenant).filter((member) => member.metadata.owner?.uid === metadata.uid)),
  ];
});
