// DOM helpers. Text is only ever set through properties, never parsed as HTML.
import { getImageUrl } from "./images.js";

export const $ = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** A square button with a caption, which shows `item.image` or else `item.symbol`. */
export function createTile(item, onclick, isPressed = false) {
  const content = item.image ? createElement("img", { src: getImageUrl(item.image), alt: "" }) : createElement("i", { textContent: item.symbol });
  const properties = { className: "tile", onclick, ariaPressed: isPressed, ariaLabel: item.name, title: item.name };
  return createElement("button", properties, content, createElement("span", { textContent: item.name }));
}

/** Replace an element's children, and preserve the index of the focused button. */
export function replaceButtons(element, children) {
  const focusIndex = [...element.querySelectorAll("button")].indexOf(document.activeElement);
  element.replaceChildren(...children);
  element.querySelectorAll("button")[focusIndex]?.focus({ preventScroll: true });
}
