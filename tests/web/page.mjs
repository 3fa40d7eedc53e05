// node page.mjs PAGE MODEL CHROMIUM [FLAG]...: uses the page in the folder PAGE as a visitor would.
// MODEL is the folder that reference.py has written.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { serve } from './site.mjs';

// Only `require` looks in NODE_PATH.
const { chromium } = createRequire(import.meta.url)('playwright-core');

const TOLERANCE = 1e-5;
const RANKS = 8;
const PHONE = { width: 320, height: 640 };

const [pageFolder, modelFolder, executablePath, ...args] = process.argv.slice(2);
const read = (name) => readFileSync(join(modelFolder, name));
const [weights, tokenizer] = [read('model.safetensors'), read('tokenizer.json')];
const { passages, queries, cosines } = JSON.parse(read('expected.json'));
const site = await serve(pageFolder, modelFolder);
const browser = await chromium.launch({
  executablePath,
  args,
  chromiumSandbox: process.getuid?.() !== 0,
});
after(() => browser.close());

// Runs in the page. It counts compilations, can lose the GPU in one, and lacks f16 as many phones do.
function watchGpu() {
  globalThis.compiled = 0;
  const { createComputePipeline } = GPUDevice.prototype;
  GPUDevice.prototype.createComputePipeline = function (descriptor) {
    globalThis.compiled++;
    if (globalThis.loseGpu) this.destroy();
    return createComputePipeline.call(this, descriptor);
  };
  Object.defineProperty(GPUAdapter.prototype, 'features', { value: new Set() });
}

// A first visit from a phone. `prepare` runs in the page before its own scripts.
async function visit(t, prepare = () => {}) {
  const page = await browser.newPage({ viewport: PHONE });
  const uncaught = [];
  page.on('pageerror', (error) => uncaught.push(error));
  page.setDefaultTimeout(200_000);
  t.after(async () => {
    await page.close();
    assert.deepEqual(uncaught, []);
  });
  await page.addInitScript(watchGpu);
  await page.addInitScript(prepare);
  await page.goto(site.address);
  return page;
}

// Waits for the text. An error that the page shows instead fails the test at once.
async function sees(page, text) {
  const [wanted, error] = [page.getByText(text), page.getByRole('alert').filter({ hasText: /./ })];
  await wanted.or(error).filter({ visible: true }).first().waitFor();
  assert(await wanted.isVisible(), `no ${text}, but: ${await error.allTextContents()}`);
  const overflow = () =>
    document.documentElement.scrollWidth - document.documentElement.clientWidth;
  assert.equal(await page.evaluate(overflow), 0, 'the page scrolls sideways');
}

const press = (page, name) => page.getByRole('button', { name }).press('Enter');
const ask = (page, query) => page.getByRole('searchbox').fill(query);
// As one paste: `fill` would enter the lines one by one.
const give = (page, lines) =>
  page.getByLabel('Passages to search').evaluate((box, text) => {
    box.value = text;
    box.dispatchEvent(new Event('input'));
  }, lines.join('\n'));
const choose = (page, label, name, buffer) =>
  page.getByLabel(label).setInputFiles({ name, mimeType: '', buffer });

async function results(page) {
  await page.locator('#results[aria-busy=false]').waitFor({ state: 'attached' });
  return page.locator('#results li').evaluateAll((items) =>
    items.map((item) => ({
      text: item.querySelector('.text').textContent,
      score: Number(item.querySelector('data').value),
    })),
  );
}

// Checks the results for a query against the reference, and gives the worst difference.
function compare(shown, query) {
  const expected = cosines[queries.indexOf(query)];
  const best = expected.toSorted((a, b) => b - a);
  assert.equal(new Set(shown.map(({ text }) => text)).size, RANKS);
  const errors = shown.flatMap(({ text, score }, rank) => {
    const isShown = (x) => x === text || (text.endsWith('…') && x.startsWith(text.slice(0, -1)));
    return [score - expected[passages.findIndex(isShown)], score - best[rank]];
  });
  const worst = Math.max(...errors.map(Math.abs));
  assert(worst < TOLERANCE, `${worst} from the reference for ${query}: ${JSON.stringify(shown)}`);
  return worst;
}

