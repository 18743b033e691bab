// The security groups, with their rules.

import { createGroup, groupActions, ruleText } from "../actions/group.js";
import { buttons, rowButtons } from "../ui/actions.js";
import { count } from "../ui/format.js";
import { list, uidOf } from "../ui/list.js";
import { heading, lines, page, stateOf } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */

/** @param {Context} context @param {string} tenant @returns {Page} */
export const groupsPage = (context, tenant) => page("Security groups", () => {
  const { store } = context;
  const uses = store.all("Instance", tenant).flatMap(({ spec }) => [...new Set(spec.networkAttachments?.flatMap(({ securityGroups = [] }) => securityGroups))]);
  const byGroup = Map.groupBy(uses, (name) => name);
  const ipv6Of = (/** @type {string} */ network) => store.get("VirtualNetwork", tenant, network)?.status.ipv6CIDR;
  return [
    heading({
      title: "Security groups", below: "An instance lets in only what its groups allow. Give it a group with Edit network, on its own page.",
      actions: buttons(context, createGroup(tenant)),
    }),
    list(context, {
      of: "security groups", items: store.all("SecurityGroup", tenant), key: uidOf,
      columns: {
        Name: ({ metadata }) => metadata.name,
        State: stateOf,
        Network: ({ spec }) => spec.virtualNetwork,
        In: ({ spec }) => (spec.ingress ? lines(spec.ingress.map((rule) => ruleText(rule, "from", ipv6Of(spec.virtualNetwork)))) : "Nothing"),
        Out: ({ spec }) => (spec.egress ? lines(spec.egress.map((rule) => ruleText(rule, "to"))) : "Everything"),
        "Used by": ({ metadata }) => count(byGroup.get(metadata.name)?.length ?? 0, "instance"),
        "": (group) => rowButtons(context, ...groupActions(group)),
      },
    }),
  ];
});
