// The page's actions, and their event handlers.
import * as api from "./api.js";
import { $, createTile, replaceButtons } from "./dom.js";
import { Editor } from "./editor.js";
import { promptForFaceIndex } from "./face-dialog.js";
import { createStyleControls, updateGallery } from "./gallery.js";
import { acceptDropsAndPastes, openCamera, pickFile } from "./photo-input.js";
import { addResult, removeResults } from "./results.js";
import { openSheetDialog } from "./sheet.js";
import { areControlsEqual, createHistory, findResult, getControls, getHistory, hasChanges, hasWork, isReferenceInUse, recordControls, removeReferenceEntries, state, usesReference } from "./state.js";
import { loadState, saveState } from "./storage.js";
import { getRunningTaskType, runTask } from "./tasks.js";
import { setImageKind, showFaceMarkers, showImage, showNotice, showPhoto, showStatus } from "./viewer.js";

const STAGE_LABELS = { queued: "Queued", read: "Finding the hair", embed: "Analysing the style", composite: "Compositing" };
const SAMPLE_STYLE = "pixie";
const UPLOAD_TASK = { status: "Detecting faces", hint: "Choose another photo, with the whole head in view.", isCancellable: true };
const RENDER_TASK = { status: "Starting", hint: "Choose another style or another photo.", isCancellable: true };
const PREVIEW_TASK = { status: "Updating the preview", hint: "Undo the last edit, or choose another style." };
const DISPLAY_TASK = { hint: "Reload the page." };

const editor = new Editor({ onChange: showCurrentControls, onAddReference: pickReference });
const forgetChannel = new BroadcastChannel("forget"); // Another tab would save its photos again.

/** After a failure the page returns to the last recorded controls, unless showing those is what failed. */
function startTask(type, callback) {
  runTask(type, callback, (hasFailed) => (hasFailed && type.isCancellable ? cancelTask() : updatePage()));
  updatePage();
}

function cancelTask() {
  if (state.face) state.pendingControls = null;
  showCurrentControls();
}

function updatePage() {
  const { face, references, results, selectedResult } = state;
  const currentResult = findResult();
  updateGallery({ onTryOn: tryOnControls, onAddReference: pickReference, onRemoveReference: removeReference });
  replaceButtons($("results"), results.map((result) => createTile({ ...result, name: `Result: ${result.name}` }, () => selectResult(result), result === currentResult)));
  $("open-sheet").hidden = !results.length;
  $("forget").hidden = !face && !references.length;
  showFaceMarkers(face, getHistory().index > 0 || getRunningTaskType() === RENDER_TASK, selectFace);
  editor.updateView();
  saveState({ face, references, results, selectedResult }).then(() => showStorageError(false), () => showStorageError(true));
}

function showStorageError(hasFailed) {
  $("storage-error").hidden = !hasFailed;
  $("storage-note").hidden = hasFailed;
}

/** Show the result of the current controls if there is one, or else a preview. */
function showCurrentControls() {
  const [{ face }, controls, result] = [state, getControls(), findResult()];
  const image = result?.image ?? (hasChanges(controls) ? null : face?.image);
  const needsPreview = face && (editor.isOpen || !image);
  startTask(needsPreview ? PREVIEW_TASK : DISPLAY_TASK, async (signal) => {
    if (image) await showImage(image, { result });
    else setImageKind({ isPreview: Boolean(face) });
    if (!needsPreview) return;
    // The server rejects a transfer with no change, so the face's own hair is requested at strength 0.
    const preview = await api.fetchPreview(face, hasChanges(controls) ? controls : { color: "black", strength: 0 }, signal);
    if (!image) await showImage(preview.image, { isPreview: true });
    if (!signal.aborted) await editor.showOverlays(preview);
  });
}

/** Run a transfer with the current controls, unless its result exists. Without `backend`, the server's is used. */
function renderControls(backend) {
  const [controls, result] = [getControls(), findResult(backend)];
  if (result) return selectResult(result);
  startTask(RENDER_TASK, async (signal) => {
    const onStatus = (job) => showStatus(STAGE_LABELS[job.stage] ?? "Blending", job.progress);
    const onPreview = (url) => showImage(url, { isPreview: true });
    const output = await api.runJob(state.face, controls, backend, { signal, onStatus, onPreview });
    signal.throwIfAborted();
    addResult(output, controls);
    recordControls(controls);
    showCurrentControls();
  });
}

function tryOnControls(controls) {
  if (getRunningTaskType() === RENDER_TASK && areControlsEqual(controls, getControls())) return;
  state.pendingControls = hasChanges(controls) ? controls : null;
  editor.clearOverlays();
  if (!state.face) {
    updatePage();
    if (state.pendingControls) showNotice("Now add your photo, and this style will be applied to it.");
  } else if (state.pendingControls) {
    renderControls();
  } else {
    recordControls(controls);
    showCurrentControls();
  }
}

function selectResult(result) {
  state.face.faceIndex = result.faceIndex;
  state.selectedResult = result;
  recordControls(result.controls);
  editor.clearOverlays();
  showCurrentControls();
}

