//! GPT-2's first MLP and its output layer in `f16`, checked against `f64` and timed.
//!
//! `cargo run --release --example gpt2 -- model.safetensors [cuda|wgpu|cpu]`, with the weights of
//! any size of GPT-2 or DistilGPT2. Attention is left out, so the logits predict nothing.

use std::{
    env, fs,
    time::{Duration, Instant},
};

use safetensors::{Dtype, SafeTensors};
use warptile::{Device, Gemm, Map, Norm, Shape, Tensor, acc, bf16, f16, load};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TOKENS: usize = 256;
/// These rows of each result are checked in full.
const CHECKED_ROWS: [usize; 4] = [0, 77, 130, TOKENS - 1];

fn main() -> Result<()> {
    let (path, options) = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [path] => (path.clone(), Device::options()),
        [path, backend] => (path.clone(), Device::options().backend(backend.parse()?)),
        _ => return Err("give the path of model.safetensors, and optionally a backend".into()),
    };
    let bytes = fs::read(&path).map_err(|why| format!("cannot read {path}: {why}"))?;
    let file = SafeTensors::deserialize(&bytes).map_err(|why| format!("{path}: {why}"))?;
    let device = options.open()?;
    println!("{TOKENS} tokens on {}", device.info());
    let weight = |name| upload(&device, &file, name);

    let (words, places) = (weight("wte.weight")?, weight("wpe.weight")?);
    let [_, vocabulary, width] = words.extents();
    // The text is the vocabulary's last words, in order.
    let text = words.view().rows(vocabulary.saturating_sub(TOKENS)..)?;
    let mut x = Tensor::<f16>::zeros(&device, [TOKENS, width])?;
    Map::new(load(text) + places.view().rows(..TOKENS)?).run(&mut x)?;

    let normal = layer_norm(&x, &weight("h.0.ln_2.weight")?, &weight("h.0.ln_2.bias")?)?;
    let (w, bias) = (weight("h.0.mlp.c_fc.weight")?, weight("h.0.mlp.c_fc.bias")?);
    let mut hidden = Tensor::<f16>::zeros(&device, [TOKENS, w.extents()[2]])?;
    let gemm = Gemm::new(&normal, &w).epilogue((acc() + load(&bias)).gelu_tanh());
    let (time, bias) = (measure(&gemm, &mut hidden)?, bias.view().to_f64_vec()?);
    report("bias and GELU", time, &normal, w.t(), &hidden, |sum, _, j| gelu(sum + bias[j]))?;

    let (w, bias) = (weight("h.0.mlp.c_proj.weight")?, weight("h.0.mlp.c_proj.bias")?);
    let mut y = Tensor::<f16>::zeros(&device, [TOKENS, width])?;
    let gemm = Gemm::new(&hidden, &w).epilogue(acc() + load(&bias) + load(&x));
    let (time, bias, x) =
        (measure(&gemm, &mut y)?, bias.view().to_f64_vec()?, x.view().to_f64_vec()?);
    let residual = |sum, i, j| sum + bias[j] + x[i * width + j];
    report("bias and residual", time, &hidden, w.t(), &y, residual)?;

    // The output layer shares the embedding's weights. Its odd width leaves every row unaligned.
    let normal = layer_norm(&y, &weight("ln_f.weight")?, &weight("ln_f.bias")?)?;
    let mut logits = Tensor::<f16>::zeros(&device, [TOKENS, vocabulary])?;
    let time = measure(&Gemm::new(&normal, words.t()), &mut logits)?;
    report("output layer", time, &normal, words.view(), &logits, |sum, _, _| sum)
}

fn upload(device: &Device, file: &SafeTensors, name: &str) -> Result<Tensor<f16>> {
    let found = file.tensor(name).or_else(|_| file.tensor(&format!("transformer.{name}")));
    let tensor = found.map_err(|_| format!("the file has no {name}, so it is no GPT-2"))?;
    let values: Vec<f16> = match tensor.dtype() {
        Dtype::F32 => halves::<f32>(tensor.data()),
        Dtype::F16 => halves::<f16>(tensor.data()),
        Dtype::BF16 => halves::<bf16>(tensor.data()),
        other => return Err(format!("{name} holds {other}, not f32, f16 or bf16").into()),
    };
    Ok(Tensor::from_slice(device, Shape::try_from(tensor.shape())?, &values)?)
}

fn halves<T: bytemuck::Pod + Into<f32>>(bytes: &[u8]) -> Vec<f16> {
    let convert = |x| f16::from_f32(bytemuck::pod_read_unaligned::<T>(x).into());
    bytes.chunks_exact(size_of::<T>()).map(convert).collect()
}

fn layer_norm(x: &Tensor<f16>, gain: &Tensor<f16>, shift: &Tensor<f16>) -> Result<Tensor<f16>> {
    let mut normal = Tensor::zeros(x.device(), x.shape())?;
    Norm::layer(x).weight(gain).bias(shift).run(&mut normal)?;
    Ok(normal)
}

fn gelu(x: f64) -> f64 {
    let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
    0.5 * x * (1.0 + inner.tanh())
}

/// One launch's time by the host's clock, from the first round that takes a tenth of a second.
fn measure(gemm: &Gemm, d: &mut Tensor<f16>) -> Result<Duration> {
    let launch = gemm.bind(&mut *d)?;
    let round = |launches| -> Result<Duration> {
        let start = Instant::now();
        (0..launches).try_for_each(|_| launch.run())?;
        d.device().wait()?;
        Ok(start.elapsed())
    };
    round(1)?;
    let mut launches = 1;
    loop {
        match round(launches)? {
            long if long.as_millis() >= 100 => return Ok(long / launches),
            _ => launches *= 2,
        }
    }
}

/// Checks that `d` is `epilogue` of `x·wᵀ`, and prints a line.
fn report(
    name: &str,
    time: Duration,
    x: &Tensor<f16>,
    w: warptile::View<f16>,
    d: &Tensor<f16>,
    epilogue: impl Fn(f64, usize, usize) -> f64,
) -> Result<()> {
    let ([_, m, n], k) = (d.extents(), x.extents()[2]);
    let (x, w, d) = (x.view().to_f64_vec()?, w.to_vec()?, d.to_vec()?);
    let mut worst = 0f64;
    for (i, j) in CHECKED_ROWS.into_iter().flat_map(|i| (0..n).map(move |j| (i, j))) {
        let terms = x[i * k..][..k].iter().zip(&w[j * k..]).map(|(x, w)| x * w.to_f64());
        let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), x| (sum + x, size + x.abs()));
        let (right, got) = (epilogue(sum, i, j), d[i * n + j].to_f64());
        // One rounding to f16, after sums in f32.
        let allowed = right.abs() / 2048.0 + (1.0 + size) * 1e-5;
        let share = (got - right).abs() / allowed;
        if share > 1.0 || share.is_nan() {
            return Err(format!("{name}: ({i}, {j}) is {got}, not {right}").into());
        }
        worst = worst.max(share);
    }
    let (shape, rate) = (format!("{m}x{n}x{k}"), 2.0 * (m * n * k) as f64 / time.as_secs_f64());
    let rate = rate / 1e9;
    println!(
        "{name:<18} {shape:<14} {time:>9.1?} {rate:>9.1} GFLOP/s, error {worst:.2} of its bound"
    );
    Ok(())
}
