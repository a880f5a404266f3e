// The list of results, and their names.
import { revokeImageUrl } from "./images.js";
import { state } from "./state.js";

const MAX_RESULT_COUNT = 24;

function describeControls({ hair, color, bald, ...others }) {
  const isEdited = Object.values(others).some((value) => value != null);
  return [hair?.name, bald && "Bald", color, isEdited && "edited"].filter(Boolean).join(", ");
}

export function createFilenameStem(description) {
  const words = [state.face.name, description].map((text) => text.slice(0, 60)).join(" ").toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu);
  return words?.join("-") ?? "hairstyle";
}

export function addResult({ image, backend }, controls) {
  const description = describeControls(controls);
  const createNames = (suffix) => ({ name: description + suffix, filename: `${createFilenameStem(description)}${suffix.replace(" ", "-")}.png` });
  let names = createNames("");
  for (let number = 2; state.results.some((result) => result.filename === names.filename); number++) names = createNames(` ${number}`);
  state.selectedResult = { ...names, image, backend, controls, faceIndex: state.face.faceIndex };
  state.results.unshift(state.selectedResult);
  removeResults((_, index) => index >= MAX_RESULT_COUNT);
}

export function removeResults(predicate) {
  const removed = state.results.filter(predicate);
  for (const result of removed) revokeImageUrl(result.image);
  state.results = state.results.filter((result) => !removed.includes(result));
  if (removed.includes(state.selectedResult)) state.selectedResult = null;
}
