// A drawing of one tenant's networks: each a tree of subnets and instances, with lines out to their external addresses.

import { networkCreations, rangeActions } from "../actions/network.js";
import { remove } from "../data/changes.js";
import { phaseOf } from "../data/status.js";
import { buttons, just, rowButtons } from "../ui/actions.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { portion } from "../ui/list.js";
import { badge, code, empty, heading, instancePath, link, page, stateOf } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { ExternalIPAttachment, Instance, NATGateway, Resource, Subnet, VirtualNetwork } from "../data/types.js" */

/** @param {Context} context @param {string} tenant @returns {Page} */
export const networksPage = (context, tenant) => page("Networks", () => [
  heading({ title: "Networks", below: "Private networks, their subnets, and the addresses that lead outside.", actions: buttons(context, ...networkCreations(tenant)) }),
  h("section", { class: "card" }, drawing(context, tenant)),
]);

/** Whatever names a network, subnet or address that does not exist is drawn too, apart from the rest. @param {Context} context @param {string} tenant */
function drawing(context, tenant) {
  const [{ store }, { limit, more }] = [context, portion(context, "rows", 25)];
  const [networks, subnets, attachments, gateways] = [store.all("VirtualNetwork", tenant), store.all("Subnet", tenant), store.all("ExternalIPAttachment", tenant), store.all("NATGateway", tenant)];
  const ports = store.all("Instance", tenant).flatMap((instance) => (instance.spec.networkAttachments ?? []).map(({ subnet }, index) => ({ instance, subnet, index })));
  // The key of what belongs nowhere is undefined.
  const existing = (/** @type {"VirtualNetwork" | "Subnet" | "Instance"} */ kind, name = "") => store.get(kind, tenant, name)?.metadata.name;
  const subnetsOf = Map.groupBy(subnets, ({ spec }) => existing("VirtualNetwork", spec.virtualNetwork));
  const gatewaysOf = Map.groupBy(gateways, ({ spec }) => existing("VirtualNetwork", spec.virtualNetwork));
  const portsOn = Map.groupBy(ports, ({ subnet }) => existing("Subnet", subnet));
  const forwardsTo = Map.groupBy(attachments.filter(({ spec }) => spec.instance), ({ spec }) => existing("Instance", spec.instance));
  const endpointsOn = Map.groupBy(attachments.filter(({ spec }) => spec.endpoint), ({ spec }) => existing("Subnet", spec.endpoint?.subnet));
  const strayUsers = [forwardsTo, endpointsOn, gatewaysOf].flatMap((users) => /** @type {(ExternalIPAttachment | NATGateway)[]} */ (users.get(undefined) ?? []));
  const inUse = new Set([...attachments, ...gateways].filter((user) => !strayUsers.includes(user)).map(({ spec }) => spec.externalIP));
  const held = store.all("ExternalIP", tenant).filter(({ metadata }) => !inUse.has(metadata.name));
  let cut = false;

  /** @type {<T>(items: T[] | undefined, entry: (item: T) => Child) => Child} */
  const some = (items = [], entry) => {
    cut ||= items.length > limit;
    return items.slice(0, limit).map(entry);
  };

  /** The line to an external address, which works once its user is ready. @param {string} name @param {string} role @param {Resource} user */
  const outward = (name, role, user) => h("div", { class: "outward" }, h("span", { class: "external" },
    h("span", { class: "faint" }, role), code(store.get("ExternalIP", tenant, name)?.status.address ?? name), user.status.phase !== "Ready" && badge(phaseOf(user))));

  /** @param {{instance: Instance, subnet: string, index: number}} port */
  function instanceEntry({ instance, subnet, index }) {
    const { metadata, spec, status } = instance;
    const port = status.networkAttachments?.[index]?.subnet === subnet ? status.networkAttachments[index] : undefined;
    const forwards = spec.networkAttachments?.[index].primary ? forwardsTo.get(metadata.name) : undefined;
    const state = existing("Subnet", subnet) ? badge(phaseOf(instance)) : h("span", { class: "faint" }, `asks for the subnet ${subnet}, which does not exist`);
    return entry(instance, [link(instancePath(metadata), metadata.name), code(port?.address), code(port?.ipv6Address), port?.vlan && `VLAN ${port.vlan}`, state],
      forwards?.map((forward) => outward(forward.spec.externalIP, "External", forward)));
  }

  /** @param {Subnet} subnet */
  function subnetEntry(subnet) {
    const { metadata: { name }, spec, status } = subnet;
    const size = h("span", { class: "faint" }, count(portsOn.get(name)?.length ?? 0, "instance"));
    return entry(subnet, [label("Subnet", name), code(spec.ipv4CIDR), code(status.ipv6CIDR), size, unlessReady(subnet), rowButtons(context, ...rangeActions(subnet))], undefined, [
      some(portsOn.get(name), instanceEntry),
      some(endpointsOn.get(name), (end) => entry(end, [label("Endpoint", end.metadata.name), code(end.spec.endpoint?.address)], outward(end.spec.externalIP, "External", end))),
    ]);
  }

  /** @param {VirtualNetwork} network */
  function networkEntry(network) {
    const { metadata: { name }, spec, status } = network;
    return entry(network, [label("Network", name), code(spec.ipv4CIDR), code(status.ipv6CIDR), unlessReady(network), rowButtons(context, ...rangeActions(network))],
      gatewaysOf.get(name)?.map((gateway) => outward(gateway.spec.externalIP, "NAT", gateway)), some(subnetsOf.get(name), subnetEntry));
  }

  /** @param {ExternalIPAttachment | NATGateway} user */
  function strayEntry(user) {
    const [kind, { name, deletion }] = [user.kind === "NATGateway" ? "NAT gateway" : "Attachment", user.metadata];
    const drop = !deletion && { label: "Delete", title: `Delete ${name}?`, text: "Its address stays yours.", risky: true, plan: just(() => remove(user)) };
    return entry(user, [label(kind, name), unlessReady(user), rowButtons(context, drop)], undefined);
  }

  const joined = [some(networks, networkEntry), some(held, (address) =>
    h("li", { class: "unused" }, h("div", { class: "row" }, outward(address.metadata.name, `${address.metadata.name}, held`, address))))];
  const strays = [some(subnetsOf.get(undefined), subnetEntry), some(portsOn.get(undefined), instanceEntry), some(strayUsers, strayEntry)].flat();
  return h("div", { class: "drawing" },
    networks.length + held.length === 0 ? empty("No networks yet", "Create a network, and then a subnet in it.") : [h("p", { class: "outside" }, "Outside"), h("ul", {}, joined)],
    strays.length > 0 && h("div", { class: "strays" }, h("h2", {}, "Not connected"), h("ul", {}, strays)),
    cut && more);
}

/** @param {Resource} resource @param {Child} text @param {Child} outward @param {Child} [children] */
const entry = ({ kind, metadata }, text, outward, children) =>
  h("li", { "data-key": metadata.uid }, h("div", { class: "row" }, h("div", { class: "node", "data-kind": kind }, text), outward), children && h("ul", {}, children));

/** @param {string} kind @param {string} name */
const label = (kind, name) => h("span", {}, h("span", { class: "faint" }, kind), " ", h("strong", {}, name));

/** @param {Resource} resource */
const unlessReady = (resource) => resource.status.phase !== "Ready" && stateOf(resource);
