// One instance: its state, its history, and what can be done to it.

import { pathOf } from "../data/api.js";
import { reinstall, remove, restart, setPower } from "../data/changes.js";
import { conditionOf, healthOf, phaseOf, troublesOf } from "../data/status.js";
import { follow } from "../data/stream.js";
import { actionButton } from "../ui/actions.js";
import { h, patch } from "../ui/dom.js";
import { moment, number } from "../ui/format.js";
import { badge, card, code, conditionsCard, empty, facts, heading, hostAddress, notice, pairsCard, troubleNotice } from "../ui/parts.js";
import { eventTable, isUnderway, timeline } from "../ui/timeline.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { CloudEvent, Instance } from "../data/types.js" */

// As many as the log keeps.
const maxEvents = 1000;

/** @param {Context} context @param {string} tenant @param {string} name @returns {Page} */
export function instancePage(context, tenant, name) {
  const { api, store, signal, redraw } = context;
  const element = h("div", { class: "stack" });
  /** Those of the latest instance of this name. @type {CloudEvent<Instance>[]} */
  let events = [];
  /** Why the history cannot be read. @type {string | undefined} */
  let fault;
  let eventsShown = 8;
  const showMore = () => {
    eventsShown += 100;
    redraw();
  };

  follow(api, {
    path: `${pathOf(tenant, "events")}?${new URLSearchParams({ kind: "instance", name })}`,
    signal,
    async begin() {
      events = [];
      return "";
    },
    onEvent(event) {
      event.data.status ??= {};
      if (event.data.metadata.uid !== events[0]?.data.metadata.uid) events = [];
      if (events.push(/** @type {CloudEvent<Instance>} */ (event)) > maxEvents) events.shift();
      redraw();
    },
    onState(why) {
      fault = why;
      redraw();
    },
  });

  function current() {
    // The history is still being replayed until it ends in a deletion, or the store has the instance.
    const last = events.at(-1)?.data;
    return store.get("Instance", tenant, name) ?? (last?.status.phase === "Deleted" ? last : undefined);
  }

  const ticker = setInterval(() => {
    const instance = current();
    if (instance && isUnderway(instance)) redraw();
  }, 1000);
  signal.addEventListener("abort", () => clearInterval(ticker));

  /** @type {Instance | undefined} */
  let shown;
  function draw() {
    // The store may learn of a deletion before the history does.
    const instance = (shown = current() ?? (events.length > 0 ? shown : undefined));
    if (!instance) {
      return patch(element, fault === undefined || events.length > 0 ? empty("Loading…") : empty(`There is no instance ${name}`, fault, listLink()));
    }
    // Either stream may be ahead, and the page shows one moment.
    const own = events.filter(({ data: { metadata } }) => metadata.uid === instance.metadata.uid && metadata.revision <= instance.metadata.revision);
    const absent = own.length === 0 && empty(fault ? "The history cannot be read" : "Loading…");
    patch(element,
      head(context, instance),
      h("div", { class: "notices" },
        instance.status.phase !== "Deleted" && troublesOf(instance).map(troubleNotice),
        fault && store.state === "live" && notice("warning", "The history is not current", fault)),
      h("div", { class: "columns" },
        h("div", { class: "stack" },
          card("Timeline", absent || timeline(own, fault ? store.lostAt : Date.now())),
          card("Events", absent || eventTable(own, eventsShown),
            own.length > eventsShown && h("button", { class: "more", onclick: showMore }, `Show earlier events (${number(own.length - eventsShown)})`)),
          instance.status.phase !== "Deleted" && conditionsCard(instance)),
        h("div", { class: "stack" },
          details(context, instance), pairsCard("Labels", instance.metadata.labels), pairsCard("Annotations", instance.metadata.annotations))));
  }
  return { title: name, element, draw };
}

const listLink = () => h("a", { href: "#/instances" }, "Instances");

/** @param {Context} context @param {Instance} instance */
function head(context, instance) {
  const { metadata, status } = instance;
  const gone = status.phase === "Deleted";
  const state = conditionOf(instance, "Ready")?.message;
  const toldBelow = troublesOf(instance).some(({ message }) => message === state);
  return heading({
    title: metadata.name,
    up: listLink(),
    beside: [badge(phaseOf(instance)), !gone && badge(healthOf(instance))],
    below: gone ? "This instance is gone. What follows is its history." : !toldBelow && state,
    actions: !metadata.deletion && actions(context, instance),
  });
}

/** @param {Context} context @param {Instance} instance */
function actions(context, instance) {
  const { api, who } = context;
  const { metadata, spec } = instance;
  const target = who.operator ? `${metadata.tenant}/${metadata.name}` : metadata.name;
  const halted = spec.runStrategy === "Halted";
  const blocked = spec.deletionProtection && "Deletion protection is on";
  return [
    { key: "power", label: halted ? "Start" : "Stop", run: () => setPower(api, instance, halted) },
    { label: "Restart", blocked: halted && "It is stopped", run: () => restart(api, instance) },
    {
      label: "Reinstall", blocked, run: () => reinstall(api, instance),
      warning: "The image is written again, and everything on the root disk is lost. The host, its other disks and the addresses stay.",
    },
    {
      label: "Delete", blocked, run: () => remove(api, instance),
      warning: "The host is powered off, its disks are wiped, and it goes back to the fleet. This cannot be undone.",
    },
  ].map((action) => actionButton(context, { ...action, target }));
}

/** @param {Context} context @param {Instance} instance */
function details({ who }, { metadata, spec, status }) {
  const host = status.host?.name;
  return card("Details", facts([
    ["Tenant", who.operator && metadata.tenant],
    ["Host type", spec.hostType],
    ["Host", host && who.operator ? h("a", { href: hostAddress(host) }, host) : host],
    ["Power", status.power],
    ["Address", code(status.primaryAddress)],
    ["External address", code(status.externalAddress)],
    ["Subnets", spec.networkAttachments?.map(({ subnet }) => subnet).join(", ")],
    ["Image", spec.image?.url],
    ["Template", spec.template],
    ["Made by", metadata.owner && `${metadata.owner.kind} ${metadata.owner.name}`],
    ["Protected", spec.deletionProtection && "From deletion and reinstall"],
    ["Created", moment(metadata.createdAt)],
    ["Expires", spec.expiresAt && moment(spec.expiresAt)],
  ]));
}
