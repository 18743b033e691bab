// The hosts that the operator holds for tenants.

import { creating, editing } from "../actions/plain.js";
import { remove } from "../data/changes.js";
import { buttons, just, rowButtons } from "../ui/actions.js";
import { namesOf, optionsOf } from "../ui/form.js";
import { joined, moment } from "../ui/format.js";
import { list, uidOf } from "../ui/list.js";
import { heading, page, stateOf } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Reservation } from "../data/types.js" */
/** @import { Action } from "../ui/actions.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Fields } from "../ui/form.js" */

/** @type {Record<string, (reservation: Reservation) => Child>} */
export const reservationColumns = {
  Name: ({ metadata }) => metadata.name,
  State: stateOf,
  For: ({ spec }) => spec.tenant,
  Hosts: ({ spec }) => joined([spec.hostType, ...Object.entries(spec.hostSelector ?? {}).map((pair) => pair.join("="))]),
  Held: ({ status: { held = 0, wanted = 0 } }) => `${held} of ${wanted}`,
  "In use": ({ status }) => status.inUse ?? 0,
  Period: ({ spec }) => joined([spec.startsAt && `from ${moment(spec.startsAt)}`, spec.expiresAt && `until ${moment(spec.expiresAt)}`], " "),
};

/** @type {Fields} */
const terms = [
  { path: "spec.count", label: "Hosts", type: "number", hint: "It counts those that the tenant has already. Without it, all that have the labels are held." },
  { path: "spec.hostSelector", label: "With the labels", type: "pairs", placeholder: "rack=r12" },
  { path: "spec.startsAt", label: "Starts at", type: "time" },
  { path: "spec.expiresAt", label: "Ends at", type: "time", hint: "Instances on its hosts run on." },
];

/** @type {Action} */
const reserve = {
  label: "Reserve hosts", title: "Reserve hosts for a tenant",
  plan: creating("Reservation", "fleet", (store) => [
    { path: "spec.tenant", label: "Tenant", required: true, options: optionsOf(namesOf(store.all("Tenant"))) },
    { path: "spec.hostType", label: "Host type", required: true, options: optionsOf([...new Set(store.all("Host").flatMap(({ status }) => status.hostType ?? []))]) },
    ...terms,
  ]),
};

/** @param {Reservation} reservation @returns {Action[]} */
function reservationActions(reservation) {
  const { name, deletion } = reservation.metadata;
  return deletion ? [] : [
    { label: "Edit", submit: "Save", title: `Edit the reservation ${name}`, plan: editing(reservation, terms) },
    { label: "Delete", title: `Delete the reservation ${name}?`, risky: true, text: "Its free hosts can go to any tenant. Instances run on.", plan: just(() => remove(reservation)) },
  ];
}

/** @param {Context} context @returns {Page} */
export const reservationsPage = (context) => page("Reservations", () => [
  heading({ title: "Reservations", actions: buttons(context, reserve) }),
  list(context, {
    of: "reservations", items: context.store.all("Reservation"), key: uidOf, none: "A reservation holds hosts for one tenant, so that no other gets them.",
    columns: { ...reservationColumns, "": (reservation) => rowButtons(context, ...reservationActions(reservation)) },
  }),
]);
