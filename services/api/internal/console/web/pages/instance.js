// One instance: its state, its history, and what can be done to it.

import { ruleText } from "../actions/group.js";
import { instanceActions } from "../actions/instance.js";
import { historyOf } from "../data/history.js";
import { conditionOf, healthOf, phaseOf, troublesOf } from "../data/status.js";
import { buttons } from "../ui/actions.js";
import { address } from "../ui/address.js";
import { h } from "../ui/dom.js";
import { findingsAbout, followFindings } from "../ui/findings.js";
import { joined, moment } from "../ui/format.js";
import { portion } from "../ui/list.js";
import { badge, card, code, conditionsCard, empty, facts, heading, instancePath, lines, link, nameOf, notice, page, pairsCard, table, troubleNotice } from "../ui/parts.js";
import { eventRows, isUnderway, timeline } from "../ui/timeline.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Trouble } from "../data/status.js" */
/** @import { Instance } from "../data/types.js" */
/** @import { Child } from "../ui/dom.js" */

/** @param {Context} context @param {string} tenant @param {string} name @returns {Page} */
export function instancePage(context, tenant, name) {
  const { store, who, signal, redraw } = context;
  const [history, findings] = [historyOf(context, tenant, name), who.operator ? followFindings(context) : {}];
  /** @type {Instance | undefined} */
  let instance;
  const ticker = setInterval(() => instance && isUnderway(instance) && redraw(), 1000);
  signal.addEventListener("abort", () => clearInterval(ticker));

  return page(nameOf(who, { tenant, name }), () => {
    const { events, loaded, fault } = history();
    // The store may learn of a deletion before the history does.
    instance = store.get("Instance", tenant, name) ?? events.at(-1)?.data;
    if (!instance) return loaded || fault ? empty(`There is no instance ${name}`, fault, link("instances", "Instances")) : empty("Loading…");
    const { metadata, status } = instance;
    // Either may be ahead, and the page shows one moment.
    const own = events.filter(({ data }) => data.metadata.uid === metadata.uid && data.metadata.revision <= metadata.revision);
    const absent = own.length === 0 && empty(fault ? "The history cannot be read" : "Loading…");
    const [rows, { limit, more }, gone] = [eventRows(own), portion(context, "events", 8), status.phase === "Deleted"];
    return [
      head(context, instance),
      h("div", { class: "notices" },
        troubles(context, instance), fault && store.state === "live" && notice("warning", "The history is not current", fault)),
      findingsAbout(context, findings, [`instance ${tenant}/${name}`, `host ${status.host?.name}`]),
      h("div", { class: "columns" },
        h("div", { class: "stack" },
          card("Timeline", absent || timeline(own, store.state === "lost" ? store.lostAt : Date.now())),
          card("Events", absent || table(["Time", "Event", "Change"], rows.slice(0, limit)), rows.length > limit && more),
          !gone && conditionsCard(instance)),
        h("div", { class: "stack" },
          details(context, instance), !gone && network(context, instance), pairsCard("Labels", metadata.labels), pairsCard("Annotations", metadata.annotations))),
    ];
  });
}

/** @param {Context} context @param {Instance} instance */
function head(context, instance) {
  const { metadata, status } = instance;
  const [gone, state] = [status.phase === "Deleted", conditionOf(instance, "Ready")?.message ?? ""];
  const toldBelow = troublesOf(instance).some(({ message }) => state.includes(message));
  const { cut, power, restart, rescue, unrescue, reinstall, remove, force } = instanceActions(context, instance);
  return heading({
    title: nameOf(context.who, metadata),
    up: link("instances", "Instances"),
    beside: [badge(phaseOf(instance)), !gone && badge(healthOf(instance))],
    below: gone ? "This instance is gone. What follows is its history." : !toldBelow && state,
    actions: [
      !metadata.deletion && status.host && h("a", { class: "button", href: address(`${instancePath(metadata)}/console`) }, "Serial console"),
      buttons(context, cut, power, restart, unrescue || rescue, reinstall, remove, force),
    ],
  });
}

