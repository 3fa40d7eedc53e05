//! Attention's scores, `Q·Kᵀ / √d` for every head, as one batched product that copies nothing.

use warptile::{Device, Gemm, Tensor};

const TOKENS: usize = 10;
const HEADS: usize = 3;
const DEPTH: usize = 16;
const WIDTH: usize = HEADS * DEPTH;

fn main() -> warptile::Result<()> {
    let device = Device::open()?;
    let ramp = |period| (0..TOKENS * WIDTH).map(|i| (i % period) as f32).collect::<Vec<_>>();
    let (queries, keys) = (ramp(7), ramp(5));
    let q = Tensor::from_slice(&device, [TOKENS, WIDTH], &queries)?;
    let k = Tensor::from_slice(&device, [TOKENS, WIDTH], &keys)?;
    let mut scores = Tensor::<f32>::zeros(&device, [HEADS, TOKENS, TOKENS])?;

    // The heads lie side by side in each token's row. A view makes them the batch axis.
    let [q, k] = [&q, &k].map(|x| x.view().reshape([TOKENS, HEADS, DEPTH])?.permute([1, 0, 2]));
    let scale = 1.0 / (DEPTH as f64).sqrt();
    Gemm::new(q?, k?.t()).alpha(scale).run(&mut scores)?;

    for (at, score) in scores.to_vec()?.into_iter().enumerate() {
        let (head, i, j) = (at / TOKENS / TOKENS, at / TOKENS % TOKENS, at % TOKENS);
        let features = head * DEPTH..(head + 1) * DEPTH;
        let sum: f32 = features.map(|f| queries[i * WIDTH + f] * keys[j * WIDTH + f]).sum();
        assert_eq!(score, sum * scale as f32);
    }
    println!("all {HEADS} heads are right on {}", device.info().name);
    Ok(())
}
