// The client of the HTTP API.
import { revokeImageUrl } from "./images.js";
import { REFERENCE_ROLES } from "./state.js";
import { createKey } from "./storage.js";

const POLL_INTERVAL_MS = 120;

/** A failure is an Error with the HTTP `status`, which is 0 if there is no response. */
async function sendRequest(path, options) {
  const response = await fetch(`/api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : Object.assign(new Error("The server does not respond"), { status: 0 });
  });
  if (response.ok) return response;
  const { detail = response.statusText } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail), { status: response.status });
}

const fetchJson = async (path, options) => (await sendRequest(path, options)).json();
const fetchBlob = async (path, signal) => (await sendRequest(path, { signal })).blob();
// A failure is ignored, because the server's entries expire.
const deleteResource = (path) => sendRequest(path, { method: "DELETE" }).catch(() => {});

function createForm(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value != null) form.append(name, value);
  return form;
}

export async function fetchStyles() {
  return (await fetchJson("styles")).map((style) => ({ ...style, key: style.id, image: style.thumbnail }));
}

export const fetchColours = () => fetchJson("colors");

const postPhoto = (file, faceIndex, requiresFace) => fetchJson("photos", { method: "POST", body: createForm({ photo: file, face_index: faceIndex, requires_face: requiresFace }) });

export async function uploadPhoto(file, { faceIndex = 0, requiresFace = false } = {}) {
  const photo = await postPhoto(file, faceIndex, requiresFace);
  const name = file.name.replace(/\.\w+$/, "");
  return { ...photo, key: createKey(), file, name, faceIndex, colour: photo.faces[faceIndex].colour, image: await fetchBlob(`photos/${photo.id}`) };
}

export function deletePhoto(photo) {
  revokeImageUrl(photo.image);
  deleteResource(`photos/${photo.id}`);
}

function createTransferForm(face, controls) {
  const fields = { ...controls, face: face.id, face_index: face.faceIndex, strokes: controls.strokes && JSON.stringify(controls.strokes) };
  for (const role of REFERENCE_ROLES) fields[role] = controls[role]?.id;
  return createForm(fields);
}

/** On a 404, upload the photos again and retry: they have expired, or the server has restarted. */
async function postTransfer(path, face, controls, signal) {
  const sendForm = () => fetchJson(path, { method: "POST", body: createTransferForm(face, controls), signal });
  return sendForm().catch(async (error) => {
    if (error.status !== 404) throw error;
    for (const photo of new Set([face, ...REFERENCE_ROLES.map((role) => controls[role])])) {
      if (!photo?.file) continue;
      deleteResource(`photos/${photo.id}`); // Only some of the photos may have expired.
      photo.id = (await postPhoto(photo.file, photo.faceIndex)).id;
    }
    return sendForm();
  });
}

export const fetchPreview = (face, controls, signal) => postTransfer("preview", face, controls, signal);

/** Resolves to { image, backend }. `onStatus` and `onPreview` report progress, and `signal` cancels the job. */
export async function runJob(face, controls, backend, { signal, onStatus, onPreview }) {
  // Without the signal: an aborted request could start a job whose id is never received.
  const { id } = await postTransfer("jobs?previews=true", face, { ...controls, backend });
  try {
    for (let previewCount = 0; ; await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS))) {
      const job = await fetchJson(`jobs/${id}`, { signal });
      if (job.state === "done") return { image: await fetchBlob(`jobs/${id}/result`, signal), backend: job.backend };
      if (job.state === "failed") throw new Error(job.error);
      onStatus(job);
      if (job.previews > previewCount) onPreview(`/api/jobs/${id}/preview?${(previewCount = job.previews)}`);
    }
  } finally {
    deleteResource(`jobs/${id}`);
  }
}
