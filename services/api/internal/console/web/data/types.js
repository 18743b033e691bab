// The parts of the API's resources and answers that the console reads. Only the type checker loads this file.

/**
 * @typedef {{tenant: string, operator: boolean, readOnly: boolean, member: string, role: string}} Who
 * @typedef {{field: string, code: string, message: string}} FieldError
 * @typedef {{type: string, status: string, reason: string, message: string, lastTransitionTime: string, lastUpdateTime?: string}} Condition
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
 * @property {{kind: string, name: string, uid: string}} [owner]
 * @property {{requestedAt: string, forcedAt?: string}} [deletion]
 */

/**
 * @template [Spec={}]
 * @template [Status={}]
 * @typedef {{kind: string, metadata: Metadata, spec: Spec, status: {phase?: string, conditions?: Condition[]} & Status}} Resource
 */

/**
 * @typedef {{name?: string, url?: string, checksum?: string, format?: string, architecture?: string, user?: string}} ImageChoice
 * @typedef {{interfaces?: string[], mode?: string}} Bond
 * @typedef {{subnet: string, interface?: string, bond?: Bond, tagged?: boolean, primary?: boolean, securityGroups?: string[], address?: string}} Attachment
 *
 * @typedef {{
 *   hostType?: string, image?: ImageChoice, template?: string, sshKeys?: string[], userData?: string, userDataDigest?: string,
 *   userDataSecret?: object, networkAttachments?: Attachment[], autoExternalIP?: boolean, runStrategy?: string,
 *   restartTrigger?: number, reinstallTrigger?: number, replaceTrigger?: number, forceOffTrigger?: number, rescue?: boolean,
 *   rescueKeys?: string[], expiresAt?: string, deletionProtection?: boolean, allowReplace?: boolean,
 * }} InstanceSpec
 *
 * @typedef {{
 *   subnet: string, primary: boolean, interface?: string, mac?: string, bond?: Bond, vlan?: number, address?: string,
 *   reservedAddress?: string, ipv6Address?: string, dnsName?: string, addedToInstall?: number, securityGroups?: string[], enforcement?: string,
 * }} AttachmentStatus
 *
 * @typedef {Resource<InstanceSpec, {
 *   host?: {name: string}, power?: string, shutdownSince?: string, primaryAddress?: string, externalAddress?: string, install?: {serial: number},
 *   attempts?: {failures?: object[]}, networkAttachments?: AttachmentStatus[],
 * }>} Instance
 *
 * @typedef {{
 *   hostSets: {hostType?: string, replicas?: number}[], instance: InstanceSpec, allOrNone?: boolean,
 *   placement?: {together?: string, spread?: string}, rollout?: {trigger?: number, maxUnavailable?: number | string},
 * }} PoolSpec
 * @typedef {Resource<PoolSpec, {wanted?: number, ready?: number, outdated?: number, unhealthy?: number, rollout?: {state: string, message?: string}}>} InstancePool
 */

/**
 * @typedef {{address?: string, credentialsSecret?: string, caBundle?: string, insecure?: boolean}} BMC
 * @typedef {{reason?: string, startsAt?: string}} Maintenance
 *
 * @typedef {Resource<{
 *   bmc?: BMC, hostType?: string, ports?: object[], cordoned?: boolean, retired?: boolean, maintenance?: Maintenance,
 * }, {
 *   backend?: string, externalID?: string, stage?: string, hostType?: string, health?: string, owner?: Owner, reservation?: Owner,
 *   hardware?: {changes?: string[], miscabled?: string[]},
 *   quarantine?: Notice, unavailable?: Notice, lastError?: Notice, lastWipe?: {finishedAt: string, steps?: string[], unproven?: boolean},
 *   interfaces?: {name: string, mac: string, provisioning?: boolean, bond?: string, switchName?: string, switchPort?: string}[],
 * }>} Host
 *
 * @typedef {Resource<{}, {
 *   system?: {vendor?: string, model?: string, serial?: string}, cpus?: {model?: string, architecture?: string, count?: number},
 *   memory?: {sizeMiB?: number}, disks?: {name?: string, model?: string, serial?: string, sizeBytes?: number, rotational?: boolean}[],
 *   accelerators?: {vendor?: string, model?: string, pciID?: string}[], firmware?: {vendor?: string, version?: string}, inspectedAt?: string,
 * }>} Hardware
 *
 * @typedef {Resource<{
 *   tenant?: string, hostType?: string, count?: number, hostSelector?: Record<string, string>, startsAt?: string, expiresAt?: string,
 * }, {wanted?: number, held?: number, inUse?: number}>} Reservation
 */

