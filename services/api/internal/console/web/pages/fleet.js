// The operator's overview: capacity, what needs attention, and every host.

import { obstacleOf, phaseNamed, rackOf, troublesOf } from "../data/status.js";
import { byName, tenantKinds } from "../data/store.js";
import { h, patch } from "../ui/dom.js";
import { clock, count, number } from "../ui/format.js";
import { describe, Grid } from "../ui/grid.js";
import { badge, card, empty, heading, hostAddress, instanceAddress, table } from "../ui/parts.js";
import { recoverButton } from "./host.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Tone, Trouble } from "../data/status.js" */
/** @import { Host, Resource } from "../data/types.js" */

const phases = ["Available", "Claimed", "Wiping", "Quarantined", "Unavailable"];
/** @type {Tone[]} */
const worstFirst = ["bad", "critical", "warning", "off"];

/** @param {Context} context @returns {Page} */
export function fleetPage(context) {
  const { store, redraw } = context;
  const [top, legend, none, grid] = [h("div", { class: "stack" }), h("ul", { class: "legend" }), h("div"), new Grid()];
  const filter = h("input", { type: "search", placeholder: "Filter by name, rack, state or tenant", "aria-label": "Filter hosts", oninput: redraw });
  let troublesShown = 5;
  const showMore = () => {
    troublesShown += 50;
    redraw();
  };

  function draw() {
    const [hosts, words] = [store.all("Host"), filter.value.toLowerCase().match(/\S+/g)];
    const shown = words ? hosts.filter((host) => matches(host, words)) : hosts;
    patch(top,
      heading({ title: "Fleet", below: `${count(hosts.length, "host")}, ${count(store.all("Instance").length, "instance")}` }),
      h("div", { class: "overview" }, capacity(hosts), attention(context, troublesShown, showMore)));
    patch(legend, legendOf(shown));
    patch(none, hosts.length === 0
      ? empty("No hosts yet", "Hosts appear here once the back end has them.")
      : shown.length === 0 && empty("No host matches the filter"));
    grid.show(shown);
  }

  const hostsCard = h("section", { class: "card", "aria-label": "Hosts" },
    h("div", { class: "toolbar" }, h("h2", {}, "Hosts"), filter), legend, none, grid.element, grid.readout);
  return { title: "Fleet", element: h("div", { class: "stack" }, top, hostsCard), draw };
}

/** @param {Host} host @param {string[]} words */
function matches(host, words) {
  const text = `${describe(host)} ${rackOf(host)}`.toLowerCase();
  return words.every((word) => text.includes(word));
}

/** @param {Host[]} hosts */
function legendOf(hosts) {
  /** @param {Node | undefined} label @param {(host: Host) => unknown} counts */
  const entry = (label, counts) => h("li", {}, label, " ", h("strong", {}, number(hosts.filter(counts).length)));
  return [
    phases.map((phase) => entry(badge(phaseNamed(phase)), (host) => host.status.phase === phase)),
    entry(badge({ tone: "warning", word: "Warning" }), (host) => host.status.health === "Warning"),
    entry(badge({ tone: "critical", word: "Critical" }), (host) => host.status.health === "Critical"),
    entry(h("span", { class: "badge cordoned" }, "Cordoned"), (host) => host.spec.cordoned),
  ];
}

/** @param {Host[]} hosts */
function capacity(hosts) {
  const types = [...Map.groupBy(hosts, (host) => host.status.hostType ?? "")].sort(([a], [b]) => byName(a, b));
  return card("Free capacity", types.length === 0 && empty("No hosts"), types.map(([type, all]) => {
    const byObstacle = Map.groupBy(all, obstacleOf);
    const [free, used] = ["", "In use"].map((obstacle) => byObstacle.get(obstacle)?.length ?? 0);
    const others = [...byObstacle].filter(([obstacle]) => obstacle).sort(([, a], [, b]) => b.length - a.length);
    const meter = h("div", { class: "meter" }, h("span", { "data-tone": "free" }), h("span", { "data-tone": "used" }));
    meter.style.setProperty("--free", String(free / all.length));
    meter.style.setProperty("--used", String(used / all.length));
    return h("div", { class: "capacity", "data-key": type },
      h("p", {}, h("span", {}, type || "No type"), " ", h("span", { class: "faint" }, h("strong", {}, number(free)), ` of ${number(all.length)} free`)),
      meter,
      h("ul", {}, others.map(([obstacle, { length }]) => h("li", {}, obstacle, " ", h("span", {}, number(length))))));
  }));
}

/** @param {Context} context @param {number} limit @param {() => void} showMore */
function attention(context, limit, showMore) {
  /** @type {{resource: Resource, trouble: Trouble}[]} */
  const found = [];
  for (const kind of [/** @type {const} */ ("Host"), ...tenantKinds]) {
    for (const resource of context.store.all(kind)) {
      // An instance's health is its host's, which is listed.
      const trouble = troublesOf(resource).find(({ word }) => kind === "Host" || (word !== "Warning" && word !== "Critical"));
      if (trouble) found.push({ resource, trouble });
    }
  }
  if (found.length === 0) return card("Needs attention", empty("Nothing is stuck, quarantined or unhealthy"));
  found.sort((a, b) => worstFirst.indexOf(a.trouble.tone) - worstFirst.indexOf(b.trouble.tone));
  const rows = found.slice(0, limit).map(({ resource, trouble }) => ({
    key: resource.metadata.uid,
    cells: [
      linkTo(resource),
      badge(trouble),
      h("span", {}, trouble.message, " ", h("span", { class: "faint" }, `(${trouble.reason}, since ${clock(trouble.since)})`)),
      resource.kind === "Host" && recoverButton(context, resource),
    ],
  }));
  return card("Needs attention", table(["What", "State", "Why", "Action"], rows),
    found.length > limit && h("button", { class: "more", onclick: showMore }, `Show more (${number(found.length - limit)} left)`));
}

/** @param {Resource} resource */
function linkTo({ kind, metadata }) {
  if (kind === "Host") return h("a", { href: hostAddress(metadata.name) }, metadata.name);
  const name = `${metadata.tenant}/${metadata.name}`;
  return kind === "Instance" ? h("a", { href: instanceAddress(metadata) }, name) : `${kind} ${name}`;
}
