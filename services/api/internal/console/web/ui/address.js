// The address after the #: a page's path, and its choices as parameters, so that Back and a reload keep them.

import { queryOf } from "../data/api.js";

export const currentPath = () => location.hash.replace(/^#\/?|\?.*/g, "");

const parameters = () => Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, "")));

/** Gives "" for one that is not set. @param {string} name */
export const parameter = (name) => parameters()[name] ?? "";

/** The operator's choice of a tenant goes along from page to page. @param {string} path @param {Record<string, string | undefined>} [others] */
export const address = (path, others) => `#/${path}?${queryOf({ tenant: parameter("tenant"), ...others })}`.replace(/\?$/, "");

/** This page's address, with one parameter changed. @param {string} name @param {string} value */
export const addressWith = (name, value) => address(currentPath(), { ...parameters(), [name]: value });
