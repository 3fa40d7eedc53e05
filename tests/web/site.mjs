// The page and a mock of the model hub, each at an origin of its own on this machine.
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { basename, extname, join } from 'node:path';

const MODEL = '/sentence-transformers/all-MiniLM-L6-v2/resolve/main/';
const TYPES = {
  '.html': 'text/html',
  '.css': 'text/css',
  '.js': 'text/javascript',
  '.wasm': 'application/wasm',
};

async function listen(answer) {
  const server = createServer(({ url }, response) => {
    answer(url, response).catch(() => response.writeHead(404).end());
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

export async function serve(pageFolder, modelFolder) {
  const site = {
    // The files that the hub has been asked for.
    downloads: [],
    // If set, it answers for the weights: `(response, bytes) => ...`.
    mishap: null,
  };

  const hub = await listen(async (url, response) => {
    const name = basename(url);
    response.setHeader('Access-Control-Allow-Origin', '*');
    // Like the real one, it sends the browser on to where the bytes are.
    if (url === MODEL + name) return response.writeHead(302, { Location: `/files/${name}` }).end();
    if (url !== `/files/${name}`) return response.writeHead(404).end();
    site.downloads.push(name);
    const bytes = await readFile(join(modelFolder, name));
    if (site.mishap && name === 'model.safetensors') site.mishap(response, bytes);
    else response.end(bytes);
  });

  site.address = await listen(async (url, response) => {
    const name = basename(url) || 'index.html';
    let body = await readFile(join(pageFolder, name));
    if (name === 'index.html') body = String(body).replaceAll('https://huggingface.co', hub);
    response.writeHead(200, { 'Content-Type': TYPES[extname(name)] }).end(body);
  });
  return site;
}
