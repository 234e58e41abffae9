// Builds and updates elements. A string is always text here: nothing parses markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | Record<string, string | number> | ((event: never) => void)>} Props */

/**
 * Makes an element. A function is a handler, `style` maps CSS properties to
 * values, and any other prop is an attribute, unless it is false or undefined.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} props
 * @param {...(Child | Child[])} children
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") {
      Object.assign(element, { [name]: value });
    } else if (typeof value === "object") {
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, String(setting));
    } else if (value !== false && value !== undefined) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodesOf(children));
  return element;
}

/** @param {string} id of an element that the page is sure to have */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes an element's children like the given ones, changing only what differs, so
 * that focus, selection and scrolling outlast each poll. A child with a `data-key`
 * is matched by that, and any other by its place.
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function patch(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identityOf);
  const wanted = nodesOf(children).map((fresh) => {
    const old = spare.get(identityOf(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {(Child | Child[])[]} children @returns {Node[]} */
function nodesOf(children) {
  return children.flat().flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
}

/** @param {Node} node */
function identityOf(node) {
  return node instanceof HTMLElement ? `${node.nodeName} ${node.dataset.key}` : node.nodeName;
}

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (value === null) old.removeAttribute(name);
      else if (name === "style") old.style.cssText = value; // the security policy forbids the attribute
      else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
    }
    old.onclick = fresh.onclick;
    patch(old, [...fresh.childNodes]);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
  return old;
}
