export const byId = (id) => document.getElementById(id);

// A screen reader would say a live region again, even if its text is the same.
export function show(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function fail(id, message) {
  show(id, message);
  console.error(`warptile failed: ${message}`);
}

// Strings among the children become text, never markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Without a total, the bar only says that something is happening.
export function advance(id, done, total) {
  if (total) byId(id).value = done / total;
  else byId(id).removeAttribute('value');
}
