// The operator's overview: capacity, what needs attention, and every host.

import { followFindings } from "../data/findings.js";
import { obstacleOf, phaseNamed, rackOf } from "../data/status.js";
import { byName } from "../data/store.js";
import { h, patch } from "../ui/dom.js";
import { clock, count, number } from "../ui/format.js";
import { describe, Grid } from "../ui/grid.js";
import { badge, card, empty, heading, hostAddress, instanceAddress, table } from "../ui/parts.js";
import { recoverButton } from "./host.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Findings } from "../data/findings.js" */
/** @import { Host } from "../data/types.js" */

const phases = ["Available", "Claimed", "Wiping", "Quarantined", "Unavailable"];

/** @param {Context} context @returns {Page} */
export function fleetPage(context) {
  const { store, redraw } = context;
  const [top, legend, none, grid] = [h("div", { class: "stack" }), h("ul", { class: "legend" }), h("div"), new Grid()];
  const filter = h("input", { type: "search", placeholder: "Filter by name, rack, state or tenant", "aria-label": "Filter hosts", oninput: redraw });
  const findings = followFindings(context.api, context.signal, redraw);
  let findingsShown = 5;
  const showMore = () => {
    findingsShown += 50;
    redraw();
  };

  function draw() {
    const [hosts, words] = [store.all("Host"), filter.value.toLowerCase().match(/\S+/g)];
    const shown = words ? hosts.filter((host) => matches(host, words)) : hosts;
    patch(top,
      heading({ title: "Fleet", below: `${count(hosts.length, "host")}, ${count(store.all("Instance").length, "instance")}` }),
      h("div", { class: "overview" }, capacity(hosts), attention(context, findings, findingsShown, showMore)));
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

/** @param {Context} context @param {Findings} findings @param {number} limit @param {() => void} showMore */
function attention(context, { all, fault }, limit, showMore) {
  if (fault || !all) return card("Needs attention", fault ? empty("Cannot tell", fault) : empty("Loading…"));
  if (all.length === 0) return card("Needs attention", empty("Nothing is stuck, quarantined or unhealthy"));
  const rows = all.slice(0, limit).map(({ subject, reason, severity, since, problem, advice }) => {
    const [, kind, tenant = "fleet", name] = subject.match(/^(host|instance) (?:([a-z0-9-]+)\/)?([a-z0-9-]+)$/) ?? [];
    const host = kind === "host" && context.store.get("Host", tenant, name);
    return {
      key: `${subject} ${reason}`,
      cells: [
        kind ? h("a", { href: kind === "host" ? hostAddress(name) : instanceAddress({ tenant, name }) }, subject.slice(kind.length + 1)) : subject,
        badge(severity === "critical" ? { tone: "critical", word: "Critical" } : { tone: "warning", word: "Warning" }),
        h("span", {}, problem, " ", h("span", { class: "faint" }, since ? `(${reason}, since ${clock(since)})` : `(${reason})`)),
        (host && recoverButton(context, host)) || h("span", { class: "faint" }, advice),
      ],
    };
  });
  return card("Needs attention", table(["What", "Severity", "Why", "Action"], rows),
    all.length > limit && h("button", { class: "more", onclick: showMore }, `Show more (${number(all.length - limit)} left)`));
}