test('without a GPU, the page says why', async (t) => {
  const lacks = [
    [() => delete Navigator.prototype.gpu, /needs WebGPU/],
    [() => (GPU.prototype.requestAdapter = async () => null), /found no GPU/],
    [() => Object.defineProperty(globalThis, 'isSecureContext', { value: false }), /HTTPS/],
  ];
  for (const [prepare, message] of lacks) {
    const page = await visit(t, prepare);
    await sees(page, message);
    for (const name of ['Download', 'Run the benchmark']) {
      assert(await page.getByRole('button', { name }).isDisabled());
    }
  }
});

// A software GPU compiles slowly and keeps nothing, so one visitor does everything.
test('a visitor', async (t) => {
  const page = await visit(t);
  const compiled = () => page.evaluate(() => globalThis.compiled);
  const stores = () => page.evaluate(() => caches.keys());
  let kernels;
  // Each builds on the last, so after a failure the rest would only time out.
  async function step(name, body) {
    let passed = false;
    await t.test(name, (t) => body(t).then(() => (passed = true)));
    assert(passed, 'the remaining steps were not run');
  }

  await step('downloads nothing unasked', async () => {
    await page.getByRole('button', { name: /Download.*91 MB/, disabled: false }).waitFor();
    await ask(page, 'a bird');
    assert.deepEqual(site.downloads, []);
  });

  await step('sees the progress of a download, and can cancel it', async () => {
    site.mishap = (response, bytes) =>
      response
        .writeHead(200, { 'Content-Length': bytes.length })
        .write(bytes.subarray(0, bytes.length / 2));
    await press(page, 'Download');
    await page.waitForFunction(() => document.querySelector('#loader progress').value === 0.5);
    await sees(page, /\d [kM]B of \d+ [kM]B/);
    await press(page, 'Cancel');
    await sees(page, 'The model is not loaded yet');
    assert.equal(await page.locator('#loader-status:focus').count(), 1);
  });

  await step('is told why a download failed, which is not saved', async () => {
    const mishaps = [
      [(response) => response.writeHead(503).end(), /download failed: HTTP 503 for model/],
      [(response) => response.end('<h1>Sign in</h1>'), /\(16 bytes\) is not the model's weights/],
      [(response) => response.write('half', () => response.destroy()), /download failed/],
    ];
    for (const [mishap, message] of mishaps) {
      site.mishap = mishap;
      await press(page, 'Download');
      await sees(page, message);
    }
    site.mishap = null;
    assert.deepEqual(await stores(), []);
  });

  await step('is told when the GPU is lost', async () => {
    await page.evaluate(() => (globalThis.loseGpu = true));
    await press(page, 'Download');
    await sees(page, /The model could not run.*reload/);
    // Now the upload itself fails, which is no fault of the file.
    await press(page, 'Download');
    await sees(page, /The model could not run \(cannot make/);
  });

  await step('comes back to results, with no second download', async () => {
    site.downloads = [];
    await page.reload();
    await sees(page, 'from the copy that this browser saved');
    await sees(page, /Searched 14 passages in [\d.]+ m?s/);
    assert.deepEqual(site.downloads, []);
    kernels = await compiled();
    assert(kernels > 0 && kernels <= 32, `${kernels} kernels`);
  });

  await step('gets the scores and ranks of transformers', async (t) => {
    await give(page, [' ', ...passages, '', passages[0]]);
    let worst = 0;
    for (const query of queries) {
      await ask(page, query);
      worst = Math.max(worst, compare(await results(page), query));
      await sees(page, `Searched ${passages.length} passages`);
    }
    t.diagnostic(`cosines are within ${worst.toExponential(1)}, from ${kernels} kernels`);
  });

  await step('never sees the answer to an older query', async () => {
    const changes = await page.evaluate(
      async (typed) => {
        const [box, list] = [document.querySelector('#query'), document.querySelector('#results')];
        let changes = 0;
        new MutationObserver(() => changes++).observe(list, { childList: true });
        for (const query of typed) {
          box.value = query;
          box.dispatchEvent(new Event('input'));
          // The first search starts meanwhile, but no GPU can answer within one task.
          for (let turn = 0; turn < 20; turn++) await null;
        }
        while (list.ariaBusy === 'true') await new Promise(requestAnimationFrame);
        return changes;
      },
      ['a', 'a b', 'a bi', 'a bird'],
    );
    assert.equal(changes, 1);
    compare(await results(page), 'a bird');
  });

  await step('waits only for the line that is new', async () => {
    await give(page, [...passages, 'a bird']);
    assert.equal((await results(page))[0].text, 'a bird');
    await sees(page, 'Reading 1 new one');
  });

  await step('is told of too much text', async () => {
    await give(page, ['x'.repeat(50_000), 'a bird']);
    await ask(page, 'y'.repeat(50_000));
    assert.equal((await results(page)).length, 2);
    await sees(page, /^Only its start was read/);
    await sees(page, 'The query is long');
    // A thousand passages would take too long here.
    await page.evaluate(async () => {
      const { Limits } = await import('/web.js');
      Object.defineProperty(Limits.prototype, 'passages', { value: 2 });
    });
    await give(page, ['x', 'y', 'z']);
    await sees(page, /Searched 2 passages.*leaves out the last 1\./);
  });

  await step('is told of too little', async () => {
    await ask(page, ' ');
    await sees(page, 'Type what you are looking for');
    assert.deepEqual(await results(page), []);
    await press(page, 'Clear');
    await sees(page, 'Add some passages');
  });

  await step('can remove the model', async () => {
    await press(page, 'Remove the model');
    await sees(page, 'Load the model to see results');
    await sees(page, 'The model is gone');
    assert.deepEqual(await stores(), []);
  });

  await step('is told what is wrong with a file', async () => {
    await page.getByText('Or choose files').click();
    await choose(page, 'Tokenizer', 'tokenizer.json', tokenizer);
    await sees(page, 'Now choose the weights');
    const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 1\n`;
    const wrongWeights = [
      ['pointer', Buffer.from(pointer), /pointer \(126 bytes\) is not.*Git LFS/],
      ['cut', weights.subarray(0, 20_000), /cut \(20 kB\) is not.*cut short/],
      ['empty', Buffer.alloc(0), /empty \(0 bytes\) is not the model's weights/],
      ['other', read('other.safetensors'), /has no embeddings.word_embeddings/],
    ];
    for (const [name, bytes, message] of wrongWeights) {
      await choose(page, 'Weights', name, bytes);
      await sees(page, message);
    }
    await choose(page, 'Tokenizer', 'config.json', read('config.json'));
    await sees(page, /config.json .* is not the model's tokenizer/);
    await page.getByLabel('Weights').setInputFiles(join(modelFolder, 'model.safetensors'));
    const another = JSON.parse(tokenizer);
    another.model.vocab.warptile = Object.keys(another.model.vocab).length;
    await choose(page, 'Tokenizer', 'another.json', Buffer.from(JSON.stringify(another)));
    await sees(page, 'These files are of different models');
  });

  await step('needs no hub with the right files', async () => {
    await give(page, ['?']);
    await ask(page, 'a bird');
    await choose(page, 'Tokenizer', 'tokenizer.json', tokenizer);
    await sees(page, 'Searched 1 passage in');
    const [{ score }] = await results(page);
    assert(Math.abs(score - cosines[queries.indexOf('a bird')][passages.indexOf('?')]) < TOLERANCE);
    assert.deepEqual(site.downloads, []);
  });

  await step('can search even if the browser will not save the download', async () => {
    await page.evaluate(() => {
      Cache.prototype.put = () => Promise.reject(new DOMException('', 'QuotaExceededError'));
    });
    await press(page, 'Remove the model');
    await press(page, 'Download');
    await sees(page, 'would not save it');
    await sees(page, 'Searched 1 passage in');
  });

  await step('has compiled nothing more for any text', async () => {
    assert.equal(await compiled(), kernels);
  });

  // `scripts/web test` runs it to the end.
  await step('can start the benchmark', async () => {
    await press(page, 'Run the benchmark');
    await sees(page, 'Multiplying');
  });
});
