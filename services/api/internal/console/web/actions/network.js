// What can be done to networks, subnets and external addresses.

import { create, randomText, remove } from "../data/changes.js";
import { just } from "../ui/actions.js";
import { namesOf, optionsOf } from "../ui/form.js";
import { creating, editing } from "./plain.js";

/** @import { Store } from "../data/store.js" */
/** @import { ExternalIP, Resource, Subnet, VirtualNetwork } from "../data/types.js" */
/** @import { Action } from "../ui/actions.js" */
/** @import { Field } from "../ui/form.js" */

/** @type {Field} */
const networkIPv6 = { path: "spec.ipv6CIDR", label: "IPv6 range", hint: "A private range such as fd00:10::/48, or auto for one that the outside can reach. It cannot be changed later." };
/** @type {Field} */
const subnetIPv6 = { path: "spec.ipv6CIDR", label: "IPv6 range", hint: "A /64 in the network's IPv6 range, or auto. It cannot be changed later." };
/** @type {Field} */
const resolvers = { path: "spec.dnsServers", label: "DNS servers", type: "words", hint: "Their addresses, in place of the network's own." };

/** @param {string} tenant @returns {Action[]} */
export const networkCreations = (tenant) => [
  {
    label: "Create network", title: "Create a network",
    plan: creating("VirtualNetwork", tenant, () => [{ path: "spec.ipv4CIDR", label: "IPv4 range", required: true, placeholder: "10.10.0.0/16" }, networkIPv6]),
  },
  {
    label: "Create subnet", title: "Create a subnet",
    plan: creating("Subnet", tenant, (store) => [
      {
        path: "spec.virtualNetwork", label: "Network", required: true,
        options: store.all("VirtualNetwork", tenant).map(({ metadata, spec }) => [metadata.name, `${metadata.name} (${spec.ipv4CIDR})`]),
      },
      { path: "spec.ipv4CIDR", label: "IPv4 range", required: true, hint: "It lies inside the network's." }, subnetIPv6, resolvers,
    ]),
  },
];

/** @param {VirtualNetwork | Subnet} resource @returns {(Action | false)[]} */
export function rangeActions(resource) {
  const { kind, metadata: { name, deletion }, spec } = resource;
  const [noun, fields] = kind === "Subnet" ? ["subnet", [!spec.ipv6CIDR && subnetIPv6, resolvers]] : ["network", [!spec.ipv6CIDR && networkIPv6]];
  return deletion ? [] : [
    fields.some(Boolean) && { label: "Edit", submit: "Save", title: `Edit the ${noun} ${name}`, plan: editing(resource, fields) },
    { label: "Delete", title: `Delete the ${noun} ${name}?`, risky: true, text: "It goes once nothing is on it, and nothing new can use it meanwhile. This cannot be called off.", plan: just(() => remove(resource)) },
  ];
}

/** @param {string} tenant @returns {Action} */
export const holdAddress = (tenant) => ({
  label: "Hold an address", title: "Hold an external address", text: "It is yours until you release it, whatever becomes of the instances that use it.",
  plan: creating("ExternalIP", tenant, () => []),
});

/** The attachments and NAT gateways that name an address. @param {Store} store @param {ExternalIP} address */
export const usersOf = (store, { metadata: { tenant, name } }) =>
  [...store.all("ExternalIPAttachment", tenant), ...store.all("NATGateway", tenant)].filter(({ spec }) => spec.externalIP === name);

/** @param {Store} store @param {ExternalIP} address @param {Resource[]} users @returns {Action["plan"]} */
const move = (store, { metadata: { tenant, name } }, users) => () => {
  const attached = new Set(store.all("ExternalIPAttachment", tenant).map(({ spec }) => spec.instance));
  const served = new Set(store.all("NATGateway", tenant).map(({ spec }) => spec.virtualNetwork));
  const instances = store.all("Instance", tenant).filter(({ metadata, spec }) => !metadata.deletion && !spec.autoExternalIP && !attached.has(metadata.name));
  const networks = store.all("VirtualNetwork", tenant).filter(({ metadata }) => !served.has(metadata.name));
  /** @type {{way: string, spec: {instance?: string, virtualNetwork?: string}}} */
  const draft = { way: "in", spec: {} };
  return {
    draft,
    fields: () => [
      { path: "way", label: "Use", options: [["in", "Forward it to an instance"], ["out", "Let a network's hosts go out through it (NAT)"]] },
      draft.way === "in"
        ? { path: "spec.instance", label: "Instance", required: true, options: optionsOf(namesOf(instances)), hint: "Only those without an external address are listed." }
        : { path: "spec.virtualNetwork", label: "Network", required: true, options: optionsOf(namesOf(networks)) },
    ],
    // The new user waits for the old one to go. If it is refused, nothing has changed.
    changes() {
      const [user, { instance, virtualNetwork }] = [`${name.slice(0, 56)}-${randomText(6)}`, draft.spec];
      return [
        draft.way === "in" ? create("ExternalIPAttachment", tenant, user, { externalIP: name, instance }) : create("NATGateway", tenant, user, { externalIP: name, virtualNetwork }),
        ...users.map((old) => remove(old)),
      ];
    },
  };
};

/** One that was made for an instance comes and goes with that. @param {Store} store @param {ExternalIP} address @returns {(Action | false)[]} */
export function addressActions(store, address) {
  const [{ metadata, status }, users] = [address, usersOf(store, address).filter((user) => !user.metadata.deletion)];
  const [name, used, detach] = [status.address ?? metadata.name, users.length > 0, () => users.map((user) => remove(user))];
  return metadata.owner || metadata.deletion ? [] : [
    used
      ? { key: "move", label: "Move", title: `Move ${name}`, text: "Its open connections break.", plan: move(store, address, users) }
      : { key: "move", label: "Attach", title: `Attach ${name}`, plan: move(store, address, users) },
    used && { label: "Detach", title: `Detach ${name}?`, text: "It stays yours, and leads nowhere.", plan: just(detach) },
    { label: "Release", title: `Release ${name}?`, risky: true, text: "It goes back to the operator's pool, and you may never get it again.", plan: just(() => [...detach(), remove(address)]) },
  ];
}
