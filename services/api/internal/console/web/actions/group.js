// What can be done to security groups, and how their rules read.

import { create, remove, update } from "../data/changes.js";
import { just } from "../ui/actions.js";
import { nameField, namesOf, optionsOf } from "../ui/form.js";
import { joined } from "../ui/format.js";

/** @import { Store } from "../data/store.js" */
/** @import { Rule, SecurityGroup } from "../data/types.js" */
/** @import { Action } from "../ui/actions.js" */
/** @import { Field, Fields } from "../ui/form.js" */

/** @param {Rule} rule */
const hasPorts = ({ protocol }) => protocol === "tcp" || protocol === "udp";

/** @param {Rule} rule @param {"from" | "to"} way @param {string} [ipv6] The IPv6 range of the rule's network, if it has one. */
export function ruleText(rule, way, ipv6) {
  const { protocol, portFrom, portTo, cidr, fromGroup, description } = rule;
  const ports = hasPorts(rule) && (portFrom ? joined([portFrom, portTo !== portFrom && portTo], "–") : "on any port");
  const peer = fromGroup ? `group ${fromGroup}` : cidr ?? (way === "from" && ipv6 ? `anywhere over IPv4, and ${ipv6}` : "anywhere");
  return joined([protocol === "all" ? "Everything" : protocol.toUpperCase(), ports, way, peer, description && `(${description})`], " ");
}

/** @param {Store} store @param {string} tenant @param {string} network @param {"ingress" | "egress"} side @param {string} [own] The name of a new group. @returns {Field} */
export function rulesField(store, tenant, network, side, own) {
  const groups = new Set([...namesOf(store.all("SecurityGroup", tenant).filter(({ spec }) => spec.virtualNetwork === network)), ...(own ? [own] : [])]);
  const way = side === "ingress" ? "From" : "To";
  /** @type {(rule: Rule) => Fields} */
  const fields = (rule) => [
    { path: "protocol", label: "Protocol", required: true, options: optionsOf(["tcp", "udp", "icmp", "all"]) },
    hasPorts(rule) && { path: "portFrom", label: "Port", type: "number", required: true },
    hasPorts(rule) && { path: "portTo", label: "Up to port", type: "number", placeholder: "only that one" },
    !rule.fromGroup && { path: "cidr", label: `${way} range`, placeholder: side === "ingress" ? "any IPv4 address" : "anywhere" },
    { path: "fromGroup", label: `${way} group`, options: [["", "None"], ...optionsOf([...groups])] },
    { path: "description", label: "Description" },
  ];
  return {
    path: `spec.${side}`, type: "rows", row: { noun: "rule", blank: { protocol: "tcp" }, fields },
    ...(side === "ingress"
      ? { label: "May come in", hint: "Nothing else may. Over IPv6, a rule with no range lets in only this network, and the range ::/0 lets in everyone." }
      : { label: "May go out", hint: "With no rule here, everything may." }),
  };
}

const [firstPort, lastPort] = [1, 65535];

/**
 * Gives rules as rulesField shows them. A port is required, so that a forgotten one does not open all,
 * and one port is given once, so that changing it does not make a range.
 * @param {Rule[]} [rules] @returns {Rule[]}
 */
export const draftOf = (rules = []) => rules.map((rule) => {
  const { portFrom = firstPort, portTo = lastPort } = rule;
  return hasPorts(rule) ? { ...rule, portFrom, portTo: portTo === portFrom ? undefined : portTo } : { ...rule };
});

/** What rulesField has made of some rules. @param {Rule[]} [rules] */
export const rulesOf = (rules) => rules?.map(({ portFrom, portTo = portFrom, ...rule }) => ({
  ...rule, cidr: rule.fromGroup ? undefined : rule.cidr, ...(hasPorts(rule) && (portFrom !== firstPort || portTo !== lastPort) && { portFrom, portTo }),
}));

/** @param {string} tenant @returns {Action} */
export const createGroup = (tenant) => ({
  label: "Create group", title: "Create a security group",
  plan({ store }) {
    /** @type {{metadata: {name: string}, spec: Partial<SecurityGroup["spec"]>}} */
    const draft = { metadata: { name: "" }, spec: {} };
    const { metadata, spec } = draft;
    return {
      draft,
      fields: () => [
        nameField(), { path: "spec.virtualNetwork", label: "Network", required: true, options: optionsOf(namesOf(store.all("VirtualNetwork", tenant))) },
        rulesField(store, tenant, spec.virtualNetwork ?? "", "ingress", metadata.name), rulesField(store, tenant, spec.virtualNetwork ?? "", "egress", metadata.name),
      ],
      changes: () => [create("SecurityGroup", tenant, metadata.name, { ...spec, ingress: rulesOf(spec.ingress), egress: rulesOf(spec.egress) })],
    };
  },
});

/** @param {SecurityGroup} group @returns {Action[]} */
export function groupActions(group) {
  const { tenant, name, deletion } = group.metadata;
  return deletion ? [] : [
    {
      label: "Edit", submit: "Save", title: `Edit the group ${name}`, text: "The rules hold at once, for every instance that has this group.",
      plan({ store }) {
        const spec = { ...group.spec, ingress: draftOf(group.spec.ingress), egress: draftOf(group.spec.egress) };
        return {
          draft: { spec },
          fields: () => [rulesField(store, tenant, spec.virtualNetwork, "ingress"), rulesField(store, tenant, spec.virtualNetwork, "egress")],
          changes: () => [update(group, { ingress: rulesOf(spec.ingress), egress: rulesOf(spec.egress) })],
        };
      },
    },
    {
      label: "Delete", title: `Delete the group ${name}?`, risky: true, plan: just(() => remove(group)),
      text: "It goes once no instance has it. Until then its rules hold, and cannot be edited. This cannot be called off.",
    },
  ];
}
