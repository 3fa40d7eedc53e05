//! Sentence embeddings with all-MiniLM-L6-v2 in `f16`, as one graph from token numbers to unit vectors.
//!
//! ```sh
//! hf download sentence-transformers/all-MiniLM-L6-v2 model.safetensors tokenizer.json --local-dir minilm
//! cargo run --release --example minilm -- minilm [--backend cuda|wgpu|cpu] [SENTENCE]..
//! ```
//!
//! It prints a vector for each sentence, after checking them against the same model in `f64`.

mod bert;
mod weights;

use std::{env, fs, path::Path, time::Instant};

use bert::{Bert, Room};
use tokenizers::{EncodeOptions, Override};
use warptile::{BackendKind, Device, Element, f16};
use weights::Weights;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// For one run of the graph. More sentences take more runs.
const MOST_TOKENS: usize = 512;
const TOLERANCE: f32 = 1e-3;
const SENTENCES: [&str; 3] = [
    "A dog runs along the beach.",
    "At the seaside, a puppy is chasing the waves.",
    "Interest rates rose again in the third quarter.",
];

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let (folder, options, sentences) = match &arguments[..] {
        [folder, "--backend", name, rest @ ..] => {
            (folder, Device::options().backend(name.parse()?), rest)
        }
        [folder, rest @ ..] => (folder, Device::options(), rest),
        [] => return Err("give the folder that has model.safetensors and tokenizer.json".into()),
    };
    let sentences = if sentences.is_empty() { &SENTENCES } else { sentences };
    let read = |name| {
        let path = Path::new(folder).join(name);
        fs::read(&path).map_err(|why| format!("cannot read {}: {why}", path.display()))
    };
    let (weights, tokenizer) = (read("model.safetensors")?, read("tokenizer.json")?);
    let tokenizer =
        tokenizers::from_bytes(tokenizer).map_err(|why| format!("tokenizer.json: {why}"))?;
    let mut unpadded = EncodeOptions::default();
    unpadded.padding = Override::Off;
    let encodings = tokenizer.encode(sentences, &unpadded).wait()?;
    let tokens: Vec<&[u32]> = encodings.iter().map(|encoding| encoding.ids()).collect();

    let (device, cpu) = (options.open()?, Device::options().backend(BackendKind::Cpu).open()?);
    let total: usize = tokens.iter().map(|x| x.len()).sum();
    let room = Room { sentences: tokens.len().min(MOST_TOKENS), tokens: total.min(MOST_TOKENS) };
    let mut model = bind::<f16>(&device, &weights, room)?;
    embed(&mut model, &tokens)?;
    let start = Instant::now();
    let vectors = embed(&mut model, &tokens)?;
    eprintln!("{total} tokens in {:.2?} on {}", start.elapsed(), device.info());

    let reference = embed(&mut bind::<f64>(&cpu, &weights, room)?, &tokens)?;
    let errors = vectors.iter().zip(reference).map(|(x, y)| (x - y).abs());
    let worst = errors.max_by(f32::total_cmp).unwrap_or(0.0);
    eprintln!("at most {worst:.1e} from the same model in f64");
    if worst > TOLERANCE || worst.is_nan() {
        return Err(format!("that is more than {TOLERANCE}").into());
    }
    let width = vectors.len() / sentences.len();
    for (sentence, vector) in sentences.iter().zip(vectors.chunks(width)) {
        let similarity: f32 = vector.iter().zip(&vectors).map(|(x, y)| x * y).sum();
        eprintln!("{similarity:6.3} like the first: {sentence:?}");
        println!("{vector:?}");
    }
    Ok(())
}

fn bind<T: Element>(device: &Device, file: &[u8], room: Room) -> Result<Bert> {
    let weights = Weights::<T>::load(device, file);
    Bert::new(&weights.map_err(|why| format!("model.safetensors: {why}"))?, room)
}

/// A unit vector for each sentence.
fn embed(model: &mut Bert, mut sentences: &[&[u32]]) -> Result<Vec<f32>> {
    let mut vectors = vec![];
    while !sentences.is_empty() {
        let count = model.run(sentences)?;
        vectors.extend(model.vectors.view().rows(..count)?.to_vec()?);
        sentences = &sentences[count..];
    }
    Ok(vectors)
}
