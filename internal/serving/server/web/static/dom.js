// Builds elements. A child that is not an element becomes text, so nothing is ever read as markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), reporting(value));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  return fill(element, ...children);
}

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const byId = id => document.getElementById(id);

export const on = (id, event, action) => byId(id).addEventListener(event, reporting(action));

// fill replaces an element's children. The focus stays with the one of the same data-key.
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) fragment.append(child);
  element.replaceChildren(fragment);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({preventScroll: true});
  return element;
}

const shownData = new WeakMap();

// refill draws only when the data has changed, so that a selection outlives a poll.
export function refill(element, data, draw) {
  const text = JSON.stringify(data);
  if (shownData.get(element) === text) return;
  shownData.set(element, text);
  fill(element, draw(data));
}

export const iconButton = (sign, label, onclick) =>
  h('button', {class: 'quiet icon', title: label, 'aria-label': label, onclick}, sign);

let noticeTimer;

export function notify(message) {
  const notice = fill(byId('notice'), message);
  notice.hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => { notice.hidden = true; }, 6000);
}

// reporting shows the user what an action fails with.
export const reporting = action => async (...given) => {
  try {
    await action(...given);
  } catch (error) {
    notify(error.message);
  }
};

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  h('a', {href, download: name}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export const count = (n, thing) => `${n.toLocaleString('en')} ${thing}${n === 1 ? '' : 's'}`;

export const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 4}).format;
