// Forms and dialogs that run an action, and the toasts that report its success.

/** @import { Child } from "inspector/ui/dom.js" */
import { button } from "inspector/ui/controls.js";
import { byId, h } from "inspector/ui/dom.js";
import { errorBox, errorMessage } from "inspector/ui/errors.js";

const TOAST_MS = 6000;

/**
 * Makes a form that runs `action` when it is submitted, and shows any error that `action` throws. The form
 * ignores further submissions while `action` runs.
 * @param {() => unknown} action
 * @param {Child[]} children
 */
export function actionForm(action, ...children) {
  const errors = errorBox();
  const form = h("form", children, errors);
  form.onsubmit = async (event) => {
    event.preventDefault();
    // The controls are not disabled instead, because a disabled control loses the focus.
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    errors.textContent = "";
    try {
      await action();
    } catch (error) {
      errors.textContent = errorMessage(error);
    }
    form.ariaBusy = null;
  };
  return form;
}

/**
 * Opens a dialog that asks before it runs `action`. If `action` throws, the dialog stays open with the error.
 * @param {{title: string, body: Child, submit: HTMLElement, action: () => Promise<unknown>}} options
 */
export function confirmAction({ title, body, submit, action }) {
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  const back = button("Go back", () => dialog.close());
  async function runAndClose() {
    await action();
    dialog.close();
  }
  dialog.append(actionForm(runAndClose, h("h2", title), body, h("div.row.end", back, submit)));
  // The dialog goes outside `main`, because a refresh may replace the content there.
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} text */
export function showToast(text) {
  const toast = h("p", text);
  byId("toasts").append(toast);
  setTimeout(() => toast.remove(), TOAST_MS);
}
