// The fields of an instance's spec, which the forms for instances and for pools share.

import { pathOf } from "../data/api.js";
import { ask } from "../data/ask.js";
import { create } from "../data/changes.js";
import { namesOf, optionsOf } from "../ui/form.js";
import { joined } from "../ui/format.js";
import { code } from "../ui/parts.js";

/** @import { Context } from "../shell.js" */
/** @import { Store } from "../data/store.js" */
/** @import { Attachment, Capacity, ImageChoice, InstanceSpec, Quota } from "../data/types.js" */
/** @import { Field, Fields } from "../ui/form.js" */

/** Gives a function that draws the choice of a host type, once the types on offer are known. @param {Context} context @param {string} tenant */
export function typeChoice(context, tenant) {
  const answer = ask(context, () => Promise.all([
    /** @type {Promise<{capacity: Capacity[]}>} */ (context.api.get(pathOf(tenant, "capacity"))), context.api.list("HostType", tenant),
  ]));
  /** @type {(path: string, chosen?: string) => Field} */
  return (path, chosen = "") => {
    const offered = answer.value?.[0].capacity.filter(({ hostType }) => hostType) ?? [];
    // A HostType is named after its type, as nearly as a name can be.
    const about = answer.value?.[1].items.find(({ metadata }) => metadata.name === chosen.toLowerCase().replace(/[^a-z0-9]/g, "-"))?.spec;
    const { free, limitedBy } = offered.find(({ hostType }) => hostType === chosen) ?? {};
    const parts = about && joined([about.description, about.cpus && `${about.cpus} CPUs`, about.memory, ...(about.disks ?? []), ...(about.accelerators ?? [])]);
    const lack = free === 0 && (limitedBy ? "Your quota allows no more of these" : "None is free now, so it will wait for one");
    return {
      path, label: "Host type", required: true, options: offered.map((type) => [type.hostType, `${type.hostType} (${type.free} free)`]),
      hint: answer.fault ?? (answer.value && offered.length === 0 ? "The operator has no hosts yet." : joined([parts, lack], ". ")),
    };
  };
}

/** The API needs a checksum for an http image. Many publishers keep this file beside theirs. @param {string} [url] */
const checksumBeside = (url = "") => (/^https?:/.test(url) && URL.canParse(url) ? new URL("SHA256SUMS", url).href : undefined);

/** Gives a function that draws the fields for what is installed. @param {Context} context @param {string} tenant @param {string} path The spec's. */
export function systemFields(context, tenant, path) {
  const images = ask(context, () => context.api.list("Image", tenant));
  /** @type {(spec: InstanceSpec) => Fields} */
  return (spec) => {
    const [offered, loading] = [images.value?.items ?? [], !images.value && !images.fault];
    // A new form starts at the catalogue's first image.
    if (!loading && !spec.image && !spec.template) spec.image = { name: offered.find((image) => !image.spec.deprecated)?.metadata.name };
    const { name, url } = spec.image ?? {};
    const [beside, byURL] = [checksumBeside(url), Boolean(spec.image ?? spec.template) && !name];
    return [
      {
        path: `${path}.image.name`, label: "Image", required: !name && !byURL,
        options: loading && !byURL ? [] : [
          ...offered.map(({ metadata, spec: { description, deprecated } }) =>
            /** @type {[string, string]} */ ([metadata.name, joined([metadata.name, description, deprecated && "deprecated"], " · ")])),
          ["", "Another, by its URL"],
        ],
        hint: images.fault,
      },
      byURL && { path: `${path}.image.url`, label: "Image URL", required: !spec.template, hint: "A disk image, at an http, https or oci address." },
      byURL && !url?.startsWith("oci:") && {
        path: `${path}.image.checksum`, label: "Checksum",
        hint: ["A digest in hex, or the URL of a checksum file. Without it the image is checked against ", beside ? code(beside) : "the file SHA256SUMS beside it", "."],
      },
      byURL && { path: `${path}.image.format`, label: "Format", options: [["", "Not stated"], ...optionsOf(["qcow2", "raw"])] },
      { path: `${path}.sshKeys`, label: "SSH keys", type: "lines", hint: "Public keys, one on each line." },
      {
        path: `${path}.userData`, label: "User data", type: "long",
        hint: spec.userDataDigest || spec.userDataSecret ? "It has some, which cannot be read back. Leave this empty to keep that." : "For cloud-init. It cannot be read back.",
      },
    ];
  };
}

/** @param {ImageChoice} [image] @returns {ImageChoice | undefined} */
function imageOf(image = {}) {
  const { name, url, checksum, format, architecture, user } = image;
  if (name) return { name };
  return url ? { url, checksum: url.startsWith("oci:") ? undefined : checksum ?? checksumBeside(url), format, architecture, user } : undefined;
}

/** What systemFields have made of a spec. @param {InstanceSpec} spec @returns {InstanceSpec} */
export function systemOf({ image: chosen, template, sshKeys, userData }) {
  const image = imageOf(chosen);
  // The template noop would leave the image unwritten.
  return { image, template: image && template === "noop" ? undefined : template, sshKeys, ...(userData && { userData, userDataDigest: undefined, userDataSecret: undefined }) };
}

/** The groups that an attachment can have, and any that it names although they are gone. @param {Store} store @param {string} tenant @param {Attachment} attachment */
function groupsFor(store, tenant, { subnet, securityGroups = [] }) {
  const network = store.get("Subnet", tenant, subnet)?.spec.virtualNetwork;
  const fitting = store.all("SecurityGroup", tenant).filter(({ spec }) => network === undefined || spec.virtualNetwork === network);
  return [...namesOf(fitting), ...securityGroups.filter((name) => !store.get("SecurityGroup", tenant, name))];
}

