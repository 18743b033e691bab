// One host, for the operator.

import { hostActions } from "../actions/host.js";
import { pathOf, Problem } from "../data/api.js";
import { ask, often } from "../data/ask.js";
import { conditionOf, healthOf, instanceOn, marksOf, phaseOf, rackOf, troublesOf } from "../data/status.js";
import { buttons } from "../ui/actions.js";
import { h } from "../ui/dom.js";
import { findingsAbout, followFindings } from "../ui/findings.js";
import { clock, joined, moment } from "../ui/format.js";
import { answered, badge, card, code, conditionsCard, empty, facts, heading, instancePath, link, page, pairsCard, table, troubleNotice } from "../ui/parts.js";
import { hardwareColumns } from "./hardware.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Hardware, Host } from "../data/types.js" */

/** @param {Context} context @param {string} name @returns {Page} */
export function hostPage(context, name) {
  const findings = followFindings(context);
  const hardware = ask(context, () => /** @type {Promise<Hardware | null>} */ (context.api.get(pathOf("fleet", "hardware", name))).catch((error) => {
    if (error instanceof Problem && error.status === 404) return null;
    throw error;
  }), often);
  return page(name, () => {
    const host = context.store.get("Host", "fleet", name);
    if (!host) return empty(`There is no host ${name}`, "Its record may have been dropped.", link("fleet", "Fleet"));
    const { metadata, status } = host;
    const [owner, marks, health] = [instanceOn(host), marksOf(host), healthOf(host)];
    const underway = ["Retired", "Enrolled", "Recovered"].map((type) => conditionOf(host, type)).find((condition) => condition?.status === "False");
    // The findings tell of the rest, with advice.
    const planned = troublesOf(host).filter(({ type }) => type === "Maintenance");
    return [
      heading({
        title: name, up: link("fleet", "Fleet"),
        beside: [badge(phaseOf(host)), marks.map(badge), marks.every(({ tone }) => tone === "kept") && badge(health)],
        below: underway?.message ?? status.unavailable?.message,
        actions: buttons(context, ...hostActions(host)),
      }),
      h("div", { class: "notices" }, planned.map((trouble) => troubleNotice(trouble))),
      findingsAbout(context, findings, [`host ${name}`, `instance ${owner?.tenant}/${owner?.name}`]),
      h("div", { class: "columns" },
        h("div", { class: "stack" },
          card("Hardware", answered(hardware, (found) => found === null ? empty("It has not been inspected") : facts([
            ...Object.entries(hardwareColumns).map(([label, cell]) => /** @type {[string, ReturnType<typeof cell>]} */ ([label, cell(found)])),
            ["Inspected", found.status.inspectedAt && moment(found.status.inspectedAt)],
          ]))),
          ports(host), conditionsCard(host)),
        h("div", { class: "stack" }, details(host), pairsCard("Labels", metadata.labels), pairsCard("Annotations", metadata.annotations))),
    ];
  });
}

/** @param {Host} host */
const ports = ({ status: { interfaces = [] } }) =>
  card("Ports", interfaces.length === 0 ? empty("The back end lists no ports") : table(["Port", "MAC", "Cabled to"], interfaces.map((port) => ({
    key: port.name,
    cells: [
      h("span", {}, port.name, " ", h("span", { class: "faint" }, joined([port.provisioning && "provisioning", port.bond && `in ${port.bond}`]))),
      code(port.mac), joined([port.switchName, port.switchPort], " "),
    ],
  }))));

/** @param {Host} host */
function details(host) {
  const [{ spec, status }, owner] = [host, instanceOn(host)];
  const { lastWipe, lastError, reservation } = status;
  return card("Details", facts([
    ["Type", status.hostType],
    ["Rack", rackOf(host)],
    ["Instance", owner ? link(instancePath(owner), `${owner.tenant}/${owner.name}`) : "None"],
    ["Reserved for", reservation && link("reservations", reservation.tenant)],
    ["Maintenance", joined([spec.maintenance?.reason, spec.maintenance?.startsAt && `from ${moment(spec.maintenance.startsAt)}`])],
    ["BMC", spec.bmc?.address],
    ["Back end", status.backend],
    ["ID there", code(status.externalID)],
    ["Last wipe", lastWipe && joined([moment(lastWipe.finishedAt), ...(lastWipe.steps ?? []), lastWipe.unproven && "unproven"])],
    ["Last error", lastError && `${lastError.message ?? lastError.reason} (${clock(lastError.since)})`],
  ]));
}
