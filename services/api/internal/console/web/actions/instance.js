// What can be done to an instance.

import { act, create, raised, remove, update } from "../data/changes.js";
import { just } from "../ui/actions.js";
import { address } from "../ui/address.js";
import { nameField, namesOf } from "../ui/form.js";
import { instancePath, nameOf } from "../ui/parts.js";
import { draftOf, rulesField, rulesOf } from "./group.js";
import { attachmentsField, attachmentsOf, networkFields, newSpec, specOf, systemFields, systemOf, typeChoice } from "./spec.js";

/** @import { Context } from "../shell.js" */
/** @import { Instance, InstanceSpec } from "../data/types.js" */
/** @import { Action, Plan } from "../ui/actions.js" */
/** @import { Field } from "../ui/form.js" */

/** What an instance takes from the one that it is made like. The rest of a spec goes with a type of host, or with that one's history. */
const copied = [
  "image", "template", "templateParameters", "sshKeys", "userDataDigest", "userDataSecret", "networkDataDigest", "networkDataSecret",
  "networkAttachments", "autoExternalIP", "deletionProtection",
];

/** @param {string} tenant @param {Instance} [like] One whose system and network the form starts from. @returns {Action} */
export const createInstance = (tenant, like) => ({
  label: "Create", title: "Create instance",
  plan(context) {
    const [type, system, network] = [typeChoice(context, tenant), systemFields(context, tenant, "spec"), networkFields(context, tenant, "spec")];
    /** @type {InstanceSpec} */
    const spec = like ? Object.fromEntries(Object.entries(structuredClone(like.spec)).filter(([field]) => copied.includes(field))) : newSpec(context.store, tenant);
    const draft = { metadata: { name: "" }, spec, openSSH: !like, wiring: Boolean(like) };
    return {
      draft,
      fields: () => [nameField("It is the host name too."), type("spec.hostType", spec.hostType), ...system(spec), ...network(spec, draft)],
      changes() {
        const { spec: wanted, before } = specOf(context.store, tenant, spec, draft);
        return [...before, create("Instance", tenant, draft.metadata.name, wanted)];
      },
      next: () => address(instancePath({ tenant, name: draft.metadata.name })),
    };
  },
});

/** @type {Field} */
const forceField = { path: "force", label: "Cut the power without waiting for a shutdown", type: "check", hint: "Data that is not yet written is lost." };

/** @param {Instance} instance @param {string} verb @returns {() => Plan} */
const shutDownFor = (instance, verb) => () => {
  const draft = { force: false };
  return { draft, fields: () => [forceField], changes: () => [act(instance, verb, draft.force)] };
};

/** @param {Instance} instance @returns {Plan} */
function rescue(instance) {
  const { sshKeys, rescueKeys, restartTrigger, forceOffTrigger } = instance.spec;
  const draft = { spec: { rescueKeys }, force: false };
  return {
    draft,
    fields: () => [{ path: "spec.rescueKeys", label: "SSH keys", type: "lines", required: !sshKeys, hint: sshKeys && "Without any, the instance's own keys log in." }, forceField],
    changes: () => [update(instance, {
      ...draft.spec, rescue: true, runStrategy: "Always", forceOffTrigger: draft.force ? raised(forceOffTrigger) : forceOffTrigger,
      // Only a new start repeats a rescue that has failed.
      restartTrigger: instance.spec.rescue ? raised(restartTrigger) : restartTrigger,
    })],
  };
}

/** @param {Context} context @param {Instance} instance @returns {Plan} */
function reinstall(context, instance) {
  const [system, draft] = [systemFields(context, instance.metadata.tenant, "spec"), { spec: structuredClone(instance.spec) }];
  return { draft, fields: () => system(draft.spec), changes: () => [update(instance, { ...systemOf(draft.spec), reinstallTrigger: raised(instance.spec.reinstallTrigger) })] };
}

/** @param {Context} context @param {Instance} instance @returns {Plan} */
function editNetwork({ store }, instance) {
  const [{ tenant }, spec] = [instance.metadata, structuredClone(instance.spec)];
  return {
    draft: { spec },
    fields: () => [
      attachmentsField(store, tenant, "spec", { wiring: true, several: (spec.networkAttachments?.length ?? 0) > 1 }),
      { path: "spec.autoExternalIP", label: "Give it an external address of its own", type: "check", hint: "Turning this off gives that address up for good." },
    ],
    changes: () => [update(instance, { networkAttachments: attachmentsOf(store, tenant, spec, instance.spec), autoExternalIP: spec.autoExternalIP })],
  };
}

/** The rule goes in the instance's own group, so that no other is opened with it unless it was given that group. @param {Context} context @param {Instance} instance @returns {Plan} */
function openPort({ store }, instance) {
  const [{ tenant, name, uid }, attachments] = [instance.metadata, structuredClone(instance.spec.networkAttachments ?? [])];
  const [groupName, primary] = [`${name.slice(0, 54)}-${uid.slice(0, 8)}`, attachments.find((attachment) => attachment.primary) ?? attachments[0]];
  const [group, virtualNetwork] = [store.get("SecurityGroup", tenant, groupName), store.get("Subnet", tenant, primary.subnet)?.spec.virtualNetwork ?? ""];
  const spec = { ingress: [...draftOf(group?.spec.ingress), { protocol: "tcp", portFrom: group ? undefined : 22 }] };
  primary.securityGroups = [...new Set([...(primary.securityGroups ?? []), groupName])];
  const sharers = namesOf(store.all("Instance", tenant).filter((other) =>
    other.metadata.uid !== uid && other.spec.networkAttachments?.some(({ securityGroups }) => securityGroups?.includes(groupName))));
  const label = sharers.length > 0 ? `May come in, also to ${sharers.join(", ")}` : "May come in, to this instance alone";
  return {
    draft: { spec },
    fields: () => [{ ...rulesField(store, tenant, virtualNetwork, "ingress"), label }],
    changes: () => [
      group ? update(group, { ingress: rulesOf(spec.ingress) }) : create("SecurityGroup", tenant, groupName, { virtualNetwork, ingress: rulesOf(spec.ingress) }),
      update(instance, { networkAttachments: attachments }),
    ],
  };
}

