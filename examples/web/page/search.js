// The query, the passages and the results.
import { advance, byId, element, show } from './dom.js';
import { counted, duration } from './format.js';

const [query, passages, results] = ['query', 'passages', 'results'].map(byId);
const NO_MODEL = byId('search-status').textContent;
const SHOWN_CHARACTERS = 280;

let model;
let latest = new AbortController();
let queue = Promise.resolve();

// It takes null for none.
export function useModel(next) {
  const previous = model;
  model = next;
  refresh();
  queue.then(() => previous?.free());
}

query.oninput = passages.oninput = refresh;
for (const button of byId('suggestions').children) {
  button.onclick = () => fill(query, button.textContent);
}
byId('restore').onclick = () => fill(passages, passages.defaultValue);
byId('clear').onclick = () => {
  fill(passages, '');
  passages.focus();
};

function fill(field, text) {
  field.value = text;
  refresh();
}

// One search runs at a time, and an edit abandons all before it. So however fast the typing and
// however slow the GPU, no work piles up, and no answer to an older text is ever put on the page.
function refresh() {
  latest.abort();
  const { signal } = (latest = new AbortController());
  results.ariaBusy = true;
  queue = queue.then(async () => {
    try {
      signal.throwIfAborted();
      const { matches, status } = await search(signal);
      signal.throwIfAborted();
      present(matches, status, '');
    } catch (error) {
      if (signal.aborted) return;
      present([], '', `The search failed: ${error.message}. Reload the page to start again.`);
    }
  });
}

async function search(signal) {
  if (!model) return { matches: [], status: NO_MODEL };
  const lines = new Set(passages.value.split('\n').map((line) => line.trim()));
  lines.delete('');
  const texts = [...lines].slice(0, model.limits.passages);
  const start = performance.now();
  const fresh = await model.index(texts, signal, showProgress);
  const indexed = performance.now();
  if (texts.length === 0) return { matches: [], status: 'Add some passages to search.' };
  if (!query.value.trim()) return { matches: [], status: 'Type what you are looking for.' };

  const { matches, cut } = await model.find(query.value);
  const sentences = [
    `Searched ${counted(texts.length, 'passage')} in ${duration(performance.now() - indexed)}.`,
    fresh > 0 && `Reading ${counted(fresh, 'new one')} took ${duration(indexed - start)}.`,
    lines.size > texts.length &&
      `That is the limit, which leaves out the last ${lines.size - texts.length}.`,
    cut && 'The query is long, so only its start was read.',
    'A score of 1 is the same meaning, and 0 is unrelated.',
  ];
  return { matches, status: sentences.filter(Boolean).join(' ') };
}

function showProgress(done, total) {
  // One edited line is over too soon to be worth a bar.
  if (total === 1) return;
  if (done === 0) show('search-status', `Reading ${counted(total, 'passage')}…`);
  byId('search-progress').hidden = false;
  advance('search-progress', done, total);
}

function present(matches, status, error) {
  results.replaceChildren(...matches.map(result));
  results.ariaBusy = false;
  byId('search-progress').hidden = true;
  show('search-status', status);
  show('search-error', error);
}

function result({ text, score, cut }) {
  const shown = text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  const passage = element('div', {}, element('div', { className: 'text', dir: 'auto' }, shown));
  if (cut) passage.append(element('span', { className: 'note' }, 'Only its start was read.'));
  const figure = element('data', { className: 'score', value: score }, score.toFixed(2));
  figure.style.setProperty('--share', `${100 * Math.max(score, 0)}%`);
  return element('li', {}, passage, figure);
}
