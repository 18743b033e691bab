// The parts of the API's resources that the console reads. Only the type checker loads this file.

/**
 * @typedef {{tenant: string, operator: boolean, readOnly: boolean}} Who
 * @typedef {{field: string, code: string, message: string}} FieldError
 * @typedef {{type: string, status: string, reason: string, message: string, lastTransitionTime: string}} Condition
 * @typedef {{reason: string, message?: string, since: string}} Notice
 * @typedef {{tenant: string, name: string, uid: string}} Owner
 */

/**
 * @typedef {object} Metadata
 * @property {string} name
 * @property {string} tenant
 * @property {string} uid
 * @property {number} generation
 * @property {number} revision
 * @property {string} createdAt
 * @property {Record<string, string>} [labels]
 * @property {Record<string, string>} [annotations]
 * @property {{kind: string, name: string}} [owner]
 * @property {{requestedAt: string, finishedAt?: string}} [deletion]
 */

/**
 * @template [Spec={}]
 * @template [Status={}]
 * @typedef {{kind: string, metadata: Metadata, spec: Spec, status: {phase?: string, conditions?: Condition[]} & Status}} Resource
 */

/**
 * @typedef {Resource<{
 *   hostType: string, image?: {url: string}, template?: string, runStrategy?: string, restartTrigger?: number,
 *   reinstallTrigger?: number, expiresAt?: string, deletionProtection?: boolean, networkAttachments?: {subnet: string}[],
 * }, {
 *   host?: {name: string}, power?: string, primaryAddress?: string, externalAddress?: string,
 *   networkAttachments?: {subnet: string, primary: boolean, address?: string}[],
 * }>} Instance
 *
 * @typedef {Resource<{cordoned?: boolean, maintenance?: {reason: string}, recoverTrigger?: number}, {
 *   backend?: string, externalID?: string, hostType?: string, health?: string, owner?: Owner, recoverTrigger?: number,
 *   quarantine?: Notice, unavailable?: Notice, lastError?: Notice, lastWipe?: {owner: Owner, finishedAt: string},
 *   interfaces?: {name: string, mac: string, provisioning?: boolean, switchName?: string, switchPort?: string}[],
 * }>} Host
 *
 * @typedef {Resource<{ipv4CIDR: string}>} VirtualNetwork
 * @typedef {Resource<{virtualNetwork: string, ipv4CIDR: string}>} Subnet
 * @typedef {Resource<{}, {address?: string}>} ExternalIP
 * @typedef {Resource<{externalIP: string, instance?: string, endpoint?: {subnet: string, address: string}}>} ExternalIPAttachment
 * @typedef {Resource<{virtualNetwork: string, externalIP: string}>} NATGateway
 *
 * @typedef {{
 *   Instance: Instance, VirtualNetwork: VirtualNetwork, Subnet: Subnet, ExternalIP: ExternalIP,
 *   ExternalIPAttachment: ExternalIPAttachment, NATGateway: NATGateway, Host: Host, Tenant: Resource,
 * }} Kinds
 */

/**
 * @template [Data=Resource]
 * @typedef {{id: string, type: string, time: string, data: Data}} CloudEvent
 */

export {};
