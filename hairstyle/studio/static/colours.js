// Colour swatches, and the search for styles by hair colour.
import { createElement } from "./dom.js";

export const ACCENTS = ["roots", "ends", "highlights"];

function convertToLab(hex) {
  const [r, g, b] = hex.match(/\w\w/g).map((pair) => (parseInt(pair, 16) / 255) ** 2.2);
  const rows = [[0.434, 0.376, 0.19], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]];
  const [x, y, z] = rows.map((row) => Math.cbrt(row[0] * r + row[1] * g + row[2] * b));
  return [116 * y - 16, 500 * (x - y), 200 * (y - z)];
}

export function findNearestStyles(styles, hex, count) {
  const target = convertToLab(hex);
  const computeDistance = (style) => Math.hypot(...convertToLab(style.colour).map((value, axis) => value - target[axis]));
  return styles.filter((style) => style.colour).sort((a, b) => computeDistance(a) - computeDistance(b)).slice(0, count);
}

/** The options of an accent's menu. The empty value unsets it. */
export const createColourOptions = (colours) => [new Option("None", ""), new Option("My own", "own"), ...colours.map(({ name }) => new Option(name))];

/** A button for each named colour, after one for no dye. `onSelect` receives the name, or null. */
export function createSwatches(colours, selectedName, onSelect) {
  return [{ name: null }, ...colours].map(({ name, colour }) => {
    const sample = createElement("i", { hidden: !colour });
    sample.style.background = colour ?? "";
    return createElement("button", { ariaPressed: name === (selectedName ?? null), onclick: () => onSelect(name) }, sample, name ?? "No dye");
  });
}
