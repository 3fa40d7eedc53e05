// The card that gets the model: from the hub, from an earlier visit, or from the visitor's files.
import { advance, byId, show } from './dom.js';
import { duration, size } from './format.js';
import * as hub from './hub.js';
import { Model } from './model.js';
import { useModel } from './search.js';

const FILES = ['weights', 'tokenizer'];
const urls = FILES.map((file) => byId(`${file}-link`).href);
const pickers = FILES.map((file) => byId(`${file}-file`));
const NOT_LOADED = byId('loader-status').textContent;

export async function startLoader(gpu) {
  async function load(getFiles, keep = async () => '') {
    show('loader-error', '');
    try {
      const files = await getFiles();
      enter('loading', 'Copying the weights to your GPU…');
      const start = performance.now();
      const model = await Model.open(gpu, ...files);
      enter('loading', 'Compiling kernels for your GPU…');
      const [note] = await Promise.all([keep(files), model.compile()]);
      enter('ready', `The model is ready, after ${duration(performance.now() - start)}. ${note}`);
      useModel(model);
    } catch (error) {
      enter('idle', NOT_LOADED);
      if (error.name !== 'AbortError') show('loader-error', error.message);
    }
  }

  byId('download').onclick = () => load(download, save);
  byId('remove').onclick = remove;
  for (const picker of pickers) {
    // Or choosing a mended file of the same name would be no change.
    picker.onclick = () => void (picker.value = '');
    picker.onchange = () => {
      const files = pickers.map(({ files }) => files[0]);
      const missing = FILES[files.indexOf(undefined)];
      if (missing) show('loader-status', `Now choose the ${missing} too.`);
      else load(() => files);
    };
  }

  const saved = await Promise.all(urls.map(hub.saved));
  byId('sources').disabled = false;
  if (saved.every(Boolean)) {
    load(
      () => saved,
      () => 'It came from the copy that this browser saved.',
    );
  }
}

async function download() {
  const stop = new AbortController();
  byId('cancel').onclick = () => stop.abort();
  enter('downloading', 'Downloading the model…');
  try {
    const [weightsUrl, tokenizerUrl] = urls;
    const tokenizer = await hub.download(tokenizerUrl, stop.signal);
    const weights = await hub.download(weightsUrl, stop.signal, (received, total) => {
      advance('loader-progress', received, total);
      show('received', total ? `${size(received)} of ${size(total)}` : size(received));
    });
    return [weights, tokenizer];
  } catch (error) {
    stop.signal.throwIfAborted();
    const advice = 'Check your connection and try again, or choose the files yourself.';
    throw new Error(`The download failed: ${error.message}. ${advice}`, { cause: error });
  }
}

async function save(files) {
  try {
    await Promise.all(files.map((file, i) => hub.save(urls[i], file)));
    return 'This browser has saved it for your next visit.';
  } catch {
    return 'This browser would not save it, so your next visit must download it again.';
  }
}

async function remove() {
  useModel(null);
  for (const picker of pickers) picker.value = '';
  await hub.forget();
  enter('idle', 'The model is gone from your GPU and from this browser.');
}

// The state is 'idle', 'downloading', 'loading' or 'ready'.
function enter(state, status) {
  show('loader-status', status);
  // The control that has the keyboard's focus is about to vanish.
  if (byId('loader').contains(document.activeElement)) byId('loader-status').focus();
  byId('sources').hidden = state !== 'idle';
  byId('cancel').hidden = state !== 'downloading';
  byId('loading').hidden = state === 'idle' || state === 'ready';
  byId('remove').hidden = state !== 'ready';
  advance('loader-progress');
  show('received', '');
}
