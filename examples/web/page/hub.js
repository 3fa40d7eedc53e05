// Files from the model hub, and the copies of them that the browser keeps.

const CACHE = 'warptile-minilm';

const nameIn = (url) => url.split('/').at(-1);

// It calls `progress(received, total)`, with a total of 0 if the server gives none.
export async function download(url, signal, progress = () => {}) {
  // We keep our own copy, and only of a file that has proved whole.
  const response = await fetch(url, { signal, cache: 'no-store' });
  if (!response.ok) throw new Error(`HTTP ${response.status} for ${nameIn(url)}`);
  const total = Number(response.headers.get('Content-Length'));
  let received = 0;
  const counter = new TransformStream({
    transform(chunk, next) {
      progress((received += chunk.length), total);
      next.enqueue(chunk);
    },
  });
  return new File([await new Response(response.body.pipeThrough(counter)).blob()], nameIn(url));
}

export async function save(url, file) {
  const cache = await caches.open(CACHE);
  await cache.put(url, new Response(file));
}

// A browser that forbids storage has saved nothing, and has nothing to forget.
const nothing = () => undefined;

export async function saved(url) {
  const response = await caches.match(url, { cacheName: CACHE }).catch(nothing);
  return response && new File([await response.blob()], nameIn(url));
}

export const forget = () => caches.delete(CACHE).catch(nothing);
