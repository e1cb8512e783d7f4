// Writes to the review, and their undo. The server keeps each tab's history.

import { getElement } from "../elements.js";
import { callApi, ConflictError, TimeoutError } from "./api.js";
import { guardAction, startReadingDelay, updateGuard } from "./input_guard.js";
import { navigateTo, renderView } from "./router.js";
import { showStatus } from "./status.js";
import { loadSubject } from "./subject.js";

const SAVE_MESSAGES = { pending: "Saving", done: "Saved", failed: "Not saved:" };
const UNDO_MESSAGES = { pending: "Undoing", done: "Undid", failed: "Not undone:" };

let lastAction = null; // {id, description, location}
let wasUndoLast = false;

// `description` names the item and its label. After the save, the page shows `nextHash`.
export function saveAction(path, body, description, nextHash = location.hash) {
  wasUndoLast = false;
  const request = { ...body, description, location: location.hash };
  return sendWrite(path, request, description, SAVE_MESSAGES, nextHash);
}

function undoLastAction() {
  wasUndoLast = true;
  const { id, description, location } = lastAction;
  return sendWrite("undo", { id }, description, UNDO_MESSAGES, location || "#view=queue");
}

// An undo may follow a decision at once, but a second undo waits until the first could be read.
export const handleUndoClick = guardAction(undoLastAction, () => wasUndoLast);

export async function refreshLastAction() {
  setLastAction(await callApi("last_action").catch(() => lastAction));
}

function setLastAction(action) {
  lastAction = action;
  Object.assign(getElement("undo"), { disabled: !action, title: action ? `Undo ${action.description}` : "" });
}

async function sendWrite(path, body, description, messages, nextHash) {
  const startHash = location.hash;
  updateGuard({ isSaving: true });
  showStatus(`${messages.pending} ${description}…`, "pending");
  try {
    setLastAction(await callApi(path, body));
    showStatus(`${messages.done} ${description}`, "saved");
    if (body.new_label) await loadSubject().catch(() => {}); // the view reports a stopped server
    navigateTo(location.hash === startHash ? nextHash : location.hash);
  } catch (error) {
    const outcome = error instanceof TimeoutError ? "Not confirmed:" : messages.failed;
    showStatus(`${outcome} ${description}. ${error.message}`, "error");
    if (error instanceof ConflictError) {
      await refreshLastAction();
      renderView();
    }
    startReadingDelay();
  } finally {
    updateGuard({ isSaving: false });
  }
}
