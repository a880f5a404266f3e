// Saves the page's state in this browser's IndexedDB. Each Blob is a separate record, so it is written once.

const STATE_KEY = "state";
const blobKeys = new WeakMap();
let database;

/** `crypto.randomUUID` is unavailable over plain HTTP. */
export const createKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function getBlobKey(blob) {
  if (!blobKeys.has(blob)) blobKeys.set(blob, createKey());
  return blobKeys.get(blob);
}

function waitForRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function runTransaction(mode, callback) {
  database ??= waitForRequest(Object.assign(indexedDB.open("hairstyle"), { onupgradeneeded: (event) => event.target.result.createObjectStore("records") }));
  const transaction = (await database).transaction("records", mode);
  const completion = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  return (await Promise.all([callback(transaction.objectStore("records")), completion]))[0];
}

/** A deep copy that preserves shared references. `convert` returns an object's replacement, if it has one. */
function copyGraph(value, convert, copies = new Map()) {
  if (!value || typeof value !== "object") return value;
  if (!copies.has(value)) {
    const copyChild = (child) => copyGraph(child, convert, copies);
    const copyChildren = () => (Array.isArray(value) ? value.map(copyChild) : Object.fromEntries(Object.entries(value).map(([name, child]) => [name, copyChild(child)])));
    copies.set(value, convert(value) ?? copyChildren());
  }
  return copies.get(value);
}

/** Replace the saved state, and delete every Blob that `state` does not refer to. */
export function saveState(state) {
  const blobs = new Map();
  const record = copyGraph(state, (value) => {
    if (!(value instanceof Blob)) return null;
    blobs.set(getBlobKey(value), value);
    return { blobKey: getBlobKey(value) };
  });
  return runTransaction("readwrite", async (store) => {
    for (const key of await waitForRequest(store.getAllKeys())) if (!blobs.delete(key)) store.delete(key);
    for (const [key, blob] of blobs) store.put(blob, key);
    store.put(record, STATE_KEY);
  });
}

export function loadState() {
  return runTransaction("readonly", async (store) => {
    const [keys, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(waitForRequest));
    const records = new Map(keys.map((key, index) => [key, values[index]]));
    for (const [key, value] of records) blobKeys.set(value, key);
    return copyGraph(records.get(STATE_KEY), (value) => records.get(value.blobKey));
  });
}
