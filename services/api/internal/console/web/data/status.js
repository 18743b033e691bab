// Says in a word how a resource is doing, and what is wrong with it.

/** @import { Host, Resource } from "./types.js" */

/**
 * A tone has a shape as well as a colour.
 * @typedef {"good" | "free" | "used" | "busy" | "waiting" | "off" | "warning" | "critical" | "bad"} Tone
 * @typedef {{tone: Tone, word: string}} Status
 * @typedef {Status & {reason: string, message: string, since: string}} Trouble
 */

/** @type {Record<string, Tone>} */
const phaseTones = {
  Pending: "waiting", Provisioning: "busy", Ready: "good", Stopped: "off", Failed: "bad", Deleting: "busy", Deleted: "off",
  Starting: "busy", Stopping: "busy", Rescue: "waiting",
  Available: "free", Claimed: "used", Wiping: "busy", Recovering: "busy", Maintenance: "off", Quarantined: "bad", Unavailable: "off",
  Enrolling: "busy", Inspecting: "busy", Retiring: "busy", Retired: "off",
};

/** @param {string} word @returns {Status} */
export const phaseNamed = (word) => ({ word, tone: phaseTones[word] ?? "waiting" });

/** @param {Resource} resource */
export const phaseOf = (resource) => phaseNamed(resource.status.phase ?? "Pending");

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

/** Why no new instance is given the host, or "" if it is free. @param {Host} host @returns {string} */
export function obstacleOf(host) {
  const { owner, quarantine, unavailable } = host.status;
  if (owner) return instanceOn(host) ? "In use" : host.status.phase ?? "Unavailable";
  if (host.spec.maintenance) return "In maintenance";
  if (quarantine) return "Quarantined";
  if (unavailable) return unavailable.reason === "Unusable" ? `Hosts ${unavailable.message}` : "Unavailable";
  if (host.spec.cordoned) return "Cordoned";
  if (conditionOf(host, "Healthy")?.status === "False") return "Unhealthy";
  return conditionOf(host, "Wired")?.status === "False" ? "Ports cannot be set" : "";
}

/** @type {{type: string, status: string, reason?: RegExp, as: Status}[]} */
const troubling = [
  { type: "Failed", status: "True", as: { tone: "bad", word: "Failed" } },
  { type: "Healthy", status: "False", reason: /^Critical/, as: { tone: "critical", word: "Critical" } },
  { type: "Healthy", status: "False", reason: /^Warning/, as: { tone: "warning", word: "Warning" } },
  { type: "Wired", status: "False", as: { tone: "warning", word: "Stuck" } },
  { type: "HostManageable", status: "False", as: { tone: "warning", word: "Stuck" } },
  { type: "Reinstalled", status: "False", reason: /(Failed|Error|Missing|Invalid|Protected)$/, as: { tone: "warning", word: "Not reinstalled" } },
  { type: "OwnedResourcesDeleted", status: "False", as: { tone: "warning", word: "Stuck" } },
  { type: "Ready", status: "False", reason: /(Failed|Error|Missing|Invalid|NotFound|NotAllowed|Full|^No[A-Z]\w+)$/, as: { tone: "warning", word: "Stuck" } },
  { type: "Overdue", status: "True", as: { tone: "warning", word: "Overdue" } },
];

/** What somebody should look at, worst first. @param {Resource<{}, Partial<Host["status"]>>} resource */
export function troublesOf(resource) {
  const { quarantine, unavailable } = resource.status;
  /** @type {Trouble[]} */
  const troubles = [];
  if (quarantine) troubles.push({ ...phaseNamed("Quarantined"), message: "", ...quarantine });
  if (unavailable) troubles.push({ ...phaseNamed("Unavailable"), message: "", ...unavailable });
  for (const { type, status, reason, as } of troubling) {
    const found = conditionOf(resource, type);
    if (found?.status !== status || reason?.test(found.reason) === false) continue;
    // Several conditions may tell of one cause.
    if (troubles.some((told) => told.message === found.message)) continue;
    troubles.push({ ...as, reason: found.reason, message: found.message, since: found.lastTransitionTime });
  }
  return troubles;
}