/** Each trouble, with the next step. @param {Context} context @param {Instance} instance */
function troubles(context, instance) {
  const { metadata: { tenant, name, deletion }, spec, status } = instance;
  const misnamed = spec.networkAttachments?.some(({ subnet, securityGroups = [] }) =>
    !context.store.get("Subnet", tenant, subnet) || securityGroups.some((group) => !context.store.get("SecurityGroup", tenant, group)));
  const { rescue, reinstall, replace, remove, network, openPort, noAddress, settings } = instanceActions(context, instance);
  /** @type {(path: string, label: string, parameters?: Record<string, string>) => Child} */
  const go = (path, label, parameters) => h("a", { class: "button", href: address(path, { ...(context.who.operator && { tenant }), ...parameters }) }, label);
  /** @type {Record<Trouble["type"], () => Child>} */
  const next = {
    Failed: () => buttons(context, spec.rescue ? rescue : status.attempts?.failures ? reinstall : network, remove),
    Ready: () => misnamed && [go("networks", "See the networks"), buttons(context, network)],
    Reinstalled: () => buttons(context, reinstall),
    Rescued: () => buttons(context, rescue),
    Healthy: () => buttons(context, replace),
    HostAssigned: () => [
      h("span", {}, "It starts by itself once there is a host for it."),
      !context.who.readOnly && go("create", "Create one of another type", { like: name }), buttons(context, remove),
    ],
    ExternalAddressReady: () => [go("addresses", "Release an address"), buttons(context, noAddress)],
    ExternallyReachable: () => buttons(context, openPort),
    AttachmentsChanged: () => buttons(context, network),
    Expiring: () => buttons(context, settings),
  };
  return troublesOf(instance).map((trouble) => troubleNotice(trouble, !deletion && next[trouble.type]?.()));
}

/** @param {Context} context @param {Instance} instance */
function details(context, instance) {
  const { metadata: { tenant, owner, createdAt }, spec, status } = instance;
  const [{ operator }, host, { settings, replace }] = [context.who, status.host?.name, instanceActions(context, instance)];
  const [user, reach] = [spec.rescue ? "root" : spec.image?.user, status.externalAddress ?? status.primaryAddress];
  return card("Details", facts([
    ["Tenant", operator && tenant],
    ["Host type", spec.hostType],
    ["Host", host && operator ? link(`hosts/${host}`, host) : host],
    ["Power", status.power],
    ["Log in", reach && code(`ssh ${joined([user, reach], "@")}`)],
    ["Image", spec.image?.name ?? spec.image?.url],
    ["Template", spec.template],
    ["Pool", owner?.kind === "InstancePool" && link(`pools/${tenant}/${owner.name}`, owner.name)],
    ["Protected", spec.deletionProtection && "From deletion and reinstall"],
    ["Created", moment(createdAt)],
    ["Expires", spec.expiresAt && moment(spec.expiresAt)],
  ]), h("div", { class: "actions" }, buttons(context, settings, replace)));
}

/** @param {Context} context @param {Instance} instance */
function network(context, instance) {
  const { metadata: { tenant }, spec, status } = instance;
  const { network, openPort } = instanceActions(context, instance);
  return card("Network",
    (status.networkAttachments ?? spec.networkAttachments ?? []).map(({ subnet }, i) => {
      const [wanted, port] = [spec.networkAttachments?.[i], status.networkAttachments?.[i]];
      // While a change waits, the spec's attachment at this place may be another.
      const groups = port?.securityGroups ?? (wanted?.subnet === subnet && wanted.securityGroups) ?? [];
      const rules = (groups || []).flatMap((name) => context.store.get("SecurityGroup", tenant, name)?.spec.ingress ?? []);
      const ipv6 = port?.ipv6Address && context.store.get("VirtualNetwork", tenant, context.store.get("Subnet", tenant, subnet)?.spec.virtualNetwork ?? "")?.status.ipv6CIDR;
      return facts([
        ["Subnet", link("networks", subnet)],
        ["Port", joined([port?.interface, port?.bond && `bond (${port.bond.mode})`, port?.vlan && `VLAN ${port.vlan}`])],
        ["MAC", code(port?.mac)],
        ["Address", code(port?.address ?? port?.reservedAddress)],
        ["IPv6", code(port?.ipv6Address)],
        ["DNS name", code(port?.dnsName)],
        ["External", port?.primary && code(status.externalAddress)],
        ["Security groups", groups && link("groups", joined(groups) || "None")],
        ["Lets in", port?.enforcement === "None" ? "Everything: this network filters nothing" : rules.length === 0 ? "Nothing" : lines(rules.map((rule) => ruleText(rule, "from", ipv6)))],
        ["To do", port?.addedToInstall !== undefined && port.addedToInstall === status.install?.serial && "It came after the install, so set it up in the system yourself."],
      ]);
    }),
    h("div", { class: "actions" }, buttons(context, openPort, network)));
}
