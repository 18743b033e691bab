// The form that creates an instance.

import { pathOf, Problem } from "../data/api.js";
import { create } from "../data/changes.js";
import { h, patch } from "../ui/dom.js";
import { field } from "../ui/field.js";
import { code, empty, heading, instanceAddress, notice } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */

/** The API needs a checksum for an http image. Many publishers keep this file beside theirs. @param {string} image */
const checksumBeside = (image) => (/^https?:/.test(image) && URL.canParse(image) ? new URL("SHA256SUMS", image).href : "");

/** The fields, by the path that the API's errors give. */
const newFields = () => ({
  "metadata.name": field("Name", h("input", { name: "name", required: true, "data-first": true }), "Lower-case letters, digits and hyphens. It is the host name too."),
  "spec.hostType": field("Host type", h("input", { name: "hostType", required: true, list: "host-types" }), "A class of server that your operator offers."),
  "spec.image.url": field("Image URL", h("input", { name: "image", required: true, inputmode: "url" }), "A disk image, at an http, https or oci address."),
  "spec.image.checksum": field("Checksum", h("input", { name: "checksum" })),
  "spec.sshKeys": field("SSH key", h("textarea", { name: "sshKeys", rows: 2 }), "A public key, or several with one on each line."),
  "spec.userData": field("User data", h("textarea", { name: "userData", rows: 3 }), "For cloud-init. It cannot be read back."),
});

/** @param {Context} context @returns {Page} */
export function createPage({ api, who, store, signal }) {
  const title = "Create instance";
  if (who.readOnly) return { title, element: empty("This token is read-only", "Sign in with another one to create an instance."), draw() {} };

  const fields = newFields();
  const [name, hostType, image, checksum, sshKeys, userData] = Object.values(fields);
  const tenant = field("Tenant", h("select", { name: "tenant" }));
  const external = h("input", { type: "checkbox", name: "external" });
  const more = h("details", {}, h("summary", {}, "Add user data"), h("div", { class: "stack" }, userData.element));
  const [types, failure, submit] = [h("datalist", { id: "host-types" }), h("div", { class: "notices" }), h("button", { class: "primary" }, "Create")];

  function explainChecksum() {
    const fallback = checksumBeside(image.value());
    patch(checksum.hint, "A digest in hex, or the URL of a checksum file. ",
      !image.value().startsWith("oci:") && ["If left empty, the image is checked against ", fallback ? code(fallback) : "the file SHA256SUMS beside it", "."]);
  }

  function request() {
    return {
      tenant: who.operator ? tenant.value() : who.tenant,
      name: name.value(),
      spec: {
        hostType: hostType.value(),
        image: { url: image.value(), checksum: checksum.value() || checksumBeside(image.value()) || undefined },
        sshKeys: sshKeys.value().match(/\S.*/g) ?? undefined,
        userData: userData.value() ? userData.control.value : undefined,
        autoExternalIP: external.checked,
      },
    };
  }

  /** Puts each error at its field, and the others above the button. @param {{field: string, message: string}[]} errors */
  function showErrors(errors) {
    // The checksum that the form made up is only as good as the image's URL.
    const derived = checksum.value() === "" && errors.some((error) => error.field === "spec.image.url");
    const byField = Map.groupBy(errors, (error) => Object.keys(fields).find((path) => error.field.startsWith(path)));
    if (derived) byField.delete("spec.image.checksum");
    for (const [path, { setError }] of Object.entries(fields)) setError(byField.get(path)?.map((error) => error.message).join("; ") ?? "");
    patch(failure, byField.get(undefined)?.map((error) => notice("bad", "Not created", error.field && `${error.field}: `, error.message)));
    more.open ||= byField.has("spec.userData");
    Object.values(fields).find(({ control }) => control.ariaInvalid === "true")?.control.focus();
  }

  /** What keeps the form from being sent. The API checks the rest. @param {{tenant: string, name: string}} wanted */
  function objections({ tenant, name }) {
    const missing = Object.entries(fields).filter(([, { control, value }]) => control.required && value() === "");
    if (missing.length > 0) return missing.map(([path]) => ({ field: path, message: "is required" }));
    // A browser would take these for steps in the request's path.
    if (/^\.\.?$/.test(name)) return [{ field: "metadata.name", message: "must begin with a letter or a digit" }];
    return tenant ? [] : [{ field: "", message: "There is no tenant to create it for." }];
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const wanted = request();
    const errors = objections(wanted);
    showErrors(errors);
    if (errors.length > 0) return;
    submit.disabled = true;
    try {
      await create(api, wanted);
      if (!signal.aborted) location.hash = instanceAddress(wanted);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      if (error.status === 412) return showErrors([{ field: "metadata.name", message: "is taken by another instance" }]);
      showErrors(error.errors.length > 0 ? error.errors : [{ field: "", message: error.message }]);
    } finally {
      submit.disabled = false;
    }
  }

  function draw() {
    patch(tenant.control, store.all("Tenant").map(({ metadata }) => h("option", { "data-key": metadata.name }, metadata.name)));
  }

  async function suggestHostTypes() {
    /** @type {{capacity: {hostType: string, free: number}[]}} */
    const { capacity } = await api.get(pathOf(who.tenant, "capacity"));
    const offered = capacity.filter((type) => type.hostType);
    patch(types, offered.map((type) => h("option", { value: type.hostType })));
    patch(hostType.hint, `There are: ${offered.map((type) => `${type.hostType} (${type.free} free)`).join(", ") || "none yet"}.`);
  }

  suggestHostTypes().catch((/** @type {Error} */ error) => patch(hostType.hint, `The types on offer cannot be read: ${error.message}`));
  image.control.addEventListener("input", explainChecksum);
  explainChecksum();
  const element = h("div", { class: "stack narrow" },
    heading({ title, up: h("a", { href: "#/instances" }, "Instances") }),
    h("form", { class: "card", novalidate: true, onsubmit },
      who.operator && tenant.element, name.element, hostType.element, types, image.element,
      h("fieldset", {}, h("legend", {}, "Optional"),
        checksum.element, sshKeys.element, h("label", { class: "check" }, external, "Give it an external address"), more),
      failure,
      h("div", { class: "actions" }, submit, h("a", { class: "button", href: "#/instances" }, "Cancel"))));
  return { title, element, draw };
}
