// Says in a word how a resource is doing, and what is wrong with it.

/** @import { Host, Resource } from "./types.js" */

/**
 * A tone has a shape as well as a colour.
 * @typedef {"good" | "free" | "used" | "busy" | "waiting" | "off" | "kept" | "warning" | "critical" | "bad"} Tone
 * @typedef {{tone: Tone, word: string}} Status
 * @typedef {Status & {type: string, reason: string, message: string, since: string, blocks?: boolean}} Trouble Its type is its condition's.
 */

/** @type {Record<string, Tone>} */
export const hostPhases = {
  Available: "free", Claimed: "used", Enrolling: "busy", Inspecting: "busy", Wiping: "busy", Recovering: "busy", Quarantined: "bad",
  Maintenance: "waiting", Unavailable: "off", Retiring: "busy", Retired: "off", Deleting: "busy",
};

/** @type {Record<string, Tone>} */
const phases = {
  ...hostPhases,
  Pending: "waiting", Provisioning: "busy", Ready: "good", Starting: "busy", Stopping: "busy", Stopped: "off", Rescue: "used", Failed: "bad", Deleted: "off",
};

/** @param {Resource} resource @returns {Status} */
export const phaseOf = ({ status: { phase = "Pending" } }) => ({ word: phase, tone: phases[phase] ?? "waiting" });

/** @param {Resource} resource @param {string} type */
export const conditionOf = (resource, type) => resource.status.conditions?.find((condition) => condition.type === type);

/** @param {Resource} resource @returns {Status | undefined} */
export function healthOf(resource) {
  const healthy = conditionOf(resource, "Healthy");
  if (!healthy) return undefined;
  if (healthy.status === "True") return { tone: "good", word: "Healthy" };
  if (healthy.status !== "False") return { tone: "waiting", word: "Health unknown" };
  return healthy.reason === "Warning" ? { tone: "warning", word: "Warning" } : { tone: "critical", word: "Critical" };
}

/** The operator's own label wins over the one that was discovered. @param {Host} host */
export const rackOf = ({ metadata: { labels } }) => labels?.rack ?? labels?.["metalbus.io/rack"] ?? "";

/** A host that holds itself, as in a recovery, has no instance. @param {Host} host */
export const instanceOn = ({ status: { owner } }) => owner?.tenant === "fleet" ? undefined : owner;

/** @param {Host} host */
const bmcLost = ({ status }) => status.unavailable?.reason === "BMCUnreachable";

/**
 * What a host's phase does not say, worst first. The grid, its legend, its filter and the counts of capacity all use these.
 * Health is the last that was reported, so a fault stays marked while the BMC is silent.
 * @type {(Status & {on: (host: Host) => unknown})[]}
 */
export const marks = [
  { tone: "critical", word: "Critical", on: ({ status }) => status.health === "Critical" },
  { tone: "bad", word: "BMC lost", on: bmcLost },
  { tone: "bad", word: "Unmanageable", on: (host) => instanceOn(host) && host.status.unavailable && !bmcLost(host) && !host.spec.maintenance },
  { tone: "bad", word: "Power fails", on: ({ status }) => status.owner && status.lastError?.reason === "PowerFailed" },
  { tone: "bad", word: "Ports fail", on: (host) => conditionOf(host, "Wired")?.status === "False" },
  { tone: "warning", word: "Warning", on: ({ status }) => status.health === "Warning" },
  { tone: "kept", word: "Cordoned", on: ({ spec }) => spec.cordoned },
  { tone: "kept", word: "Maintenance due", on: ({ spec, status }) => spec.maintenance && status.phase !== "Maintenance" },
  { tone: "kept", word: "Reserved", on: ({ status }) => status.reservation },
];

/** Each drawing of the fleet asks for every host's, and a host that changes is a new object. @type {WeakMap<Host, Status[]>} */
const knownMarks = new WeakMap();

