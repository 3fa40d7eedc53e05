//! A whole mixture-of-experts layer as one graph. Which token goes where never reaches the host.
//!
//! y = x + Σ over a token's top experts of softmax(router) · down(silu(gate(x)) · up(x))

use warptile::{
    Activation, Combine, Device, Gemm, Graph, Result, Route, Softmax, Tensor, TopK, acc, f16,
};

const TOKENS: usize = 50;
const WIDTH: usize = 64;
const HIDDEN: usize = 48;
const EXPERTS: usize = 8;
const CHOSEN: usize = 2;

/// Each matrix is outputs × inputs, and an expert's rows of gate and up alternate.
struct Weights<T> {
    router: T,
    gate_and_up: T,
    down: T,
}

fn layer(x: &Tensor<f16>, weights: &Weights<Tensor<f16>>, y: &mut Tensor<f32>) -> Result<Graph> {
    let (device, count) = (x.device(), TOKENS * CHOSEN);
    let mut scores = Tensor::<f32>::zeros(device, [TOKENS, EXPERTS])?;
    let mut best = Tensor::<f32>::zeros(device, [TOKENS, CHOSEN])?;
    let mut choices = Tensor::<i32>::zeros(device, [TOKENS, CHOSEN])?;
    let (mut shares, mut rows) = (best.try_clone()?, choices.try_clone()?);
    let (mut ends, mut tokens) =
        (Tensor::zeros(device, [EXPERTS])?, Tensor::zeros(device, [count])?);
    let mut hidden = Tensor::<f16>::zeros(device, [count, HIDDEN])?;
    let mut answers = Tensor::<f16>::zeros(device, [count, WIDTH])?;

    let launches = [
        Gemm::new(x, weights.router.t()).bind(&mut scores)?,
        TopK::new(&scores, CHOSEN).bind(&mut best, &mut choices)?,
        Softmax::new(&best).bind(&mut shares)?,
        Route::new(&choices).bind(&mut ends, &mut tokens, &mut rows)?,
        Gemm::new(x, weights.gate_and_up.t())
            .groups(&ends)
            .gather(&tokens)
            .gated(Activation::Silu)
            .bind(&mut hidden)?,
        Gemm::new(&hidden, weights.down.t()).groups(&ends).bind(&mut answers)?,
        Combine::new(&answers, &rows, &shares).epilogue(acc() + x).bind(y)?,
    ];
    Graph::new(device, launches)
}

fn main() -> Result<()> {
    let (device, mut random) = (Device::open()?, fastrand::Rng::with_seed(1));
    let mut noise =
        |count| (0..count).map(|_| f16::from_f32(random.f32() - 0.5)).collect::<Vec<_>>();
    let stored = Weights {
        router: noise(EXPERTS * WIDTH),
        gate_and_up: noise(EXPERTS * 2 * HIDDEN * WIDTH),
        down: noise(EXPERTS * WIDTH * HIDDEN),
    };
    let weights = Weights {
        router: Tensor::from_slice(&device, [EXPERTS, WIDTH], &stored.router)?,
        gate_and_up: Tensor::from_slice(
            &device,
            [EXPERTS, 2 * HIDDEN, WIDTH],
            &stored.gate_and_up,
        )?,
        down: Tensor::from_slice(&device, [EXPERTS, WIDTH, HIDDEN], &stored.down)?,
    };
    let (mut x, mut y) =
        (Tensor::zeros(&device, [TOKENS, WIDTH])?, Tensor::zeros(&device, [TOKENS, WIDTH])?);
    let graph = layer(&x, &weights, &mut y)?;

    // The same graph serves tokens that are routed quite differently.
    for _ in 0..2 {
        let tokens = noise(TOKENS * WIDTH);
        x.write(&tokens)?;
        graph.run()?;
        for (token, found) in tokens.chunks(WIDTH).zip(y.to_vec()?.chunks(WIDTH)) {
            let expected = on_the_host(token, &stored);
            assert!(expected.iter().zip(found).all(|(a, b)| (a - b).abs() < 5e-3));
        }
    }
    println!("all {TOKENS} tokens are right on {}", device.info().name);
    Ok(())
}

fn on_the_host(token: &[f16], weights: &Weights<Vec<f16>>) -> Vec<f32> {
    let times = |matrix: &[f16], x: &[f32]| -> Vec<f32> {
        matrix
            .chunks(x.len())
            .map(|row| row.iter().zip(x).map(|(w, x)| w.to_f32() * x).sum())
            .collect()
    };
    let x: Vec<f32> = token.iter().map(|x| x.to_f32()).collect();
    let mut scores: Vec<_> =
        times(&weights.router, &x).into_iter().map(f32::exp).enumerate().collect();
    scores.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (total, mut y) = (scores[..CHOSEN].iter().map(|score| score.1).sum::<f32>(), x.clone());
    for &(expert, score) in &scores[..CHOSEN] {
        let [up, down] = [&weights.gate_and_up, &weights.down].map(|all| {
            let each = all.len() / EXPERTS;
            &all[expert * each..][..each]
        });
        let gated = |pair: &[f32]| pair[0] / (1.0 + (-pair[0]).exp()) * pair[1];
        let hidden: Vec<f32> = times(up, &x).chunks(2).map(gated).collect();
        y.iter_mut().zip(times(down, &hidden)).for_each(|(y, own)| *y += score / total * own);
    }
    y
}
