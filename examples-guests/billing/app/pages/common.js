// What the pages share. They add only text nodes, so nothing that a user types becomes markup.

/** @param {string} id */
export const element = (id) => /** @type {HTMLSelectElement} */ (document.getElementById(id));

/** Calls the back end. @param {string} path @param {object} body */
export async function post(path, body = {}) {
  const response = await fetch(path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** Handles the page's own buttons. @param {(button: HTMLButtonElement) => Promise<unknown>} press */
export function onPress(press) {
  for (const button of document.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      element("error").textContent = "";
      press(button).catch((error) => (element("error").textContent = error.message));
    });
  }
}

/** Shows the back end's answer once a second. @param {string} path @param {(answer: any) => void} show */
export async function poll(path, show) {
  await post(path)
    .then(show)
    .catch((error) => (element("status").textContent = error.message));
  setTimeout(poll, 1000, path, show);
}
