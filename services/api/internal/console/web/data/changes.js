// The changes that the console can ask for. One to an existing resource is refused if that is no longer what the user saw.

import { pathOf, plural, queryOf } from "./api.js";

/** @import { Kinds, Resource } from "./types.js" */

/**
 * @typedef {object} Change
 * @property {string} id Makes a repeat harmless.
 * @property {string} told Says that it was made.
 * @property {string} method
 * @property {string} path
 * @property {object} [body]
 * @property {boolean} [createOnly]
 */

/** Hex digits. crypto.randomUUID is missing on a page without TLS. @param {number} length */
export const randomText = (length) => Array.from(crypto.getRandomValues(new Uint8Array(length)), (byte) => (byte % 16).toString(16)).join("");

/** @param {string} method @param {{kind: string, metadata: {tenant: string, name: string}}} resource @param {string} done @returns {Change} */
const changeTo = (method, { kind, metadata: { tenant, name } }, done) =>
  ({ id: randomText(32), told: `${kind} ${name} was ${done}.`, method, path: pathOf(tenant, plural(kind), name) });

/** Creates or overwrites. @param {keyof Kinds} kind @param {string} tenant @param {string} name @param {object} spec @returns {Change} */
export const put = (kind, tenant, name, spec) => ({ ...changeTo("PUT", { kind, metadata: { tenant, name } }, "saved"), body: { spec } });

/** @type {typeof put} */
export const create = (kind, tenant, name, spec) => ({ ...put(kind, tenant, name, spec), told: `${kind} ${name} was created.`, createOnly: true });

/** Replaces some fields of the spec. One that is undefined is removed. @param {Resource} shown @param {object} fields @returns {Change} */
export function update(shown, fields) {
  const { uid, generation } = shown.metadata;
  return { ...changeTo("PATCH", shown, "changed"), body: { metadata: { uid, generation }, spec: mergePatch(shown.spec, { ...shown.spec, ...fields }) } };
}

/** @param {unknown} value @returns {value is Record<string, unknown>} */
const isRecord = (value) => value instanceof Object && !Array.isArray(value);

/** What turns one value into the other, as RFC 7386 has it. The API takes an image whole. @param {unknown} was @param {unknown} now @returns {unknown} */
function mergePatch(was, now) {
  if (!isRecord(was) || !isRecord(now)) return now ?? null;
  const changed = Object.keys({ ...was, ...now }).filter((key) => JSON.stringify(was[key]) !== JSON.stringify(now[key]));
  return Object.fromEntries(changed.map((key) => [key, mergePatch(key === "image" ? undefined : was[key], now[key])]));
}

/** @param {Resource} resource @returns {Change} */
export function remove(resource, force = false) {
  const change = changeTo("DELETE", resource, "deleted");
  return { ...change, path: `${change.path}?${queryOf({ uid: resource.metadata.uid, force: force ? "true" : "" })}` };
}

/** Asks for what the API has a verb for, such as restart or cordon. @param {Resource} shown @param {string} verb @returns {Change} */
export function act(shown, verb, force = false) {
  const [change, { uid, generation }] = [changeTo("POST", shown, "changed"), shown.metadata];
  return { ...change, path: `${change.path}/${verb}?${queryOf({ uid, generation: String(generation), force: force ? "true" : "" })}` };
}

/** The value of a trigger that asks once more. @param {number} [trigger] */
export const raised = (trigger = 0) => trigger + 1;
