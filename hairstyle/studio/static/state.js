// The page's state, and queries on it.
//
// A photo is { key, id, name, image }. An upload also has `file` and `faces`, and its `id` changes if it expires.
// Controls are the fields of one transfer, with photos as values. They are immutable.
import { getBlobKey } from "./storage.js";

export const REFERENCE_ROLES = ["hair", "shape", "structure", "appearance", "fringe", "beard"];

export const state = {
  // Saved in the browser:
  face: null, // The uploaded photo, with `faceIndex`, and in `histories` an undo history for each face.
  references: [], // Uploaded photos.
  results: [], // { image, name, filename, controls, faceIndex, backend }, the newest first.
  selectedResult: null, // Distinguishes results that differ only in their backend.
  // Not saved:
  pendingControls: null, // A try-on that is running or waiting for a face. It enters the history on success.
  styles: [],
  colours: [],
};

export const createHistory = () => ({ entries: [{}], index: 0 });
export const getHistory = () => state.face?.histories[state.face.faceIndex] ?? createHistory();
export const getControls = () => state.pendingControls ?? getHistory().entries[getHistory().index];
export const listReferences = () => [...state.references, ...state.styles];
export const listBeardReferences = () => [...state.references, ...state.styles.filter((style) => style.beard !== false)]; // Only built-in styles are labelled.
export const hasChanges = (controls) => Object.entries(controls).some(([name, value]) => name !== "strength" && value);
export const hasWork = () => state.results.length > 0 || Boolean(state.face?.histories.some(({ entries }) => entries.length > 1));

function serialiseControls(controls) {
  const entries = Object.entries({ strength: 1, ...controls }).filter(([, value]) => value != null);
  return JSON.stringify(entries.map(([name, value]) => [name, value instanceof Blob ? getBlobKey(value) : (value.key ?? value)]).sort());
}

export const areControlsEqual = (first, second) => serialiseControls(first) === serialiseControls(second);

export function recordControls(controls) {
  state.pendingControls = null;
  if (areControlsEqual(controls, getControls())) return;
  const history = getHistory();
  history.entries.splice(++history.index, Infinity, controls);
}

/** The result of the current controls on the current face. Without `backend`, any backend matches. */
export function findResult(backend) {
  const isMatch = (result) => result.faceIndex === state.face.faceIndex && (!backend || result.backend === backend) && areControlsEqual(result.controls, getControls());
  const matches = state.results.filter(isMatch);
  return matches.find((result) => result === state.selectedResult) ?? matches[0];
}

export const usesReference = (controls, reference) => REFERENCE_ROLES.some((role) => controls[role]?.key === reference.key);

export function isReferenceInUse(reference) {
  const entries = state.face?.histories.flatMap((history) => history.entries) ?? [];
  return [getControls(), ...entries, ...state.results.map((result) => result.controls)].some((controls) => usesReference(controls, reference));
}

/** Remove `reference` from the list, and the history entries that use it. */
export function removeReferenceEntries(reference) {
  const isRetained = (controls) => !usesReference(controls, reference);
  state.references = state.references.filter((other) => other !== reference);
  for (const history of state.face?.histories ?? []) {
    history.index = history.entries.slice(0, history.index + 1).filter(isRetained).length - 1;
    history.entries = history.entries.filter(isRetained);
  }
}