/** @param {Host} host */
export function marksOf(host) {
  let found = knownMarks.get(host);
  if (!found) knownMarks.set(host, (found = host.status.phase === "Retired" ? [] : marks.filter(({ on }) => on(host))));
  return found;
}

/** Why the host is not free for any tenant, or "" if it is. @param {Host} host */
export const obstacleOf = (host) => (host.status.phase === "Available" ? marksOf(host)[0]?.word ?? "" : phaseOf(host).word);

const unwiped = /^(WipeFailed|HostLeft)$/;

/** Whether an instance is gone, and its data is not. @param {Resource} instance */
export const leftUnerased = (instance) => instance.status.phase === "Deleted" && unwiped.test(conditionOf(instance, "Provisioned")?.reason ?? "");

/**
 * The conditions that are shown as notices. One that blocks keeps the resource from its goal until somebody acts.
 * @type {(Status & {type: string, status?: string, reason?: RegExp, blocks?: boolean})[]}
 */
const troubling = [
  { type: "Failed", status: "True", tone: "bad", word: "Failed", blocks: true },
  { type: "Healthy", reason: /^Critical/, tone: "critical", word: "Critical" },
  { type: "Healthy", reason: /^Warning/, tone: "warning", word: "Warning" },
  { type: "Provisioned", reason: unwiped, tone: "bad", word: "Disks not erased" },
  { type: "HostAssigned", reason: /^NoHostAvailable$/, tone: "warning", word: "No host", blocks: true },
  { type: "ExternalAddressReady", reason: /^(QuotaExceeded|RequestRejected|NoPool|PoolFull)$/, tone: "warning", word: "No external address", blocks: true },
  { type: "ExternallyReachable", tone: "warning", word: "No port is open" },
  { type: "Wired", tone: "bad", word: "Ports fail" },
  { type: "Maintenance", tone: "warning", word: "Maintenance due" },
  { type: "Maintenance", status: "True", tone: "warning", word: "Maintenance" },
  { type: "HostManageable", tone: "warning", word: "Host unmanageable" },
  { type: "AttachmentsChanged", tone: "warning", word: "Network not changed" },
  { type: "Reinstalled", reason: /(Failed|Error|Missing|Invalid|Protected)$/, tone: "warning", word: "Not reinstalled" },
  { type: "Replaced", tone: "warning", word: "Not replaced" },
  { type: "SpareReserved", tone: "warning", word: "No spare host" },
  { type: "Rescued", tone: "warning", word: "Not rescued" },
  { type: "OwnedResourcesDeleted", tone: "warning", word: "Held up", blocks: true },
  { type: "Ready", reason: /(Failed|Error|Missing|Invalid|NotFound|NotAllowed|Full|Spent|Refused|Stopped|Short|InUse|^No[A-Z]\w+)$/, tone: "warning", word: "Held up", blocks: true },
  { type: "Expiring", status: "True", tone: "warning", word: "Expires soon" },
  { type: "Overdue", status: "True", tone: "warning", word: "Overdue" },
];

/** What somebody should look at, worst first. @param {Resource} resource */
export function troublesOf(resource) {
  /** @type {Trouble[]} */
  const troubles = [];
  for (const { status = "False", reason, ...trouble } of troubling) {
    const found = conditionOf(resource, trouble.type);
    if (found?.status !== status || reason?.test(found.reason) === false) continue;
    if (resource.metadata.deletion && ["HostAssigned", "ExternalAddressReady"].includes(trouble.type)) continue;
    if (resource.status.phase === "Deleted" && trouble.type !== "Provisioned") continue;
    // Several conditions may tell of one cause.
    if (troubles.some((told) => found.message.includes(told.message))) continue;
    troubles.push({ ...trouble, reason: found.reason, message: found.message, since: found.lastUpdateTime ?? found.lastTransitionTime });
  }
  return troubles;
}

/** @param {Resource} resource */
export const isStuck = (resource) => troublesOf(resource).some(({ blocks }) => blocks);