/**
 * @param {Store} store @param {string} tenant @param {string} path The spec's.
 * @param {{wiring?: boolean, several: boolean}} show With wiring or several attachments, ports can be chosen.
 * @returns {Field}
 */
export function attachmentsField(store, tenant, path, { wiring, several }) {
  const detailed = wiring || several;
  /** @type {(attachment: Attachment) => Fields} */
  const fields = (attachment) => [
    { path: "subnet", label: "Subnet", required: true, options: store.all("Subnet", tenant).map(({ metadata, spec }) => [metadata.name, `${metadata.name} (${spec.ipv4CIDR})`]) },
    detailed && { path: "address", label: "Address", placeholder: "any" },
    detailed && { path: "interface", label: "Port", placeholder: "such as eth1" },
    detailed && { path: "bond.interfaces", label: "Or a bond of", type: "words", placeholder: "eth1, eth2" },
    detailed && (attachment.bond?.interfaces || attachment.bond?.mode ? { path: "bond.mode", label: "Bond mode", options: [["", "Default"], ...optionsOf(["lacp", "active-backup"])] } : false),
    detailed && { path: "tagged", label: "With a VLAN tag", type: "check" },
    several && { path: "primary", label: "Has the default route", type: "check" },
    {
      path: "securityGroups", label: "Security groups", type: "checks", options: optionsOf(groupsFor(store, tenant, attachment)),
      hint: !attachment.securityGroups?.length && (attachment.subnet === "default" ? "With none, it gets the group default." : "With none, nothing may come in."),
    },
  ];
  return { path: `${path}.networkAttachments`, label: "Network", type: "rows", required: true, row: { noun: "subnet", blank: {}, fields } };
}

/** What attachmentsField has made of a spec. @param {Store} store @param {string} tenant @param {InstanceSpec} spec @param {InstanceSpec} [was] */
export function attachmentsOf(store, tenant, { networkAttachments = [] }, was) {
  return networkAttachments.map((attachment) => {
    const [{ bond, securityGroups }, offered] = [attachment, groupsFor(store, tenant, attachment)];
    // A bond with no fields is one of the host's port groups, unless the user has emptied it.
    const wasBare = was?.networkAttachments?.some((old) => old.subnet === attachment.subnet && JSON.stringify(old.bond) === "{}");
    const emptied = !bond?.interfaces && !bond?.mode && !wasBare;
    return { ...attachment, bond: emptied ? undefined : bond, securityGroups: securityGroups?.filter((name) => offered.includes(name)) };
  });
}

/** @typedef {{wiring?: boolean, openSSH?: boolean}} Choices What a form for new instances asks beside the spec. */

/** @param {Store} store @param {string} tenant @returns {InstanceSpec} */
export function newSpec(store, tenant) {
  const subnet = store.get("Subnet", tenant, "default") ?? store.all("Subnet", tenant)[0];
  const securityGroups = subnet?.metadata.name === "default" ? ["default"] : [];
  return { networkAttachments: [{ subnet: subnet?.metadata.name, primary: true, securityGroups }] };
}

/** Gives a function that draws the network of new instances. @param {Context} context @param {string} tenant @param {string} path The spec's. */
export function networkFields(context, tenant, path) {
  const quota = ask(context, () => /** @type {Promise<Quota>} */ (context.api.get(pathOf(tenant, "quota"))));
  /** @type {(spec: InstanceSpec, choices: Choices) => Fields} */
  return (spec, { wiring }) => {
    const { used = 0, limit = Infinity } = quota.value?.kinds.find(({ name }) => name === "ExternalIP") ?? {};
    const several = (spec.networkAttachments?.length ?? 0) > 1;
    return [
      attachmentsField(context.store, tenant, path, { wiring, several }),
      !several && { path: "wiring", label: "Choose the port, a bond, a VLAN tag or the address", type: "check" },
      {
        path: `${path}.autoExternalIP`, label: "Give it an external address", type: "check",
        hint: used >= limit && `Your quota of external addresses (${limit}) is used up, so it will wait until you release one or the operator raises the quota.`,
      },
      spec.autoExternalIP === true && { path: "openSSH", label: "Let SSH in from anywhere", type: "check", hint: "It gets its network's group public-ssh, which opens TCP port 22 to every IPv4 address unless you have edited it." },
    ];
  };
}

/**
 * Gives the spec that a form for new instances has made, and the change that must come before it, if any.
 * Its group for SSH is the one that `metalbus create instance --public` uses.
 * @param {Store} store @param {string} tenant @param {InstanceSpec} draft @param {Choices} choices
 */
export function specOf(store, tenant, draft, { openSSH, wiring }) {
  const all = attachmentsOf(store, tenant, draft);
  // What was typed and then hidden again is not sent.
  const shown = wiring || all.length > 1 ? all : all.map(({ subnet, securityGroups }) => ({ subnet, securityGroups, primary: true }));
  const spec = { ...draft, ...systemOf(draft), networkAttachments: shown };
  const primary = spec.networkAttachments.find((attachment) => attachment.primary) ?? spec.networkAttachments[0];
  const virtualNetwork = primary && store.get("Subnet", tenant, primary.subnet)?.spec.virtualNetwork;
  if (!openSSH || !spec.autoExternalIP || !virtualNetwork) return { spec, before: [] };
  const name = virtualNetwork === "default" ? "public-ssh" : `public-ssh-${virtualNetwork.slice(0, 52)}`.replace(/-+$/, "");
  primary.securityGroups = [...new Set([...(primary.securityGroups ?? []), name])];
  const group = { virtualNetwork, ingress: [{ protocol: "tcp", portFrom: 22, portTo: 22 }] };
  return { spec, before: store.get("SecurityGroup", tenant, name) ? [] : [create("SecurityGroup", tenant, name, group)] };
}
