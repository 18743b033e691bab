// What the token can see, kept current: it lists, and then follows the events after the list.

import { pathOf } from "./api.js";
import { leftUnerased } from "./status.js";
import { follow } from "./stream.js";

/** @import { Api } from "./api.js" */
/** @import { StreamState } from "./stream.js" */
/** @import { Kinds, Resource, Who } from "./types.js" */

/** @type {(keyof Kinds)[]} */
const tenantKinds = ["Instance", "InstancePool", "VirtualNetwork", "Subnet", "SecurityGroup", "ExternalIP", "ExternalIPAttachment", "NATGateway", "Member"];
/** @type {(keyof Kinds)[]} */
const operatorKinds = [...tenantKinds, "Host", "Tenant", "Reservation"];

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
  /** @type {StreamState} */
  state = "connecting";
  /** Why the connection is lost. */
  fault = "";
  /** When it was last live. */
  lostAt = 0;
  loaded = false;
  /** The instances whose deletion has ended without an erase since the page was loaded, by uid. @type {Map<string, Resource>} */
  unerased = new Map();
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
   * @param {K} kind @param {string} [tenant] All tenants if undefined.
   */
  all(kind, tenant) {
    const all = /** @type {Kinds[K][]} */ (this.#kinds.get(kind)?.sorted() ?? []);
    return tenant === undefined ? all : all.filter(({ metadata }) => metadata.tenant === tenant);
  }

  /**
   * @template {keyof Kinds} K
   * @param {K} kind @param {string} tenant @param {string} name
   */
  get(kind, tenant, name) {
    return /** @type {Kinds[K] | undefined} */ (this.#kinds.get(kind)?.byKey.get(keyOf({ metadata: { tenant, name } })));
  }

  /**
   * Takes in the answer to the user's own change, so that the next form starts from it even if its event is late.
   * @param {Resource} resource @param {boolean} [created] Anything else that the store lacks has been deleted since.
   */
  learn(resource, created) {
    const kind = this.#kinds.get(resource.kind);
    if (resource.spec && (created || kind?.byKey.has(keyOf(resource)))) kind?.put(resource);
    this.#onChange();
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
        if (data.kind === "Instance" && leftUnerased(data)) this.unerased.set(data.metadata.uid, data);
        this.#onChange();
      },
      onState: (state, fault = "") => {
        if (this.state === "live" || this.lostAt === 0) this.lostAt = Date.now();
        [this.state, this.fault] = [state, fault];
        this.#onChange();
      },
    });
  }

  /** Gives the oldest list's cursor, after which no list's changes are missed. @param {string | undefined} tenant */
  async #load(tenant) {
    const kinds = this.#who.operator ? operatorKinds : tenantKinds;
    const list = (/** @type {keyof Kinds} */ kind) => this.#api.list(kind, tenant);
    const first = await list(kinds[0]);
    const lists = [first, ...(await Promise.all(kinds.slice(1).map(list)))];
    this.#kinds = new Map(kinds.map((kind, i) => [kind, new Collection(lists[i].items)]));
    this.loaded = true;
    return first.cursor;
  }
}
