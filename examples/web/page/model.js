// MiniLM over strings. The tokenizer is Hugging Face's, and all that follows it is in search.rs.
import { counted, size } from './format.js';
import { Tokenizer } from './tokenizers.js';
import { Search } from './web.js';

// Far more than fills the model's tokens, and little enough to tokenize between keystrokes.
const MOST_CHARACTERS = 10_000;

// Its methods share the GPU's tensors, so each must end before the next is called.
export class Model {
  limits = Search.limits();
  #tokenizer;
  #search;
  // By their text, so that an edit embeds only the lines that it changes.
  #known = new Map();
  #indexed = [];

  static async open(gpu, weightsFile, tokenizerFile) {
    const model = new Model();
    model.#tokenizer = await readTokenizer(tokenizerFile);
    model.#search = await readWeights(gpu, weightsFile);
    const [tokens, rows] = [model.#tokenizer.get_vocab().size, model.#search.vocabulary];
    if (tokens !== rows) {
      model.free();
      throw new Error(
        `These files are of different models: ${tokenizerFile.name} has ` +
          `${counted(tokens, 'token')}, and ${weightsFile.name} has ${counted(rows, 'token')}.`,
      );
    }
    return model;
  }

  // The browser compiles in the background, and a first result waits for all of it.
  async compile() {
    try {
      await this.#search.embed([this.#tokenize('').ids]);
    } catch (error) {
      this.free();
      throw cannotRun(error);
    }
  }

  // Makes `texts` the passages, and says how many were new. If aborted, it keeps what it has done.
  async index(texts, signal, progress) {
    const passages = texts.map((text) => this.#known.get(text) ?? { text });
    // Deleted lines may come back, but cannot all be kept.
    if (this.#known.size > 2 * this.limits.passages) this.#known.clear();
    for (const passage of passages) this.#known.set(passage.text, passage);
    const fresh = passages.filter(({ vector }) => !vector);
    for (let done = 0; done < fresh.length;) {
      progress(done, fresh.length);
      const next = fresh.slice(done, done + this.limits.sentences);
      for (const passage of next) passage.tokens ??= this.#tokenize(passage.text);
      const vectors = await this.#search.embed(next.map(({ tokens }) => tokens.ids));
      for (const vector of vectors) fresh[done++].vector = vector;
      signal.throwIfAborted();
    }
    const before = this.#indexed;
    if (passages.length !== before.length || passages.some((passage, i) => passage !== before[i])) {
      this.#search.index(passages.map(({ vector }) => vector));
      this.#indexed = passages;
    }
    return fresh.length;
  }

  // The best passages, best first. `cut` says that only the start of a text was read.
  async find(query) {
    const { ids, cut } = this.#tokenize(query);
    const matches = (await this.#search.find(ids)).map(({ passage, score }) => {
      const { text, tokens } = this.#indexed[passage];
      return { text, score, cut: tokens.cut };
    });
    return { matches, cut };
  }

  free() {
    this.#search.free();
  }

  #tokenize(text) {
    const { ids } = this.#tokenizer.encode(text.slice(0, MOST_CHARACTERS));
    // The last token marks the end, so it stays.
    const dropped = ids.splice(this.limits.tokens - 1, ids.length - this.limits.tokens);
    return { ids: Uint32Array.from(ids), cut: dropped.length > 0 || text.length > MOST_CHARACTERS };
  }
}

async function readTokenizer(file) {
  try {
    return new Tokenizer(JSON.parse(await file.text()), {});
  } catch (error) {
    throw wrongFile(file, 'tokenizer', error, 'The right file is tokenizer.json, of 466 kB.');
  }
}

async function readWeights(gpu, file) {
  try {
    return new Search(gpu, new Uint8Array(await file.arrayBuffer()));
  } catch (error) {
    // The fault may be the GPU's, and not the file's.
    await gpu.wait().catch(() => Promise.reject(cannotRun(error)));
    const advice =
      'The right file is model.safetensors, of 91 MB. A smaller one of that name was cut short, ' +
      'or is the pointer that Git leaves when Git LFS is not installed.';
    throw wrongFile(file, 'weights', error, advice);
  }
}

function wrongFile(file, role, cause, advice) {
  const what = `${file.name} (${size(file.size)}) is not the model's ${role}`;
  return new Error(`${what}: ${cause.message}. ${advice}`, { cause });
}

function cannotRun(cause) {
  return new Error(`The model could not run (${cause.message}). Try again, or reload the page.`, {
    cause,
  });
}
