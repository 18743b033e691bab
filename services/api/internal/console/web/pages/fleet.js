// The operator's overview: capacity, what needs attention, and every host.

import { hostPhases, marks, marksOf, obstacleOf, rackOf } from "../data/status.js";
import { byName } from "../data/store.js";
import { address } from "../ui/address.js";
import { h, patch } from "../ui/dom.js";
import { findingList, followFindings, staleNotice } from "../ui/findings.js";
import { count, number } from "../ui/format.js";
import { describe, Grid } from "../ui/grid.js";
import { currentFilter, filterBox, portion } from "../ui/list.js";
import { answered, badge, card, empty, heading } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Host } from "../data/types.js" */
/** @import { Findings } from "../ui/findings.js" */

/** @param {Context} context @returns {Page} */
export function fleetPage(context) {
  const { store, who } = context;
  const [top, legend, none, grid] = [h("div", { class: "stack" }), h("ul", { class: "legend" }), h("div"), new Grid()];
  const findings = followFindings(context);

  function draw() {
    const [hosts, matches] = [store.all("Host"), currentFilter()];
    const shown = matches ? hosts.filter((host) => matches(`${describe(host)} ${rackOf(host) || "No rack label"} ${obstacleOf(host) || "free"}`)) : hosts;
    patch(top,
      heading({
        title: "Fleet", below: `${count(hosts.length, "host")}, ${count(store.all("Instance").length, "instance")}`,
        actions: !who.readOnly && h("a", { class: "button", href: address("enrol") }, "Enrol a host"),
      }),
      staleNotice(findings),
      h("div", { class: "overview" }, capacity(hosts), attention(context, findings)));
    patch(legend, legendOf(shown));
    patch(none, hosts.length === 0
      ? empty("No hosts yet", "Enrol one. Those that the back end has already appear by themselves.")
      : shown.length === 0 && empty("No host matches the filter"));
    grid.show(shown);
  }

  const hostsCard = h("section", { class: "card", "aria-label": "Hosts" },
    h("div", { class: "toolbar" }, h("h2", {}, "Hosts"), filterBox(context, "Filter hosts")), legend, none, grid.element, grid.readout);
  return { title: "Fleet", element: h("div", { class: "stack" }, top, hostsCard), draw };
}

/** @param {Host[]} hosts */
function legendOf(hosts) {
  const byPhase = Map.groupBy(hosts, ({ status }) => status.phase);
  const byMark = Map.groupBy(hosts.flatMap(marksOf), ({ word }) => word);
  return [
    ...Object.entries(hostPhases).map(([word, tone]) => ({ word, tone, n: byPhase.get(word)?.length ?? 0 })),
    ...marks.map(({ word, tone }) => ({ word, tone, n: byMark.get(word)?.length ?? 0 })),
  ].map(({ n, ...status }) => h("li", { class: n === 0 && "none" }, badge(status), " ", h("strong", {}, number(n))));
}

/** @param {Host[]} hosts */
function capacity(hosts) {
  const types = [...Map.groupBy(hosts.filter(({ status }) => status.phase !== "Retired"), (host) => host.status.hostType ?? "")].sort(([a], [b]) => byName(a, b));
  return card("Free capacity", types.length === 0 && empty("No hosts"), types.map(([type, all]) => {
    const byObstacle = Map.groupBy(all, obstacleOf);
    const [free, used] = ["", "Claimed"].map((obstacle) => byObstacle.get(obstacle)?.length ?? 0);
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

/** @param {Context} context @param {Findings} answer */
function attention(context, answer) {
  const { limit, more } = portion(context, "findings", 5);
  return card("Needs attention", answered(answer, ({ findings, more: cut }) => findings.length === 0 ? empty("Nothing needs you") : [
    findingList(context, findings.slice(0, limit)),
    findings.length > 5 && h("p", { class: "faint" }, `${cut ? "More than " : ""}${count(findings.length, "finding")} in all`),
    findings.length > limit && more,
  ]));
}
