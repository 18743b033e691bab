// The plans for resources whose fields go to the API as they are typed.

import { create, update } from "../data/changes.js";
import { nameField } from "../ui/form.js";

/** @import { Store } from "../data/store.js" */
/** @import { Kinds, Resource } from "../data/types.js" */
/** @import { Action } from "../ui/actions.js" */
/** @import { Fields } from "../ui/form.js" */

/** @param {keyof Kinds} kind @param {string} tenant @param {(store: Store) => Fields} fields @returns {Action["plan"]} */
export const creating = (kind, tenant, fields) => ({ store }) => {
  const draft = { metadata: { name: "" }, spec: {} };
  return { draft, fields: () => [nameField(), ...fields(store)], changes: () => [create(kind, tenant, draft.metadata.name, draft.spec)] };
};

/** @param {Resource} resource @param {Fields} fields @returns {Action["plan"]} */
export const editing = (resource, fields) => () => {
  const spec = structuredClone(resource.spec);
  const emptied = Object.fromEntries(Object.keys(spec).map((key) => [key, undefined]));
  return { draft: { spec }, fields: () => fields, changes: () => [update(resource, { ...emptied, ...spec })] };
};
