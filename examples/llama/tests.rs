//! A small random model, beside its formulas in `f64`.

use std::collections::HashMap;

use warptile::{BackendKind, Device};

use crate::{
    files::{Checkpoint, Config, Stored},
    model::Llama,
};

const WIDTH: usize = 32;
const DEPTH: usize = 8;
const FREQUENCIES: [f64; DEPTH / 2] = [1.0, 0.3, 0.1, 0.01];

type Matrices = HashMap<String, Vec<Vec<f64>>>;

fn matrices() -> Matrices {
    let layer = [
        ("attn_norm", 1, WIDTH),
        ("attn_q", WIDTH, WIDTH),
        ("attn_k", 2 * DEPTH, WIDTH),
        ("attn_v", 2 * DEPTH, WIDTH),
        ("attn_output", WIDTH, WIDTH),
        ("ffn_norm", 1, WIDTH),
        ("ffn_gate", 48, WIDTH),
        ("ffn_up", 48, WIDTH),
        ("ffn_down", WIDTH, 48),
    ];
    let layers = (0..2).flat_map(|i| layer.map(|(name, n, k)| (format!("blk.{i}.{name}"), n, k)));
    let ends = [("token_embd".into(), 50, WIDTH), ("output_norm".into(), 1, WIDTH)];
    let mut random = fastrand::Rng::with_seed(1);
    let matrix = |(name, n, k)| {
        let middle = if n == 1 { 1.0 } else { 0.0 };
        let mut row = |_| (0..k).map(|_| middle + f64::from(random.i8(..)) / 256.0).collect();
        (name, (0..n).map(&mut row).collect())
    };
    layers.chain(ends).map(matrix).collect()
}

fn checkpoint(matrices: &Matrices, adjacent_pairs: bool) -> Checkpoint {
    let stored = |(name, rows): (&String, &Vec<Vec<f64>>)| {
        let bytes = rows.iter().flatten().flat_map(|&x| (x as f32).to_le_bytes()).collect();
        let extents = [rows.len(), rows[0].len()];
        (format!("{name}.weight"), Stored { ty: "f32".into(), extents, bytes })
    };
    let config = Config {
        layers: 2,
        heads: 4,
        key_heads: 2,
        vocabulary: 50,
        context: 2000,
        epsilon: 1e-5,
        frequencies: FREQUENCIES.into(),
        adjacent_pairs,
        ends: vec![],
    };
    Checkpoint { config, tensors: matrices.iter().map(stored).collect() }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The logits after each token.
fn expected(matrices: &Matrices, adjacent_pairs: bool, tokens: &[u32]) -> Vec<Vec<f64>> {
    let times = |name: &str, x: &[f64]| -> Vec<f64> {
        matrices[name].iter().map(|row| dot(row, x)).collect()
    };
    let norm = |name: &str, x: &[f64]| -> Vec<f64> {
        let size = (dot(x, x) / WIDTH as f64 + 1e-5).sqrt();
        x.iter().zip(&matrices[name][0]).map(|(x, weight)| x / size * weight).collect()
    };
    let turned = |mut x: Vec<f64>, position: usize| {
        for head in x.chunks_mut(DEPTH) {
            for (pair, frequency) in FREQUENCIES.into_iter().enumerate() {
                let [i, j] =
                    if adjacent_pairs { [2 * pair, 2 * pair + 1] } else { [pair, pair + 4] };
                let (sin, cos) = (position as f64 * frequency).sin_cos();
                [head[i], head[j]] = [head[i] * cos - head[j] * sin, head[i] * sin + head[j] * cos];
            }
        }
        x
    };
    let mut caches = [vec![], vec![]];
    let logits = |(position, &token): (usize, &u32)| {
        let mut x = matrices["token_embd"][token as usize].clone();
        for (layer, cache) in caches.iter_mut().enumerate() {
            let of = |name| format!("blk.{layer}.{name}");
            let normed = norm(&of("attn_norm"), &x);
            let [q, k, v] = ["attn_q", "attn_k", "attn_v"].map(|name| times(&of(name), &normed));
            cache.push([turned(k, position), v]);
            let mut attended = vec![];
            for (head, q) in turned(q, position).chunks(DEPTH).enumerate() {
                let first = head / 2 * DEPTH;
                let weight = |[k, _]: &[Vec<f64>; 2]| (dot(q, &k[first..]) / 8f64.sqrt()).exp();
                let weights: Vec<_> = cache.iter().map(weight).collect();
                attended.extend((first..first + DEPTH).map(|column| {
                    let terms = cache.iter().zip(&weights).map(|([_, v], x)| v[column] * x);
                    terms.sum::<f64>() / weights.iter().sum::<f64>()
                }));
            }
            x.iter_mut().zip(times(&of("attn_output"), &attended)).for_each(|(x, y)| *x += y);
            let normed = norm(&of("ffn_norm"), &x);
            let [gate, up] = ["ffn_gate", "ffn_up"].map(|name| times(&of(name), &normed));
            let hidden: Vec<_> =
                gate.iter().zip(up).map(|(x, y)| x / (1.0 + (-x).exp()) * y).collect();
            x.iter_mut().zip(times(&of("ffn_down"), &hidden)).for_each(|(x, y)| *x += y);
        }
        times("token_embd", &norm("output_norm", &x))
    };
    tokens.iter().enumerate().map(logits).collect()
}

/// The longer prompt is read in three parts, of which two share a graph.
#[test]
fn logits_follow_the_formulas() -> anyhow::Result<()> {
    let (device, matrices) = (Device::options().backend(BackendKind::Cpu).open()?, matrices());
    for (length, adjacent_pairs) in [(5, true), (1030, false)] {
        let mut model = Llama::new(&device, checkpoint(&matrices, adjacent_pairs), length, 3)?;
        let mut tokens: Vec<_> = (0..length as u32).map(|i| i * i % 50).collect();
        let (mut next, mut found) = (model.read(&tokens)?, vec![model.logits()?]);
        for _ in 0..3 {
            tokens.push(next);
            next = model.step()?;
            found.push(model.logits()?);
        }
        let expected = &expected(&matrices, adjacent_pairs, &tokens)[length - 1..];
        for (found, expected) in found.concat().into_iter().zip(expected.concat()) {
            assert!((f64::from(found) - expected).abs() < 0.02, "{found} is not {expected}");
        }
    }
    Ok(())
}
