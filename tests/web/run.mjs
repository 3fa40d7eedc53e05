// node run.mjs DAWN.node FOLDER [QUERY]: runs the benchmark of the page in FOLDER on Chrome's WebGPU,
// which is Dawn, with no browser around it. The query is the page's, such as `?verify=2/8`.
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';

const [addon, folder, query = ''] = process.argv.slice(2);
const dawn = createRequire(import.meta.url)(resolve(addon));

// wgpu looks for a window before it looks for a GPU.
Object.assign(globalThis, dawn.globals, { Window: class {}, window: globalThis });
Object.defineProperty(globalThis, 'navigator', { value: { gpu: dawn.create([]) } });

// wgpu lists features by a method of sets that the addon leaves out.
const features = dawn.globals.GPUSupportedFeatures.prototype;
features.values ??= function values() {
  return new Set(this.keys()).values();
};

// Node would leave while we await the GPU.
setInterval(() => {}, 1000);

const glue = await readFile(join(folder, 'web.js'), 'base64');
const { default: instantiate, Gpu } = await import(`data:text/javascript;base64,${glue}`);
// The module's address is all of its text, which would drown a stack trace.
process.on('uncaughtException', ({ message }) => finish(`failed: ${message}`));
await instantiate({ module_or_path: await readFile(join(folder, 'web_bg.wasm')) });

const gpu = await Gpu.open();
console.log(gpu.name);
await gpu.multiply(({ type, size, kernel, milliseconds, gigaflops }) => {
  console.log(
    `${type}  ${size}³  ${kernel}  ${milliseconds.toFixed(2)} ms  ${gigaflops.toFixed(2)} GFLOP/s`,
  );
});
for (const part of new URLSearchParams(query).getAll('verify')) {
  const { text, passed } = await gpu.verify(part, () => {});
  console.log(text);
  if (!passed) finish('failed: some cases of the conformance suite are wrong');
}
finish('passed');

function finish(verdict) {
  console.log(`warptile ${verdict}`);
  process.exit(verdict === 'passed' ? 0 : 1);
}
