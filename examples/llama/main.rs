//! Generates text with a Llama model, from a GGUF file or a folder of safetensors.
//!
//! ```sh
//! hf download HuggingFaceTB/SmolLM2-135M-Instruct config.json model.safetensors tokenizer.json --local-dir smol
//! cargo run --release --example llama -- smol "The capital of France is"
//! ```
//!
//! `check.py`, beside this, compares its logits with those of `transformers`.

mod files;
mod model;
#[cfg(test)]
mod tests;

use std::{
    io::{self, Write},
    path::PathBuf,
    time::Instant,
};

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use files::Checkpoint;
use model::Llama;
use tokenizers::{DecodeOptions, EncodeOptions};
use warptile::{BackendKind, Device};

#[derive(Parser)]
#[command(about = "Generates text with a Llama model, always taking the likeliest token")]
struct Args {
    /// A GGUF file, or a folder with config.json and safetensors
    model: PathBuf,
    /// The text to go on from. Write out any chat template
    #[arg(default_value = "The capital of France is")]
    prompt: String,
    /// The most tokens to generate
    #[arg(long, default_value = "128", value_parser = clap::value_parser!(u16).range(1..))]
    tokens: u16,
    /// cuda, wgpu or cpu [default: the best]
    #[arg(long)]
    backend: Option<BackendKind>,
    /// [default: tokenizer.json in the folder, or beside the file]
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<PathBuf>,
    /// Print the logits that each token is chosen from, a line each, in place of the text
    #[arg(long)]
    logits: bool,
    /// Only time a prompt of 512 tokens, and generating from an empty one. It needs no tokenizer
    #[arg(long, conflicts_with_all = ["prompt", "logits", "tokenizer"])]
    bench: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let device =
        args.backend.into_iter().fold(Device::options(), |x, kind| x.backend(kind)).open()?;
    let checkpoint = Checkpoint::open(&args.model)?;
    eprintln!("on {}", device.info());
    if args.bench {
        bench(&device, checkpoint, args.tokens.into())
    } else {
        generate(&device, checkpoint, &args)
    }
}

fn generate(device: &Device, checkpoint: Checkpoint, args: &Args) -> Result<()> {
    let beside = if args.model.is_dir() { args.model.join("x") } else { args.model.clone() };
    let path = args.tokenizer.clone().unwrap_or(beside.with_file_name("tokenizer.json"));
    let tokenizer = tokenizers::from_file(&path)
        .map_err(|why| anyhow!("cannot read {}: {why}; see --tokenizer", path.display()))?;
    let encoded = tokenizer.encode(&[args.prompt.as_str()][..], &EncodeOptions::default()).wait();
    let prompt = encoded.map_err(|why| anyhow!(why))?[0].ids().to_vec();
    ensure!(!prompt.is_empty(), "the prompt is empty");

    let (ends, most) = (checkpoint.config.ends.clone(), usize::from(args.tokens));
    let mut model = Llama::new(device, checkpoint, prompt.len(), most)?;
    let (mut text, mut out) =
        (tokenizer.decode_stream(prompt.clone(), DecodeOptions::default()), io::stdout());
    let start = Instant::now();
    let mut token = model.read(&prompt)?;
    let (reading, start, mut steps) = (start.elapsed(), Instant::now(), 0);
    loop {
        if args.logits {
            writeln!(out, "{:?}", model.logits()?)?;
        } else if let Some(piece) = text.step(&[token]).map_err(|why| anyhow!(why))? {
            write!(out, "{piece}").and_then(|()| out.flush())?;
        }
        if steps + 1 == most || ends.contains(&token) {
            break;
        }
        (token, steps) = (model.step()?, steps + 1);
    }
    eprintln!();
    report("prompt", prompt.len(), reading.as_secs_f64());
    report("generating", steps, start.elapsed().as_secs_f64());
    Ok(())
}

/// As `llama-bench -p 512 -n 128` does, but each time is the median of five runs, after one more.
fn bench(device: &Device, checkpoint: Checkpoint, tokens: usize) -> Result<()> {
    let prompt: Vec<_> = (0..512).map(|i| i * 7919 % checkpoint.config.vocabulary as u32).collect();
    let mut model = Llama::new(device, checkpoint, prompt.len(), tokens)?;
    let mut time = |name, count, run: &dyn Fn(&mut Llama) -> Result<()>| {
        let mut once = |_| {
            let start = model.forget().map(|()| Instant::now())?;
            run(&mut model).map(|()| start.elapsed())
        };
        let mut times = (0..6).map(&mut once).collect::<Result<Vec<_>>>()?;
        times[1..].sort();
        report(name, count, times[3].as_secs_f64());
        ensure!(model.logits()?.iter().all(|x| x.is_finite()), "the logits are not finite");
        Ok(())
    };
    time("prompt", prompt.len(), &|model| model.read(&prompt).map(drop))?;
    time("generating", tokens, &|model| (0..tokens).try_for_each(|_| model.step().map(drop)))
}

fn report(name: &str, tokens: usize, seconds: f64) {
    eprintln!("{name}: {tokens} tokens in {seconds:.3} s, {:.1} tokens/s", tokens as f64 / seconds);
}
