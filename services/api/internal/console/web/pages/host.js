// One host, for the operator.

import { cordon, recover } from "../data/changes.js";
import { healthOf, instanceOn, phaseOf, rackOf, troublesOf } from "../data/status.js";
import { actionButton } from "../ui/actions.js";
import { h, patch } from "../ui/dom.js";
import { clock, moment } from "../ui/format.js";
import { badge, card, code, conditionsCard, empty, facts, heading, instanceAddress, pairsCard, table, troubleNotice } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Host } from "../data/types.js" */

/** @param {Context} context @param {string} name @returns {Page} */
export function hostPage(context, name) {
  const element = h("div", { class: "stack" });
  const draw = () => {
    const host = context.store.get("Host", "fleet", name);
    patch(element, host ? content(context, host) : empty(`There is no host ${name}`, "Its record may have been dropped.", fleetLink()));
  };
  return { title: name, element, draw };
}

const fleetLink = () => h("a", { href: "#/fleet" }, "Fleet");

/** Only a quarantined host has one. @param {Context} context @param {Host} host */
export function recoverButton(context, host) {
  const { metadata, spec, status } = host;
  const underway = (spec.recoverTrigger ?? 0) > (status.recoverTrigger ?? 0) || status.owner !== undefined;
  return status.quarantine && actionButton(context, {
    label: "Recover",
    target: metadata.name,
    warning: "Its disks are wiped, with whatever a tenant left on them. Then it is given to new instances.",
    blocked: status.unavailable?.reason === "Disputed"
      ? "It is disputed since a restore: `metalbus host resume` comes first"
      : underway && "It is being recovered",
    run: () => recover(context.api, host),
  });
}

/** @param {Context} context @param {Host} host */
function content(context, host) {
  const { metadata, spec: { cordoned }, status } = host;
  const { lastWipe, lastError, interfaces = [] } = status;
  const owner = instanceOn(host);
  return [
    heading({
      title: metadata.name,
      up: fleetLink(),
      beside: [badge(phaseOf(host)), badge(healthOf(host)), cordoned && h("span", { class: "badge cordoned" }, "Cordoned")],
      below: cordoned && "New instances are kept off this host. One that runs here stays.",
      actions: [
        actionButton(context, { key: "cordon", label: cordoned ? "Uncordon" : "Cordon", target: metadata.name, run: () => cordon(context.api, host, !cordoned) }),
        recoverButton(context, host),
      ],
    }),
    h("div", { class: "notices" }, troublesOf(host).map(troubleNotice)),
    h("div", { class: "columns" },
      h("div", { class: "stack" },
        conditionsCard(host),
        card("Ports", interfaces.length === 0 ? empty("The back end lists no ports") : table(["Port", "MAC", "Cabled to"], interfaces.map((port) => ({
          key: port.name,
          cells: [
            h("span", {}, port.name, port.provisioning && h("span", { class: "faint" }, " (provisioning)")),
            code(port.mac),
            [port.switchName, port.switchPort].filter(Boolean).join(" "),
          ],
        }))))),
      h("div", { class: "stack" },
        card("Details", facts([
          ["Type", status.hostType],
          ["Rack", rackOf(host) || undefined],
          ["Instance", owner ? h("a", { href: instanceAddress(owner) }, `${owner.tenant}/${owner.name}`) : "None"],
          ["Back end", status.backend],
          ["ID there", code(status.externalID)],
          ["Last wipe", lastWipe && moment(lastWipe.finishedAt)],
          ["Last error", lastError && `${lastError.message ?? lastError.reason} (${clock(lastError.since)})`],
        ])),
        pairsCard("Labels", metadata.labels),
        pairsCard("Annotations", metadata.annotations))),
  ];
}
