// node run.mjs DAWN.node FOLDER [QUERY]: runs the page in FOLDER on Chrome's WebGPU, which is Dawn,
// with no browser around it. It prints what the page logs, and its status is the page's verdict.
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';

const [addon, folder, query = ''] = process.argv.slice(2);
const dawn = createRequire(import.meta.url)(resolve(addon));

// The page only writes to its elements.
class Element {
  appendChild(child) {
    return child;
  }
  toggleAttribute() {}
}

class Window {
  static [Symbol.hasInstance](object) {
    return object === globalThis;
  }
}

Object.assign(globalThis, dawn.globals, {
  Window,
  window: globalThis,
  document: { getElementById: () => new Element(), createElement: () => new Element() },
  location: { search: query },
});
Object.defineProperty(globalThis, 'navigator', { value: { gpu: dawn.create([]) } });

// wgpu lists features by a method of sets that the addon leaves out.
const features = dawn.globals.GPUSupportedFeatures.prototype;
features.values ??= function values() {
  return new Set(this.keys()).values();
};

const print = console.log;
console.log = console.error = (line) => {
  print(line);
  const verdict = /^warptile (passed|failed)/.exec(line)?.[1];
  if (verdict) process.exit(verdict === 'passed' ? 0 : 1);
};
// Node would leave while the page awaits the GPU.
setInterval(() => {}, 1000);

const glue = await readFile(join(folder, 'web.js'), 'base64');
const page = await import(`data:text/javascript;base64,${glue}`);
await page.default({ module_or_path: await readFile(join(folder, 'web_bg.wasm')) });
