// Opens the GPU, and starts each part of the page.
import { startBenchmark } from './benchmark.js';
import { fail, show } from './dom.js';
import { startLoader } from './loader.js';
import instantiate, { Gpu } from './web.js';

async function openGpu() {
  if (!isSecureContext) {
    throw new Error('Browsers offer WebGPU only over HTTPS or on localhost. Open this page there.');
  }
  if (!navigator.gpu) {
    throw new Error(
      'This page needs WebGPU, which this browser does not offer. ' +
        'Try an up-to-date Chrome, Edge, Firefox or Safari.',
    );
  }
  const adapter = await navigator.gpu.requestAdapter();
  if (!adapter) {
    throw new Error(
      'This browser has WebGPU, but found no GPU that it can use. ' +
        'Turn on graphics acceleration in its settings, or try another browser or device.',
    );
  }
  try {
    await instantiate();
    const gpu = await Gpu.open();
    show('device', describe(adapter.info));
    return gpu;
  } catch (error) {
    throw new Error(`warptile could not start on this GPU: ${error.message}`, { cause: error });
  }
}

function describe({ description, vendor, architecture, isFallbackAdapter }) {
  const name = description || `${vendor} ${architecture}`.trim() || 'unnamed';
  return `Your GPU: ${name}${isFallbackAdapter ? '. It is imitated in software, so expect it to be slow' : ''}.`;
}

// A panic in Rust ends here.
addEventListener('error', ({ message }) => show('page-error', `${message}. Reload the page.`));

try {
  const gpu = await openGpu();
  startLoader(gpu);
  startBenchmark(gpu);
} catch (error) {
  show('device', '');
  show('loader-status', 'The model cannot run without a GPU.');
  fail('page-error', error.message);
}
