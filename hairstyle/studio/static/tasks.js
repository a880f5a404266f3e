// Runs one asynchronous task at a time, and shows its status and its error.
import { $ } from "./dom.js";
import { showNotice, showStatus } from "./viewer.js";

const RECOVERY_HINTS = {
  0: "Check that “hairstyle serve” is running, then try again.",
  401: "Open the link that “hairstyle serve” printed.",
  408: "Check your connection, then try again.",
  413: "Use a smaller photo.",
  429: "Wait a few seconds, then try again.",
  500: "Try again, and check the server's log if it fails again.",
};
let currentTask = null;

export const getRunningTaskType = () => currentTask?.type;

/**
 * Abort the current task, and run `callback` with an AbortSignal.
 * `type` is { status, hint, isCancellable }, where `hint` is the next step after an error in the input.
 * `onEnd` receives whether the task failed. It is not called for an aborted task.
 */
export async function runTask(type, callback, onEnd) {
  currentTask?.controller.abort();
  const task = (currentTask = { type, controller: new AbortController() });
  showNotice();
  showStatus(type.status);
  $("cancel").hidden = !type.isCancellable;
  $("viewer").ariaBusy = true;
  const error = await callback(task.controller.signal).then(() => null, (reason) => reason);
  if (task !== currentTask) return;
  currentTask = null;
  showStatus();
  $("viewer").ariaBusy = false;
  onEnd(Boolean(error));
  if (error) showNotice(`${error.message.replace(/\.$/, "")}. ${RECOVERY_HINTS[Math.min(error.status, 500)] ?? type.hint}`);
}
