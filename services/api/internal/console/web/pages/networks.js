// A drawing of one tenant's networks: each a tree of subnets and instances, with lines out to their external addresses.

import { phaseOf } from "../data/status.js";
import { h, patch } from "../ui/dom.js";
import { count, number } from "../ui/format.js";
import { badge, code, empty, heading, instanceAddress } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Store } from "../data/store.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Instance, Kinds, Resource, Subnet, VirtualNetwork } from "../data/types.js" */

/** @param {Context} context @returns {Page} */
export function networksPage({ store, who, redraw }) {
  const [tenants, sheet] = [h("select", { "aria-label": "Tenant", onchange: redraw }), h("section", { class: "card" })];
  let limit = 25;
  const showMore = () => {
    limit += 100;
    redraw();
  };
  function draw() {
    patch(tenants, store.all("Tenant").map(({ metadata }) => h("option", { "data-key": metadata.name }, metadata.name)));
    patch(sheet, drawing({ store, tenant: who.operator ? tenants.value : who.tenant, limit, showMore }));
  }
  const top = heading({ title: "Networks", below: "Private networks, their subnets, and the addresses that lead outside.", actions: who.operator && tenants });
  return { title: "Networks", element: h("div", { class: "stack" }, top, sheet), draw };
}

/** @param {{store: Store, tenant: string, limit: number, showMore: () => void}} view limit is the most entries of one list. */
function drawing({ store, tenant, limit, showMore }) {
  /** @type {<K extends keyof Kinds>(kind: K) => Kinds[K][]} */
  const own = (kind) => store.all(kind).filter(({ metadata }) => metadata.tenant === tenant);
  const [networks, addresses, attachments, gateways] = [own("VirtualNetwork"), own("ExternalIP"), own("ExternalIPAttachment"), own("NATGateway")];
  const subnetsOf = Map.groupBy(own("Subnet"), ({ spec }) => spec.virtualNetwork);
  const attachmentsOf = Map.groupBy(attachments, ({ spec }) => spec.instance);
  const endpointsOn = Map.groupBy(attachments, ({ spec }) => spec.endpoint?.subnet);
  const ports = own("Instance").flatMap((instance) => (instance.spec.networkAttachments ?? []).map(({ subnet }, index) => ({ instance, subnet, index })));
  const portsOn = Map.groupBy(ports, ({ subnet }) => subnet);
  const taken = new Set([...attachments, ...gateways].map(({ spec }) => spec.externalIP));

  /** @type {<T>(items: T[] | undefined, entry: (item: T) => Child) => Child} */
  const some = (items = [], entry) => [
    items.slice(0, limit).map(entry),
    items.length > limit && h("li", {}, h("div", { class: "row" }, h("button", { onclick: showMore }, `Show more (${number(items.length - limit)} left)`))),
  ];

  /** The line to an external address, which works once its user is ready. @param {string} name @param {string} role @param {Resource} user */
  const outward = (name, role, user) => h("div", { class: "outward" },
    h("span", { class: "external" }, h("span", { class: "faint" }, role), code(store.get("ExternalIP", tenant, name)?.status.address ?? name), unlessReady(user)));

  /** @param {{instance: Instance, index: number}} port */
  function instanceEntry({ instance, index }) {
    const { metadata, status } = instance;
    const port = status.networkAttachments?.[index];
    const forwards = (port?.primary ?? index === 0) ? attachmentsOf.get(metadata.name) : undefined;
    return entry(instance, [h("a", { href: instanceAddress(metadata) }, metadata.name), code(port?.address), badge(phaseOf(instance))],
      forwards?.map((forward) => outward(forward.spec.externalIP, "External", forward)));
  }

  /** @param {Subnet} subnet */
  function subnetEntry(subnet) {
    const { metadata: { name }, spec } = subnet;
    const size = h("span", { class: "faint" }, count(portsOn.get(name)?.length ?? 0, "instance"));
    return entry(subnet, [label("Subnet", name), code(spec.ipv4CIDR), size, unlessReady(subnet)], undefined, [
      some(portsOn.get(name), instanceEntry),
      some(endpointsOn.get(name), (end) => entry(end, [label("Endpoint", end.metadata.name), code(end.spec.endpoint?.address)], outward(end.spec.externalIP, "External", end))),
    ]);
  }

  /** @param {VirtualNetwork} network */
  function networkEntry(network) {
    const { metadata: { name }, spec } = network;
    return entry(network, [label("Network", name), code(spec.ipv4CIDR), unlessReady(network)],
      gateways.filter((gateway) => gateway.spec.virtualNetwork === name).map((gateway) => outward(gateway.spec.externalIP, "NAT", gateway)),
      some(subnetsOf.get(name), subnetEntry));
  }

  if (networks.length + addresses.length === 0) return empty("No networks yet", "Apply a VirtualNetwork and a Subnet, and they are drawn here.");
  return h("div", { class: "drawing" },
    h("p", { class: "outside" }, "Outside"),
    h("ul", {},
      some(networks, networkEntry),
      some(addresses.filter(({ metadata }) => !taken.has(metadata.name)), (address) =>
        h("li", { class: "unused" }, h("div", { class: "row" }, outward(address.metadata.name, `${address.metadata.name}, unused`, address))))));
}

/** @param {Resource} resource @param {Child} text @param {Child} outward @param {Child} [children] */
const entry = ({ kind, metadata }, text, outward, children) =>
  h("li", { "data-key": metadata.uid }, h("div", { class: "row" }, h("div", { class: "node", "data-kind": kind }, text), outward), children && h("ul", {}, children));

/** @param {string} kind @param {string} name */
const label = (kind, name) => h("span", {}, h("span", { class: "faint" }, kind), " ", h("strong", {}, name));

/** @param {Resource} resource */
const unlessReady = (resource) => resource.status.phase !== "Ready" && badge(phaseOf(resource));