/**
 * @typedef {Resource<{ipv4CIDR: string, ipv6CIDR?: string}, {ipv6CIDR?: string}>} VirtualNetwork
 * @typedef {Resource<{virtualNetwork: string, ipv4CIDR: string, ipv6CIDR?: string, dnsServers?: string[]}, {ipv6CIDR?: string}>} Subnet
 * @typedef {{protocol: string, portFrom?: number, portTo?: number, cidr?: string, fromGroup?: string, description?: string}} Rule
 * @typedef {Resource<{virtualNetwork: string, ingress?: Rule[], egress?: Rule[]}>} SecurityGroup
 * @typedef {Resource<{}, {address?: string}>} ExternalIP
 * @typedef {Resource<{externalIP: string, instance?: string, endpoint?: {subnet: string, address: string}}>} ExternalIPAttachment
 * @typedef {Resource<{virtualNetwork: string, externalIP: string}>} NATGateway
 * @typedef {Resource<{role: string, email?: string, group?: string, revokeTrigger?: number}>} Member
 * @typedef {Resource<{description?: string, deprecated?: boolean}>} Image
 * @typedef {Resource<{description?: string, cpus?: number, memory?: string, disks?: string[], accelerators?: string[]}>} HostType
 *
 * @typedef {{
 *   Instance: Instance, InstancePool: InstancePool, VirtualNetwork: VirtualNetwork, Subnet: Subnet, SecurityGroup: SecurityGroup,
 *   ExternalIP: ExternalIP, ExternalIPAttachment: ExternalIPAttachment, NATGateway: NATGateway, Member: Member, Image: Image,
 *   Host: Host, Hardware: Hardware, HostType: HostType, Reservation: Reservation, Tenant: Resource, Secret: Resource,
 * }} Kinds
 */

/**
 * @template [Data=Resource]
 * @typedef {{id: string, type: string, time: string, cursor: string, summary?: string, data: Data}} CloudEvent
 */

/**
 * @typedef {{subject: string, reason: string, severity: string, since?: string, problem: string, advice: string, action?: string}} Finding
 * @typedef {{hostType: string, free: number, limitedBy?: string}} Capacity
 * @typedef {{name?: string, limit?: number, used: number}} Allowance
 * @typedef {{kinds: Allowance[], hosts: Allowance[], storage: Allowance, audit?: Allowance}} Quota
 * @typedef {{id: string, type: string, member: string, note?: string, createdAt: string, expires?: string, lastUsed?: string}} Login
 * @typedef {{tenant: string, tenantUID: string, kind: string, hostType?: string, hours: number}} UsageTotal
 * @typedef {{
 *   completeFrom?: string, damaged?: boolean, totals: UsageTotal[] | null,
 *   lines: (UsageTotal & {name: string, uid: string, host?: string, address?: string, from: string, to: string})[] | null,
 * }} Usage
 * @typedef {{
 *   number: number, time: string, type: string, tenant: string, kind?: string, name?: string, host?: string, authid?: string,
 *   service?: string, cause?: string, message?: string, count?: number, changes?: {field: string, from?: string, to?: string}[],
 * }} AuditEntry
 */

export {};