/** Each face has its own history. One that has no edits yet receives the selected style. */
function selectFace(faceIndex) {
  if (faceIndex === state.face.faceIndex && getRunningTaskType() === RENDER_TASK) return;
  const { hair } = getControls();
  const controls = state.pendingControls ?? (hair && createStyleControls(hair));
  const isWaiting = state.pendingControls && getRunningTaskType() !== RENDER_TASK;
  state.face.faceIndex = faceIndex;
  state.pendingControls = null;
  editor.clearOverlays();
  showPhoto(state.face);
  if (controls && (isWaiting || getHistory().entries.length === 1)) {
    state.pendingControls = controls;
    renderControls();
  } else {
    showCurrentControls();
  }
}

const confirmDiscard = () => !hasWork() || confirm("Discard the results and edits of this photo?");

function replaceFace(face) {
  if (state.face) {
    api.deletePhoto(state.face);
    state.pendingControls = null;
  }
  removeResults(() => true);
  state.face = face && { ...face, histories: face.faces.map(createHistory) };
  editor.clearOverlays();
  showPhoto(state.face);
}

async function uploadUnlessAborted(file, signal, options) {
  const photo = await api.uploadPhoto(await file, options);
  if (signal.aborted) api.deletePhoto(photo);
  signal.throwIfAborted();
  return photo;
}

function uploadFace(file) {
  if (!confirmDiscard()) return;
  startTask(UPLOAD_TASK, async (signal) => {
    replaceFace(await uploadUnlessAborted(file, signal, { requiresFace: true }));
    const hasOneFace = state.face.faces.length === 1;
    if (!state.pendingControls) showCurrentControls();
    else if (hasOneFace) renderControls();
    if (!hasOneFace) showNotice("Select the face to restyle.");
  });
}

function uploadReference(file, onUpload) {
  startTask(UPLOAD_TASK, async (signal) => {
    let reference = await uploadUnlessAborted(file, signal);
    const faceIndex = reference.faces.length > 1 ? await promptForFaceIndex(reference) : 0;
    if (faceIndex !== 0 || signal.aborted) api.deletePhoto(reference);
    signal.throwIfAborted();
    if (faceIndex === null) return cancelTask();
    if (faceIndex) reference = await uploadUnlessAborted(file, signal, { faceIndex });
    state.references.unshift(reference);
    onUpload(reference);
  });
}

function pickReference(onUpload) {
  pickFile((file) => uploadReference(file, onUpload));
}

function removeReference(reference) {
  const isInUse = isReferenceInUse(reference);
  if (isInUse && state.face && !confirm(`Remove “${reference.name}”, with the results and edits that use it?`)) return;
  const isCurrent = usesReference(getControls(), reference);
  if (isCurrent) state.pendingControls = null;
  removeResults((result) => usesReference(result.controls, reference));
  removeReferenceEntries(reference);
  api.deletePhoto(reference);
  if (isCurrent) showCurrentControls();
  else updatePage();
}

function forgetPhotos() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const reference of state.references.splice(0)) api.deletePhoto(reference);
  state.pendingControls = null;
  replaceFace(null);
  showCurrentControls();
}

function openTab(name) {
  for (const tab of ["try", "edit"]) {
    $(`tab-${tab}`).ariaSelected = tab === name;
    $(`panel-${tab}`).hidden = tab !== name;
  }
  // A running upload or transfer continues, and loads the editor's overlays when it ends.
  if (editor.isOpen && !getRunningTaskType()?.isCancellable) showCurrentControls();
  else updatePage();
}

async function fetchSample() {
  return new File([await (await fetch(`/styles/${SAMPLE_STYLE}.jpg`)).blob()], "sample.jpg");
}

const [styles, colours, savedState] = await Promise.all([api.fetchStyles(), api.fetchColours(), loadState().catch(() => null)]);
Object.assign(state, savedState, { styles, colours });

$("tab-try").onclick = () => openTab("try");
$("tab-edit").onclick = () => openTab("edit");
$("lengths").onchange = updatePage;
$("select-photo").onclick = () => pickFile(uploadFace);
$("sample").onclick = () => uploadFace(fetchSample());
$("open-camera").onclick = () => openCamera(uploadFace).catch(() => showNotice("The camera is not available. Choose a photo instead."));
$("render").onclick = () => renderControls($("backend").value);
$("cancel").onclick = cancelTask;
$("open-sheet").onclick = openSheetDialog;
$("new-photo").onclick = () => {
  if (!confirmDiscard()) return;
  replaceFace(null);
  showCurrentControls();
};
$("forget").onclick = () => {
  if (!confirm("Delete your photos, results and edits from this browser and from the server?")) return;
  forgetChannel.postMessage(null);
  forgetPhotos();
};
forgetChannel.onmessage = forgetPhotos;
acceptDropsAndPastes((file, target) => (target.closest("aside") ? uploadReference(file, (hair) => tryOnControls(createStyleControls(hair))) : uploadFace(file)));
showPhoto(state.face);
showCurrentControls();
