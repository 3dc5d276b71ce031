const error = document.getElementById("error");

/** The server's reply. A refusal is shown, and gives null. */
export async function ask(path, message) {
  let problem;
  try {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message) };
    const response = await fetch(path, message ? options : {});
    if (response.ok) {
      error.hidden = true;
      return await response.json();
    }
    problem = response.status === 413 ? "That is too large for the studio." : (await response.json()).error;
  } catch {
    problem = "The studio does not answer. Your drawing is still here: try again once it is back.";
  }
  return complain(problem);
}

export function complain(problem) {
  Object.assign(error, { textContent: problem, hidden: false });
  return null;
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const percent = (share) => `${Math.round(100 * share)}%`;