/** @param {Instance} instance @returns {Plan} */
function settings(instance) {
  const { deletionProtection, allowReplace, expiresAt } = instance.spec;
  const spec = { deletionProtection, allowReplace, expiresAt };
  return {
    draft: { spec },
    fields: () => [
      { path: "spec.deletionProtection", label: "Protect it from deletion, reinstall and replacement", type: "check" },
      { path: "spec.allowReplace", label: "Let a repair move it to another host", type: "check", hint: "Its disks are then lost." },
      { path: "spec.expiresAt", label: "Delete it at", type: "time", hint: "Its disks are then wiped, and nothing asks again." },
    ],
    changes: () => [update(instance, { ...spec, expiresAt: spec.expiresAt })],
  };
}

/** Every action, by name. One that makes no sense now is missing. @param {Context} context @param {Instance} instance @returns {Record<string, Action | false>} */
export function instanceActions({ who }, instance) {
  const { metadata, spec, status } = instance;
  const [name, halted] = [nameOf(who, metadata), spec.runStrategy === "Halted"];
  if (metadata.deletion) {
    return {
      force: who.operator && status.phase !== "Deleted" && {
        label: "Force deletion", title: `Force the deletion of ${name}?`, risky: true, plan: just(() => remove(instance, true)),
        text: "The deletion ends without waiting for the hardware. A host that is not confirmed as wiped is quarantined.",
        command: `metalbus delete instance ${metadata.name} --tenant ${metadata.tenant} --force`, blocked: Boolean(metadata.deletion.forcedAt) && "It is forced already",
      },
    };
  }
  const [guarded, hostless] = [spec.deletionProtection === true && "It is protected: see Settings", !status.host && "It has no host"];
  const inRescue = spec.rescue === true && "End the rescue first";
  return {
    power: halted
      ? { key: "power", label: "Start", title: `Start ${name}?`, text: "The host is powered on.", plan: just(() => act(instance, "start")) }
      : { key: "power", label: "Stop", title: `Stop ${name}?`, text: "The system is shut down. It keeps its host, disks and addresses.", plan: shutDownFor(instance, "stop") },
    cut: status.shutdownSince !== undefined && {
      label: "Cut the power", title: `Cut the power of ${name}?`, risky: true, text: "Its shutdown is not waited for, so data that is not yet written is lost.",
      plan: just(() => update(instance, { forceOffTrigger: raised(spec.forceOffTrigger) })),
    },
    restart: {
      label: "Restart", title: `Restart ${name}?`, text: "The system is shut down and started again.", blocked: hostless || (halted && "It is stopped"),
      plan: shutDownFor(instance, "restart"),
    },
    rescue: {
      label: "Rescue", title: `Rescue ${name}?`, blocked: hostless, plan: () => rescue(instance),
      text: "The system is shut down, and a rescue system starts on the same addresses. You log in to it as root. The disks stay as they are.",
    },
    unrescue: spec.rescue === true && {
      label: "End rescue", title: `End the rescue of ${name}?`, text: "The rescue system is shut down, and the disk's system starts.",
      plan: just(() => update(instance, { rescue: false })),
    },
    reinstall: {
      label: "Reinstall", title: `Reinstall ${name}?`, risky: true, blocked: guarded || inRescue, plan: (context) => reinstall(context, instance),
      text: "The image is written again, and everything on the root disk is lost. The host, its other disks and the addresses stay.",
    },
    replace: {
      label: "Replace host", title: `Move ${name} to another host?`, risky: true, blocked: guarded || inRescue || hostless,
      text: "The host is handed back as faulty, and the image is installed on another. The addresses stay, and the data on every disk is lost.",
      plan: just(() => update(instance, { replaceTrigger: raised(spec.replaceTrigger) })),
    },
    remove: {
      label: "Delete", title: `Delete ${name}?`, risky: true, blocked: guarded, plan: just(() => remove(instance)),
      text: hostless ? "It has no host now. If it gets one first, that is wiped." : "The host is powered off, its disks are wiped, and it goes back to the fleet. This cannot be undone.",
    },
    network: { label: "Edit network", submit: "Save", title: `Edit the network of ${name}`, plan: (context) => editNetwork(context, instance) },
    openPort: { label: "Open a port", title: `Open a port of ${name}`, text: "These rules go in a security group that is named after this instance.", plan: (context) => openPort(context, instance) },
    noAddress: spec.autoExternalIP === true && {
      label: "Do without one", title: `Run ${name} without an external address?`, text: "You can attach one later, on the page Addresses.",
      plan: just(() => update(instance, { autoExternalIP: false })),
    },
    settings: { label: "Settings", submit: "Save", title: `Settings of ${name}`, plan: () => settings(instance) },
  };
}
