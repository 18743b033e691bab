// The external addresses, and where each leads.

import { addressActions, holdAddress, usersOf } from "../actions/network.js";
import { buttons, rowButtons } from "../ui/actions.js";
import { h } from "../ui/dom.js";
import { list, uidOf } from "../ui/list.js";
import { code, heading, instancePath, lines, link, page, stateOf } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Store } from "../data/store.js" */
/** @import { ExternalIPAttachment, NATGateway } from "../data/types.js" */

/** @param {Store} store @param {ExternalIPAttachment | NATGateway} user */
function target(store, user) {
  const { metadata: { tenant }, spec, status } = user;
  const state = status.phase !== "Ready" && stateOf(user);
  if ("virtualNetwork" in spec) return [`NAT for network ${spec.virtualNetwork}`, state];
  if (!spec.instance) return [code(spec.endpoint?.address), ` on ${spec.endpoint?.subnet}`, state];
  if (store.get("Instance", tenant, spec.instance)) return [link(instancePath({ tenant, name: spec.instance }), spec.instance), state];
  return `Held for ${spec.instance}, which does not exist`;
}

/** @param {Context} context @param {string} tenant @returns {Page} */
export const addressesPage = (context, tenant) => page("Addresses", () => [
  heading({ title: "Addresses", below: "An external address that you hold outlasts its instance, and can be moved.", actions: buttons(context, holdAddress(tenant)) }),
  list(context, {
    of: "external addresses", items: context.store.all("ExternalIP", tenant), key: uidOf,
    columns: {
      Address: ({ status }) => code(status.address),
      Name: ({ metadata: { name, owner } }) => (owner ? h("span", { class: "faint" }, `Comes and goes with ${owner.name}`) : name),
      State: stateOf,
      "Leads to": (address) => {
        const users = usersOf(context.store, address);
        return users.length === 0 ? "Held, and unused" : lines(users.map((user) => target(context.store, user)));
      },
      "": (address) => rowButtons(context, ...addressActions(context.store, address)),
    },
  }),
]);
