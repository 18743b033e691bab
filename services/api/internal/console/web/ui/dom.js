// Builds and updates the page. A string only ever becomes a text node or an attribute's value.

/**
 * @typedef {Node | string | number | false | undefined | Child[]} Child
 * @typedef {Record<string, string | number | boolean | undefined | ((event: never) => unknown)>} Attributes
 */

/** @param {Child[]} children @returns {Node[]} */
function nodesOf(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) return nodesOf(child);
    if (child instanceof Node) return [child];
    return child === false || child === undefined || child === "" ? [] : [new Text(String(child))];
  });
}

/**
 * Makes an element. A function, such as onclick, is set as a property.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** @param {Node} node */
const identityOf = (node) => `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? "") : ""}`;

/**
 * Makes parent's content like children, and keeps the nodes that it can, so that focus and selection
 * last. Siblings are matched by tag and data-key, and then by order.
 * @param {Node} parent @param {...Child} children
 */
export function patch(parent, ...children) {
  const spare = Map.groupBy([...parent.childNodes], identityOf);
  const nodes = nodesOf(children).map((wanted) => {
    const old = spare.get(identityOf(wanted))?.shift();
    if (old) makeLike(old, wanted);
    return old ?? wanted;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node @param {Node} wanted */
function makeLike(node, wanted) {
  if (!(node instanceof HTMLElement && wanted instanceof HTMLElement)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The policy refuses a style as an attribute.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  [node.onclick, node.oninput] = [wanted.onclick, wanted.oninput];
  const choice = wanted instanceof HTMLSelectElement && wanted.value;
  patch(node, ...wanted.childNodes);
  // A select goes by the order in which its options arrived, and not by their attributes.
  if (node instanceof HTMLSelectElement && choice !== false && node.value !== choice) node.value = choice;
}
