// The list of instances: the tenant's, or for the operator everyone's.

import { conditionOf, healthOf, phaseOf } from "../data/status.js";
import { h, patch } from "../ui/dom.js";
import { count, number } from "../ui/format.js";
import { badge, code, empty, heading, instanceAddress, table } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Instance } from "../data/types.js" */

const pageSize = 100;

/** @param {Context} context @returns {Page} */
export function instancesPage({ store, who, redraw }) {
  const [top, list] = [h("div"), h("div")];
  const filter = h("input", { type: "search", placeholder: "Filter by name, state or address", "aria-label": "Filter instances", oninput: redraw });
  const toolbar = h("div", { class: "toolbar" }, filter);
  const nameOf = (/** @type {Instance} */ { metadata }) => (who.operator ? `${metadata.tenant}/${metadata.name}` : metadata.name);
  let limit = pageSize;
  const showMore = () => {
    limit += pageSize;
    redraw();
  };

  /** @param {Instance} instance @param {string[]} words */
  function matches(instance, words) {
    const { spec, status } = instance;
    const text = [nameOf(instance), phaseOf(instance).word, healthOf(instance)?.word, spec.hostType, status.host?.name, status.primaryAddress, status.externalAddress];
    return words.every((word) => text.some((part) => part?.toLowerCase().includes(word)));
  }

  /** @param {Instance} instance */
  function row(instance) {
    const { metadata, spec, status } = instance;
    const waitsFor = status.phase !== "Ready" && status.phase !== "Stopped" && conditionOf(instance, "Ready")?.message;
    return {
      key: metadata.uid,
      cells: [
        h("a", { href: instanceAddress(metadata) }, nameOf(instance)),
        h("div", {}, badge(phaseOf(instance)), waitsFor && h("p", { class: "faint why" }, waitsFor)),
        badge(healthOf(instance)), spec.hostType, status.host?.name, code(status.primaryAddress), code(status.externalAddress),
      ],
    };
  }

  function draw() {
    const [all, words] = [store.all("Instance"), filter.value.toLowerCase().match(/\S+/g)];
    const shown = words ? all.filter((instance) => matches(instance, words)) : all;
    patch(top, heading({
      title: "Instances",
      below: `${count(all.length, "instance")}, ${number(all.filter(({ status }) => status.phase === "Ready").length)} ready`,
      actions: !who.readOnly && h("a", { class: "button primary", href: "#/create" }, "Create instance"),
    }));
    toolbar.hidden = all.length === 0;
    if (all.length === 0) return patch(list, empty("No instances yet", "An instance is a whole physical server, with your image on it, on your own network."));
    if (shown.length === 0) return patch(list, empty("No instance matches the filter"));
    patch(list,
      table(["Name", "State", "Health", "Type", "Host", "Address", "External"], shown.slice(0, limit).map(row)),
      shown.length > limit && h("button", { class: "more", onclick: showMore }, `Show more (${number(shown.length - limit)} left)`));
  }

  return { title: "Instances", element: h("div", { class: "stack" }, top, h("section", { class: "card" }, toolbar, list)), draw };
}
