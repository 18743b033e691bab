// The changes that the console can ask for. One that can lose data is refused if the resource is no longer what the user saw.

import { pathOf, plural } from "./api.js";

/** @import { Api } from "./api.js" */
/** @import { Host, Instance, Resource } from "./types.js" */

/** @param {Resource} resource */
const pathTo = ({ kind, metadata }) => pathOf(metadata.tenant, plural(kind), metadata.name);

/** An update replaces the spec and the labels, so they are sent whole. @param {Api} api @param {Instance} instance @param {object} fields */
function update(api, instance, fields) {
  const { uid, generation, labels } = instance.metadata;
  return api.send("PUT", pathTo(instance), { metadata: { uid, generation, labels }, spec: { ...instance.spec, ...fields } });
}

/** @param {number} [trigger] */
const raised = (trigger = 0) => trigger + 1;

/** @param {Api} api @param {{tenant: string, name: string, spec: object}} instance */
export const create = (api, { tenant, name, spec }) => api.send("PUT", pathOf(tenant, "instances", name), { spec }, { "If-None-Match": "*" });

/** @param {Api} api @param {Instance} instance @param {boolean} on */
export const setPower = (api, instance, on) => update(api, instance, { runStrategy: on ? "Always" : "Halted" });

/** @param {Api} api @param {Instance} instance */
export const restart = (api, instance) => update(api, instance, { restartTrigger: raised(instance.spec.restartTrigger) });

/** @param {Api} api @param {Instance} instance */
export const reinstall = (api, instance) => update(api, instance, { reinstallTrigger: raised(instance.spec.reinstallTrigger) });

/** @param {Api} api @param {Instance} instance */
export const remove = (api, instance) => api.send("DELETE", `${pathTo(instance)}?${new URLSearchParams({ uid: instance.metadata.uid })}`);

/** @param {Api} api @param {Host} host @param {boolean} cordoned */
export const cordon = (api, host, cordoned) => api.send("POST", `${pathTo(host)}/${cordoned ? "cordon" : "uncordon"}`);

/**
 * It is an update, for the preconditions: the wipe is confirmed for the host as it was shown.
 * @param {Api} api @param {Host} host
 */
export function recover(api, host) {
  const { metadata: { uid, generation }, spec, status } = host;
  const recoverTrigger = raised(Math.max(spec.recoverTrigger ?? 0, status.recoverTrigger ?? 0));
  return api.send("PUT", pathTo(host), { metadata: { uid, generation }, spec: { ...spec, recoverTrigger } });
}
