// What can be done to a pool of instances.

import { create, raised, remove, update } from "../data/changes.js";
import { just } from "../ui/actions.js";
import { address } from "../ui/address.js";
import { nameField } from "../ui/form.js";
import { count } from "../ui/format.js";
import { networkFields, newSpec, specOf, systemFields, systemOf, typeChoice } from "./spec.js";

/** @import { Context } from "../shell.js" */
/** @import { InstancePool, PoolSpec } from "../data/types.js" */
/** @import { Action } from "../ui/actions.js" */
/** @import { Field, Fields } from "../ui/form.js" */

/** @param {Context} context @param {string} tenant @returns {Field} */
function sizeField(context, tenant) {
  const type = typeChoice(context, tenant);
  /** @type {(set: PoolSpec["hostSets"][0]) => Fields} */
  const fields = ({ hostType }) => [type("hostType", hostType), { path: "replicas", label: "Instances", type: "number", required: true }];
  return { path: "spec.hostSets", label: "Size", type: "rows", required: true, row: { noun: "host type", blank: {}, fields } };
}

/** @param {string} tenant @returns {Action} */
export const createPool = (tenant) => ({
  label: "Create", title: "Create pool",
  plan(context) {
    const [size, system, network] = [sizeField(context, tenant), systemFields(context, tenant, "spec.instance"), networkFields(context, tenant, "spec.instance")];
    /** @type {PoolSpec} */
    const spec = { hostSets: [{ replicas: 1 }], instance: newSpec(context.store, tenant) };
    const draft = { metadata: { name: "" }, spec, openSSH: true };
    return {
      draft,
      fields: () => [
        nameField(), size, ...system(spec.instance), ...network(spec.instance, draft),
        { path: "spec.allOrNone", label: "Take hosts only when there is one for every instance", type: "check" },
        { path: "spec.placement.together", label: "Keep together by", hint: "A label of hosts, such as metalbus.io/rack." },
        { path: "spec.placement.spread", label: "Spread by", hint: "Another label of hosts." },
      ],
      changes() {
        const { spec: instance, before } = specOf(context.store, tenant, spec.instance, draft);
        return [...before, create("InstancePool", tenant, draft.metadata.name, { ...spec, instance })];
      },
      next: () => address(`pools/${tenant}/${draft.metadata.name}`),
    };
  },
});

/** @param {InstancePool} pool @returns {Action[]} */
export function poolActions(pool) {
  const [{ tenant, name, deletion }, spec] = [pool.metadata, pool.spec];
  return deletion ? [] : [
    {
      label: "Scale", title: `Scale ${name}`, risky: true, text: "Instances are deleted, and their disks are wiped, if you lower a number, or change or remove a host type.",
      plan(context) {
        const [size, draft] = [sizeField(context, tenant), { spec: structuredClone(spec) }];
        return { draft, fields: () => [size], changes: () => [update(pool, { hostSets: draft.spec.hostSets })] };
      },
    },
    {
      label: "Edit system", submit: "Save", title: `Edit the system of ${name}`, text: "New instances get this. Those that run stay as they are until you roll it out.",
      plan(context) {
        const [system, instance] = [systemFields(context, tenant, "spec.instance"), structuredClone(spec.instance)];
        return { draft: { spec: { instance } }, fields: () => system(instance), changes: () => [update(pool, { instance: { ...spec.instance, ...systemOf(instance) } })] };
      },
    },
    {
      label: "Roll out", title: `Roll out ${name}?`, risky: true,
      text: `Outdated instances are reinstalled, which erases their root disks. It has ${count(pool.status.outdated ?? 0, "outdated instance")} now.`,
      plan() {
        const [rollout, { image }] = [{ ...spec.rollout, trigger: raised(spec.rollout?.trigger) }, spec.instance];
        return {
          draft: { spec: { rollout } },
          fields: () => [{ path: "spec.rollout.maxUnavailable", label: "At a time", type: "number", placeholder: "1", hint: "A number, or a percentage such as 10%." }],
          // A name alone takes the image as the catalogue has it now.
          changes: () => [update(pool, { rollout, instance: { ...spec.instance, image: image?.name ? { name: image.name } : image } })],
        };
      },
    },
    { label: "Delete", title: `Delete ${name}?`, risky: true, text: "All its instances are deleted, and their disks are wiped. This cannot be undone.", plan: just(() => remove(pool)) },
  ];
}
