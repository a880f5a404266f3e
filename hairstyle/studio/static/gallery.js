// The Try on panel.
import { createSwatches } from "./colours.js";
import { $, createElement, createTile, replaceButtons } from "./dom.js";
import { getControls, state } from "./state.js";

/** The controls that try on `hair`, with the named colour that is selected. */
export function createStyleControls(hair) {
  return { hair, color: state.colours.find(({ name }) => name === getControls().color)?.name };
}

export function updateGallery({ onTryOn, onAddReference, onRemoveReference }) {
  const controls = getControls();
  const length = $("lengths").querySelector(":checked").value;
  const tryOnStyle = (hair) => onTryOn(createStyleControls(hair));
  const createStyleTile = (hair) => createTile(hair, () => tryOnStyle(hair), hair.key === controls.hair?.key);
  const createReferenceTile = (reference) => {
    const properties = { className: "remove", textContent: "×", ariaLabel: `Remove ${reference.name}`, onclick: () => onRemoveReference(reference) };
    return createElement("div", { className: "removable" }, createStyleTile(reference), createElement("button", properties));
  };
  replaceButtons($("gallery"), [
    createTile({ name: "Add your own", symbol: "+" }, () => onAddReference(tryOnStyle)),
    ...state.references.map(createReferenceTile),
    ...state.styles.filter((style) => !length || style.length === length).map(createStyleTile),
    createTile({ name: "Bald", symbol: "◯" }, () => onTryOn({ bald: true }), Boolean(controls.bald)),
  ]);
  const tryOnColour = (color) => onTryOn({ ...controls, color, appearance: null, bald: null });
  replaceButtons($("try-colours"), createSwatches(state.colours, controls.color, tryOnColour));
}
