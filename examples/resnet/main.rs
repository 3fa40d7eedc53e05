//! Classifies an image with ResNet-18 in `f16`, as one graph from its bytes to its logits.
//!
//! ```sh
//! hf download timm/resnet18.a1_in1k model.safetensors --local-dir resnet
//! cargo run --release --example resnet -- resnet/model.safetensors cat.jpg
//! ```
//!
//! `check.py`, beside this, compares its logits with PyTorch's.

mod network;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result};
use clap::Parser;
use image::{DynamicImage, ImageDecoder, ImageReader, imageops::FilterType};
use network::{ResNet, SIDE};
use safetensors::SafeTensors;
use warptile::{BackendKind, Device};

#[derive(Parser)]
#[command(about = "Prints the five likeliest of ImageNet's classes for an image")]
struct Args {
    /// The safetensors file of timm's resnet18
    model: PathBuf,
    /// A JPEG or a PNG. Its middle square is classified
    image: PathBuf,
    /// The classes' names, a line each, to print beside their numbers
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// cuda, wgpu or cpu [default: the best]
    #[arg(long)]
    backend: Option<BackendKind>,
    /// Print all the logits instead
    #[arg(long)]
    logits: bool,
}

/// Upright, even if the camera was not.
fn read_pixels(path: &Path) -> Result<Vec<u8>> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image
        .resize_to_fill(SIDE as u32, SIDE as u32, FilterType::CatmullRom)
        .into_rgb8()
        .into_raw())
}

fn main() -> Result<()> {
    let args = Args::parse();
    let reading = |path: &Path| format!("cannot read {}", path.display());
    let pixels = read_pixels(&args.image).with_context(|| reading(&args.image))?;
    let labels = args.labels.map(|path| fs::read_to_string(&path).with_context(|| reading(&path)));
    let labels = labels.transpose()?.unwrap_or_default();
    let file = fs::read(&args.model).with_context(|| reading(&args.model))?;
    let file = SafeTensors::deserialize(&file).with_context(|| reading(&args.model))?;

    let device =
        args.backend.into_iter().fold(Device::options(), |x, kind| x.backend(kind)).open()?;
    let mut network = ResNet::new(&device, &file)?;
    network.classify(&pixels)?;
    let start = Instant::now();
    let logits = network.classify(&pixels)?;
    eprintln!("classified in {:.2?} on {}", start.elapsed(), device.info());
    if args.logits {
        println!("{logits:?}");
        return Ok(());
    }
    let mut ranked: Vec<_> = logits.into_iter().enumerate().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let odds = |logit: f32| (logit - ranked[0].1).exp();
    let total: f32 = ranked.iter().map(|&(_, logit)| odds(logit)).sum();
    for &(class, logit) in ranked.iter().take(5) {
        let label = labels.lines().nth(class).unwrap_or_default();
        println!("{:5.1}% {class:>4} {label}", 100.0 * odds(logit) / total);
    }
    Ok(())
}
