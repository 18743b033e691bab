// The forms that are long enough for a page.

import { enrol } from "../actions/host.js";
import { createInstance } from "../actions/instance.js";
import { createPool } from "../actions/pool.js";
import { actionPage } from "../ui/actions.js";
import { address, parameter } from "../ui/address.js";
import { code, heading, link } from "../ui/parts.js";

/** @import { Context, Page } from "../shell.js" */
/** @import { Action } from "../ui/actions.js" */
/** @import { Child } from "../ui/dom.js" */

/** @param {Context} context @param {Action} action @param {string} section @param {Child} below */
const formPage = (context, action, section, below) =>
  actionPage(context, action, heading({ title: action.title, up: link(section.toLowerCase(), section), below }), address(section.toLowerCase()));

/** @param {Context} context @param {string} tenant @returns {Page} */
export const createInstancePage = (context, tenant) =>
  formPage(context, createInstance(tenant, context.store.get("Instance", tenant, parameter("like"))), "Instances", context.who.operator && `For tenant ${tenant}.`);

/** @param {Context} context @param {string} tenant @returns {Page} */
export const createPoolPage = (context, tenant) => formPage(context, createPool(tenant), "Pools", context.who.operator && `For tenant ${tenant}.`);

/** @param {Context} context @returns {Page} */
export const enrolPage = (context) => formPage(context, enrol, "Fleet", ["For a whole rack, ", code("metalbus host import"), " reads a spreadsheet."]);
