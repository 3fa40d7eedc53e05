// The benchmark and the conformance suite. With `?verify` in its address the page runs both as it opens,
// and with `?verify=2/8` or `?verify=attention` only that part of the suite.
import { advance, byId, element, fail, show } from './dom.js';

export function startBenchmark(gpu) {
  console.log(gpu.name);
  setBusy(false);
  byId('multiply').onclick = () => run(() => multiply(gpu));
  byId('verify').onclick = () => run(() => verify(gpu, ''));
  const parts = new URLSearchParams(location.search).getAll('verify');
  if (parts.length === 0) return;
  run(async () => {
    await multiply(gpu);
    for (const part of parts) await verify(gpu, part);
  });
}

async function multiply(gpu) {
  let best = 0;
  byId('rows').replaceChildren();
  show('benchmark-status', 'Multiplying…');
  await gpu.multiply(({ type, size, kernel, milliseconds, gigaflops, exact }) => {
    const figures = [milliseconds.toFixed(2), gigaflops.toFixed(2)];
    const cells = [type, `${size}³`, kernel, ...figures, exact ? 'exact' : 'wrong'];
    console.log(cells.join('  '));
    byId('rows').append(element('tr', {}, ...cells.map((text) => element('td', {}, text))));
    byId('trials').hidden = false;
    if (exact) best = Math.max(best, gigaflops);
    show('best', `${best.toFixed(2)} GFLOP/s`);
  });
  show('benchmark-status', 'Every result is exact.');
}

async function verify(gpu, part) {
  show('report', '');
  const { text, passed } = await gpu.verify(part, (done, total) => {
    show('benchmark-status', `Checked ${done} of ${total} kernels…`);
    advance('benchmark-progress', done, total);
  });
  show('report', text);
  console.log(text);
  if (!passed) throw new Error('some cases of the conformance suite are wrong');
  show('benchmark-status', 'The conformance suite passes.');
}

async function run(job) {
  if (!byId('benchmark-progress').hidden) return;
  setBusy(true);
  show('benchmark-error', '');
  try {
    await job();
    // `scripts/web` waits for this line, or for that of `fail`.
    console.log('warptile passed');
  } catch (error) {
    show('benchmark-status', '');
    fail('benchmark-error', `It failed: ${error.message}`);
  }
  setBusy(false);
}

function setBusy(busy) {
  // A button that is `disabled` would lose the keyboard's focus.
  byId('multiply').ariaDisabled = byId('verify').ariaDisabled = busy;
  byId('benchmark-progress').hidden = !busy;
  advance('benchmark-progress');
}
