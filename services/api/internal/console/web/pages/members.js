// Who acts for a tenant, or for the operator, and with which logins.

import { creating, editing } from "../actions/plain.js";
import { pathOf } from "../data/api.js";
import { ask, often } from "../data/ask.js";
import { raised, remove, update } from "../data/changes.js";
import { buttons, just, rowButtons } from "../ui/actions.js";
import { joined, moment, spaced } from "../ui/format.js";
import { list, uidOf } from "../ui/list.js";
import { answered, card, code, empty, heading, page, stateOf, table } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Login, Member } from "../data/types.js" */
/** @import { Action } from "../ui/actions.js" */
/** @import { Fields } from "../ui/form.js" */

/** @type {Fields} */
const fields = [
  {
    path: "spec.role", label: "Role", required: true,
    options: [["viewer", "viewer: reads"], ["editor", "editor: also changes resources"], ["admin", "admin: also manages members, and reads the audit trail"]],
  },
  { path: "spec.email", label: "Email", hint: "The person who signs in as this member, through single sign-on." },
  { path: "spec.group", label: "Or group", hint: "A group of the identity provider, whose people all do." },
];

/** @param {Member} member @param {boolean} own It is the token's. @returns {Action[]} */
function memberActions(member, own) {
  const { name, deletion } = member.metadata;
  return deletion ? [] : [
    { label: "Edit", submit: "Save", title: `Edit the member ${name}`, text: "The role holds at once, for all its logins.", plan: editing(member, fields) },
    {
      label: "Revoke logins", title: `Revoke the logins of ${name}?`, risky: true, text: "All its tokens and credentials stop working. The member stays.",
      plan: just(() => update(member, { revokeTrigger: raised(member.spec.revokeTrigger) })),
    },
    {
      label: "Remove", title: `Remove ${name}?`, risky: true, blocked: own && "Nobody can remove themselves",
      text: "Its access ends at once. What it has made stays.", plan: just(() => remove(member)),
    },
  ];
}

/** Until the operator chooses a tenant, these are the operator's own members. @param {Context} context @returns {Page} */
export function membersPage(context) {
  const { api, store, who, tenant = who.tenant } = context;
  const admin = who.role === "admin";
  const isOwn = (/** @type {Member} */ { metadata }) => metadata.name === who.member && tenant === who.tenant;
  const logins = admin && ask(context, () => /** @type {Promise<{logins: Login[] | null}>} */ (api.get(pathOf(tenant, "logins"))), often);

  /** @param {Login} login */
  function loginRow({ id, type, member: name, note, createdAt, expires, lastUsed }) {
    const member = store.get("Member", tenant, name);
    const revoke = member && { label: "Revoke", title: `Revoke this login of ${name}?`, risky: true, text: "It stops working at once.", plan: just(() => update(member, { revoked: [id] })) };
    return { key: id, cells: [name, joined([spaced(type), note], ": "), code(id.slice(0, 16)), ...[createdAt, lastUsed, expires].map((time) => time && moment(time)), rowButtons(context, revoke)] };
  }

  return page("Members", () => [
    heading({
      title: "Members",
      below: [`The people and programs that act for ${tenant === "fleet" ? "the operator" : tenant}. `, code("metalbus member token NAME"), " makes a token for one."],
      actions: admin && buttons(context, { label: "Add member", title: "Add a member", plan: creating("Member", tenant, () => fields) }),
    }),
    list(context, {
      of: "members", items: store.all("Member", tenant), key: uidOf,
      columns: {
        Name: (member) => joined([member.metadata.name, isOwn(member) && "(you)"], " "),
        State: stateOf,
        Role: ({ spec }) => spec.role,
        "Signs in as": ({ spec }) => spec.email ?? (spec.group && `group ${spec.group}`),
        "": (member) => admin && rowButtons(context, ...memberActions(member, isOwn(member))),
      },
    }),
    logins && card("Logins", answered(logins, (answer) =>
      answer.logins?.length ? table(["Member", "Login", "ID", "Made", "Last used", "Expires", ""], answer.logins.map(loginRow)) : empty("No member has a login"))),
  ]);
}
