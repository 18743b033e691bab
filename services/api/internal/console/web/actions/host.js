// What the operator can do to hosts.

import { act, create, put, remove, update } from "../data/changes.js";
import { instanceOn } from "../data/status.js";
import { just } from "../ui/actions.js";
import { address } from "../ui/address.js";
import { nameField } from "../ui/form.js";

/** @import { BMC, Host, Maintenance } from "../data/types.js" */
/** @import { Action, Plan } from "../ui/actions.js" */
/** @import { Fields } from "../ui/form.js" */

/** @type {(required: boolean) => Fields} */
const bmcFields = (required) => [
  { path: "spec.bmc.address", label: "BMC address", required: true, hint: "redfish://HOST, redfish-virtualmedia://HOST or ipmi://HOST." },
  { path: "login.username", label: "BMC user", required },
  { path: "login.password", label: "BMC password", type: "password", required, hint: !required && "Leave both empty to keep the login." },
  { path: "spec.bmc.insecure", label: "Accept any certificate of the BMC", type: "check" },
  { path: "spec.bmc.caBundle", label: "Or trust this CA", type: "long", hint: "Certificates in PEM." },
];

/** @type {Fields} */
const portFields = [
  { path: "mac", label: "MAC", required: true }, { path: "name", label: "Name" }, { path: "switch", label: "Switch" },
  { path: "switchPort", label: "Switch port" }, { path: "bond", label: "Port group" }, { path: "provisioning", label: "Boots over it", type: "check" },
];

/** @type {Fields} */
const placeFields = [{
  path: "spec.ports", label: "Ports", type: "rows", row: { noun: "port", blank: {}, fields: () => portFields },
  hint: "Without any, Redfish tells the ports and LLDP their cables. IPMI needs the one that the host boots from.",
}];

/** The name that `metalbus host import` gives a BMC's Secret. @param {string} host */
const secretOf = (host) => `bmc-${host}`;

/** @type {Action} */
export const enrol = {
  label: "Enrol", title: "Enrol a host", risky: true,
  plan() {
    const draft = { metadata: { name: "" }, spec: { bmc: {} }, login: {} };
    return {
      draft,
      fields: () => [
        nameField(), { path: "spec.hostType", label: "Host type", required: true, hint: "What tenants ask for." },
        {
          path: "spec.enrol", label: "Its disks", required: true,
          options: [["erase", "Erase every disk, and offer the host"], ["adopt", "Leave it running, for a tenant to adopt"]],
        },
        ...bmcFields(true), ...placeFields,
      ],
      // The host comes first: if its name is taken, the other host's login must stay as it is.
      changes() {
        const { metadata: { name }, spec, login } = draft;
        return [create("Host", "fleet", name, { ...spec, bmc: { ...spec.bmc, credentialsSecret: secretOf(name) } }), put("Secret", "fleet", secretOf(name), { data: login })];
      },
      next: () => address(`hosts/${draft.metadata.name}`),
    };
  },
};

/** A new login gets the host's own Secret, since the one that it has may be shared. @param {Host} host @returns {Plan} */
function edit(host) {
  /** @type {{spec: {bmc: BMC, ports?: object[]}, login: {username?: string, password?: string}}} */
  const draft = { spec: structuredClone({ bmc: host.spec.bmc ?? {}, ports: host.spec.ports }), login: {} };
  const [{ spec, login }, secret] = [draft, secretOf(host.metadata.name)];
  const newLogin = () => Boolean(login.username ?? login.password) || !host.spec.bmc;
  return {
    draft,
    fields: () => [...bmcFields(newLogin()), ...placeFields],
    changes: () => (newLogin() ? [update(host, { ...spec, bmc: { ...spec.bmc, credentialsSecret: secret } }), put("Secret", "fleet", secret, { data: login })] : [update(host, spec)]),
  };
}

/** @param {Host} host @returns {Plan} */
function maintain(host) {
  /** @type {Maintenance} */
  const maintenance = {};
  return {
    draft: { spec: { maintenance } },
    fields: () => [
      { path: "spec.maintenance.reason", label: "Reason", required: true, hint: "The host's tenant reads this." },
      { path: "spec.maintenance.startsAt", label: "Starts at", type: "time", hint: "Without a time, it starts at once." },
    ],
    changes: () => [update(host, { maintenance })],
  };
}

/** The actions that make sense for the host now. @param {Host} host @returns {Action[]} */
export function hostActions(host) {
  const { metadata: { name, deletion }, spec, status: { phase, stage, owner, quarantine, unavailable, hardware, externalID } } = host;
  /** @type {(verb: string, label: string, text: string, more?: Partial<Action>) => Action} */
  const verb = (verb, label, text, more) => ({ label, title: `${label} ${name}?`, text, command: `metalbus host ${verb} ${name}`, plan: just(() => act(host, verb)), ...more });
  /** @type {Action} */
  const drop = {
    label: "Delete", title: `Delete the record of ${name}?`, risky: true, text: "Nothing is done to the server.", plan: just(() => remove(host)),
  };
  if (deletion) return [];
  if (phase === "Retired") return [drop];
  const [joining, disputed] = [!externalID || stage === "Registering" || stage === "Verifying", unavailable?.reason === "Disputed"];
  const user = instanceOn(host);
  return [
    spec.cordoned
      ? verb("uncordon", "Uncordon", "New instances may be given this host again.", { key: "cordon" })
      : verb("cordon", "Cordon", "New instances are kept off this host. One that runs here stays.", { key: "cordon" }),
    spec.maintenance
      ? { key: "maintain", label: "End maintenance", title: `End the maintenance of ${name}?`, text: "Its instance starts again, unless it is stopped.", plan: just(() => update(host, { maintenance: undefined })) }
      : {
        key: "maintain", label: "Maintain", title: `Take ${name} out for repair?`, plan: () => maintain(host),
        text: `${user ? `Instance ${user.tenant}/${user.name} is shut down, and keeps its disks.` : "It gets no instance."} Nothing starts or erases the host until you end the maintenance.`,
      },
    !joining && verb("inspect", "Inspect", "The back end looks at the hardware, as soon as the host is free."),
    Boolean(hardware?.changes ?? hardware?.miscabled) && verb("accept", "Accept", "Its hardware and its cables are taken as they are now, and the host is offered again."),
    disputed && verb("resume", "Resume", "Metalbus acts on its record again, which can reinstall or wipe the host.", { risky: true }),
    !owner && !disputed && Boolean(quarantine || stage === "ToAdopt" || unavailable?.reason === "Missing") &&
      verb("recover", "Recover", unavailable?.reason === "Missing"
        ? "The back end no longer has this host, so its record is dropped."
        : "Its disks are wiped, with whatever is on them. Then it is given to new instances.", { risky: true }),
    { label: "Edit", submit: "Save", title: `Edit the BMC and the ports of ${name}`, plan: () => edit(host) },
    joining ? drop : !spec.retired && verb("retire", "Retire", "Once it has no instance, its disks are erased and it is removed from the back end.", { risky: true }),
  ].filter((action) => action !== false);
}
