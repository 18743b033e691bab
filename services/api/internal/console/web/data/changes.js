// The changes that the console can ask for. Each is refused if the resource is no longer the one that the user saw.

import { pathOf, plural, Problem } from "./api.js";

/** @import { Api } from "./api.js" */
/** @import { Host, Instance, Resource } from "./types.js" */

/** @param {Resource} resource */
const pathTo = ({ kind, metadata }) => pathOf(metadata.tenant, plural(kind), metadata.name);

/**
 * An update replaces the spec and the labels, so they are sent whole. Triggers are left out, which
 * keeps them: JSON.parse may round a large one up, and sending that would set it off.
 * @param {Api} api @param {Resource} resource @param {object} fields
 */
function update(api, resource, fields) {
  const { uid, generation, labels } = resource.metadata;
  const kept = Object.entries(resource.spec).filter(([name]) => !name.endsWith("Trigger"));
  return api.send("PUT", pathTo(resource), {
    metadata: { uid, generation, labels: resource.kind === "Host" ? undefined : labels },
    spec: { ...Object.fromEntries(kept), ...fields },
  });
}

/** @param {...(number | undefined)} triggers */
function raised(...triggers) {
  const next = Math.max(...triggers.map((trigger) => trigger ?? 0)) + 1;
  if (!Number.isSafeInteger(next)) throw new Problem(0, "The trigger is too large for a browser to raise. Use the command line.");
  return next;
}

/** @param {Api} api @param {{tenant: string, name: string, spec: object}} instance */
export const create = (api, { tenant, name, spec }) => api.send("PUT", pathOf(tenant, "instances", name), { spec }, { "If-None-Match": "*" });

/** @param {Api} api @param {Instance} instance @param {boolean} on */
export const setPower = (api, instance, on) => update(api, instance, { runStrategy: on ? "Always" : "Halted" });

/** @param {Api} api @param {Instance} instance */
export const restart = (api, instance) => update(api, instance, { restartTrigger: raised(instance.spec.restartTrigger) });

/** @param {Api} api @param {Instance} instance */
export const reinstall = (api, instance) => update(api, instance, { reinstallTrigger: raised(instance.spec.reinstallTrigger) });

/** @param {Api} api @param {Instance} instance */
export const remove = (api, instance) => api.send("DELETE", pathTo(instance), { metadata: { uid: instance.metadata.uid } });

/** @param {Api} api @param {Host} host @param {boolean} cordoned */
export const cordon = (api, host, cordoned) => update(api, host, { cordoned });

/** @param {Api} api @param {Host} host */
export const recover = (api, host) => update(api, host, { recoverTrigger: raised(host.spec.recoverTrigger, host.status.recoverTrigger) });
