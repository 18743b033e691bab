// What the token can see, kept current: it lists, and then follows the events after the list.

import { pathOf, plural } from "./api.js";
import { follow } from "./stream.js";

/** @import { Api } from "./api.js" */
/** @import { Kinds, Resource, Who } from "./types.js" */

/** @type {(keyof Kinds)[]} */
const tenantKinds = ["Instance", "VirtualNetwork", "Subnet", "ExternalIP", "ExternalIPAttachment", "NATGateway"];

/** Orders host-2 before host-10. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @param {{metadata: {tenant: string, name: string}}} resource */
const keyOf = ({ metadata }) => `${metadata.tenant}/${metadata.name}`;

/** The resources of one kind. They are sorted again only when one comes or goes. */
class Collection {
  /** @type {Map<string, Resource>} */
  byKey = new Map();
  /** @type {string[] | undefined} */
  #order;

  /** @param {Resource[]} items */
  constructor(items) {
    for (const item of items) this.put(item);
  }

  /** Ignores what is older than what it has: a list may be ahead of its cursor. @param {Resource} resource */
  put(resource) {
    const [key, next] = [keyOf(resource), resource.metadata];
    const have = this.byKey.get(key)?.metadata;
    if (have && (have.uid === next.uid ? have.revision >= next.revision : Date.parse(have.createdAt) > Date.parse(next.createdAt))) return;
    resource.status ??= {};
    const gone = resource.status.phase === "Deleted";
    if (gone) this.byKey.delete(key);
    else this.byKey.set(key, resource);
    if (gone || !have) this.#order = undefined;
  }

  sorted() {
    this.#order ??= [...this.byKey.keys()].sort(byName);
    return this.#order.map((key) => this.byKey.get(key));
  }
}

export class Store {
  /** @type {"connecting" | "live" | "lost"} */
  state = "connecting";
  /** Why the connection is lost. */
  fault = "";
  lostAt = 0;
  loaded = false;
  /** @type {Map<string, Collection>} */
  #kinds = new Map();
  #api;
  #who;
  #onChange;

  /** @param {Api} api @param {Who} who @param {() => void} onChange */
  constructor(api, who, onChange) {
    this.#api = api;
    this.#who = who;
    this.#onChange = onChange;
  }

  /**
   * @template {keyof Kinds} K
   * @param {K} kind
   */
  all(kind) {
    return /** @type {Kinds[K][]} */ (this.#kinds.get(kind)?.sorted() ?? []);
  }

  /**
   * @template {keyof Kinds} K
   * @param {K} kind @param {string} tenant @param {string} name
   */
  get(kind, tenant, name) {
    return /** @type {Kinds[K] | undefined} */ (this.#kinds.get(kind)?.byKey.get(keyOf({ metadata: { tenant, name } })));
  }

  /** @param {AbortSignal} signal */
  run(signal) {
    const tenant = this.#who.operator ? undefined : this.#who.tenant;
    return follow(this.#api, {
      path: pathOf(tenant, "events"),
      signal,
      begin: () => this.#load(tenant),
      onEvent: ({ data }) => {
        this.#kinds.get(data.kind)?.put(data);
        this.#onChange();
      },
      onState: (fault) => {
        if (fault && this.state !== "lost") this.lostAt = Date.now();
        [this.state, this.fault] = [fault ? "lost" : "live", fault];
        this.#onChange();
      },
    });
  }

  /** Gives the oldest list's cursor, after which no list's changes are missed. @param {string | undefined} tenant */
  async #load(tenant) {
    const kinds = [...tenantKinds, ...(this.#who.operator ? ["Host", "Tenant"] : [])];
    const list = (/** @type {string} */ kind) => this.#api.list(pathOf(tenant, plural(kind)));
    const first = await list(kinds[0]);
    const lists = [first, ...(await Promise.all(kinds.slice(1).map(list)))];
    this.#kinds = new Map(kinds.map((kind, i) => [kind, new Collection(lists[i].items)]));
    this.loaded = true;
    return first.cursor;
  }
}
