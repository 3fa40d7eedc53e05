//! Llama's decoder, as one graph for each number of tokens. The residual stream is `f32`, and all else `f16`.

use anyhow::{Context, Result, ensure};
use warptile::{
    Activation, Attention, Device, Gather, Gemm, GgufType, Graph, Map, Norm, Quantized, Reduce,
    Scatter, Tensor, View, acc, column, f16, load, previous, row,
};

use crate::files::{Checkpoint, Config, Stored};

/// A prompt is read in parts of so many tokens.
const PART: usize = 512;

pub struct Llama {
    /// For each part of the prompt: its tokens, and its graph.
    parts: Vec<(Tensor<i32>, Graph)>,
    /// Each with the most keys that it sees. With few, attention is quicker for not splitting them.
    steps: Vec<(usize, Graph)>,
    length: usize,
    state: State,
}

/// What one graph leaves for the next.
struct State {
    /// How many tokens the caches hold.
    length: Tensor<i32>,
    logits: Tensor<f32>,
    /// The likeliest next one.
    token: Tensor<i32>,
}

struct Weights {
    embedding: Linear,
    /// For each position, what the first and the second of a pair each add to both.
    turns: Tensor<f32>,
    layers: Vec<Layer>,
    norm: Tensor<f32>,
    /// The embedding serves if there is none.
    output: Option<Linear>,
}

struct Layer {
    norms: [Tensor<f32>; 2],
    /// The queries, keys and values: in one product, unless the values have another type.
    qkv: Vec<Linear>,
    output: Linear,
    gate_and_up: Linear,
    down: Linear,
    /// A row for each position: its keys, and then its values.
    cache: Tensor<f16>,
}

enum Linear {
    Dense(Tensor<f16>),
    Quantized(Box<Quantized>),
}

impl Llama {
    /// Compiles and binds all that a prompt of this length and so many more tokens need.
    pub fn new(
        device: &Device,
        checkpoint: Checkpoint,
        prompt: usize,
        more: usize,
    ) -> Result<Self> {
        let (Checkpoint { config, mut tensors }, room) = (checkpoint, prompt + more);
        ensure!(
            room <= config.context,
            "{room} tokens are more than its context of {}",
            config.context
        );
        let take = |name: &str| {
            tensors.remove(&format!("{name}.weight")).with_context(|| format!("it has no {name}"))
        };
        let mut weights = Weights::load(device, &config, room, take)?;
        let mut state = State {
            length: Tensor::zeros(device, [1])?,
            logits: Tensor::zeros(device, [1, config.vocabulary])?,
            token: Tensor::zeros(device, [1])?,
        };
        let mut parts = Vec::<(Tensor<i32>, Graph)>::new();
        for count in (0..prompt).step_by(PART).map(|first| PART.min(prompt - first)) {
            parts.push(match parts.last() {
                Some((tokens, graph)) if count == PART => (tokens.share(), graph.clone()),
                _ => {
                    let tokens = Tensor::zeros(device, [count])?;
                    (tokens.share(), weights.graph(&config, &tokens, room, &mut state)?)
                }
            });
        }
        let limits = [128, 1024, 8192].into_iter().filter(|&keys| keys < room).chain([room]);
        let step =
            |keys| Ok((keys, weights.graph(&config, &state.token.share(), keys, &mut state)?));
        let steps = limits.map(step).collect::<Result<_>>()?;
        Ok(Self { parts, steps, length: 0, state })
    }

    /// Gives the token that follows the prompt.
    pub fn read(&mut self, prompt: &[u32]) -> Result<u32> {
        let known = self.state.logits.extents()[2];
        ensure!(
            prompt.iter().all(|&token| (token as usize) < known),
            "the tokenizer is another model's"
        );
        for (part, (tokens, graph)) in prompt.chunks(PART).zip(&mut self.parts) {
            tokens.write(bytemuck::cast_slice(part))?;
            graph.run()?;
            self.length += part.len();
        }
        Ok(self.state.token.to_vec()?[0] as u32)
    }

    /// Gives the token that follows the last.
    pub fn step(&mut self) -> Result<u32> {
        self.length += 1;
        self.steps
            .iter()
            .find(|step| self.length <= step.0)
            .context("the caches are full")?
            .1
            .run()?;
        Ok(self.state.token.to_vec()?[0] as u32)
    }

    pub fn logits(&self) -> Result<Vec<f32>> {
        Ok(self.state.logits.to_vec()?)
    }

    pub fn forget(&mut self) -> Result<()> {
        self.length = 0;
        Ok(self.state.length.write(&[0])?)
    }
}

impl Weights {
    fn load(
        device: &Device,
        config: &Config,
        room: usize,
        mut take: impl FnMut(&str) -> Result<Stored>,
    ) -> Result<Self> {
        let pairs = config.frequencies.len();
        let mut layer = |index| {
            let mut take = |name| take(&format!("blk.{index}.{name}"));
            let [q, k, v, gate, up] = [
                take("attn_q")?,
                take("attn_k")?,
                take("attn_v")?,
                take("ffn_gate")?,
                take("ffn_up")?,
            ];
            let mut rows: Vec<_> = q.rows().chain(k.rows()).collect();
            // Queries and keys may have their columns in any order, as long as it is the same.
            for head in rows.chunks_mut(2 * pairs).filter(|_| config.adjacent_pairs) {
                let halves = [0, 1]
                    .map(|half| head.iter().copied().skip(half).step_by(2).collect::<Vec<_>>());
                head.copy_from_slice(&halves.concat());
            }
            let qkv = match v.ty == k.ty {
                true => vec![joined([&q, &k], rows.into_iter().chain(v.rows()).collect())?],
                false => vec![joined([&q, &k], rows)?, joined([&v, &v], v.rows().collect())?],
            };
            let alternating = gate.rows().zip(up.rows()).flat_map(<[_; 2]>::from);
            Ok(Layer {
                norms: [floats(device, &take("attn_norm")?)?, floats(device, &take("ffn_norm")?)?],
                qkv: qkv.iter().map(|own| Linear::new(device, own)).collect::<Result<_>>()?,
                output: Linear::new(device, &take("attn_output")?)?,
                gate_and_up: Linear::new(device, &joined([&gate, &up], alternating.collect())?)?,
                down: Linear::new(device, &take("ffn_down")?)?,
                cache: Tensor::zeros(device, [room, 2 * v.extents[0]])?,
            })
        };
        let layers = (0..config.layers).map(&mut layer).collect::<Result<_>>()?;
        let turn = |at: usize| {
            let (sin, cos) = ((at / (4 * pairs)) as f64 * config.frequencies[at % pairs]).sin_cos();
            [cos, sin, -sin, cos][at / pairs % 4] as f32
        };
        let turns: Vec<_> = (0..room * 4 * pairs).map(turn).collect();
        Ok(Self {
            embedding: Linear::new(device, &take("token_embd")?)?,
            turns: Tensor::from_slice(device, [room, 4 * pairs], &turns)?,
            layers,
            norm: floats(device, &take("output_norm")?)?,
            output: take("output").ok().map(|stored| Linear::new(device, &stored)).transpose()?,
        })
    }

    /// Adds `tokens` to the caches, and finds the next. They will hold at most so many `keys`.
    fn graph(
        &mut self,
        config: &Config,
        tokens: &Tensor<i32>,
        keys: usize,
        state: &mut State,
    ) -> Result<Graph> {
        let (device, count, width) = (tokens.device(), tokens.extents()[2], self.norm.extents()[2]);
        let (&Config { heads, key_heads, epsilon, .. }, pairs) = (config, config.frequencies.len());
        let (depth, all_heads) = (2 * pairs, heads + 2 * key_heads);
        let rows = |columns| Tensor::<f16>::zeros(device, [count, columns]);
        let (mut x, mut normed) = (Tensor::<f32>::zeros(device, [count, width])?, rows(width)?);
        let (mut unturned, mut qkv) = (rows(all_heads * depth)?, rows(all_heads * depth)?);
        let mut attended = rows(heads * depth)?;
        let mut positions = Tensor::<i32>::zeros(device, [count, all_heads])?;
        let (mut places, by_half) = (positions.try_clone()?, [count * all_heads, 2, pairs]);
        let mut turns = Tensor::<f32>::zeros(device, [count, all_heads, 4 * pairs])?;

        // Heads of values are at position 0, which turns nothing.
        let is_turned = column().less((heads + key_heads) as i32);
        // A cache has a place for each head but the queries'.
        let place = (row() + &state.length) * (2 * key_heads as i32) + column() - heads as i32;
        let mut launches = vec![
            self.embedding.gather(tokens).bind(&mut x)?,
            Map::new(is_turned.select(row() + &state.length, 0)).bind(&mut positions)?,
            Map::new(column().less(heads as i32).select(-1, place)).bind(&mut places)?,
            Map::new(previous() + count as i32).bind(&mut state.length)?,
            Gather::new(&self.turns, &positions).bind(&mut turns)?,
        ];
        let mut hidden =
            rows(self.layers.first().context("it has no layers")?.gate_and_up.outputs() / 2)?;
        for layer in &mut self.layers {
            let norm = Norm::rms(&x).weight(&layer.norms[0]).epsilon(epsilon);
            launches.push(norm.bind(&mut normed)?);
            let mut rest = unturned.view_mut();
            for own in &layer.qkv {
                let results;
                (results, rest) = rest.split_columns(own.outputs())?;
                launches.push(own.times(normed.view()).bind(results)?);
            }
            // One launch turns the heads, keeps the queries, and appends the others to the cache.
            let [first, second] = [0, 1].map(|half| {
                let shares =
                    turns.view().reshape([count * all_heads, 4, pairs])?.permute([1, 0, 2])?;
                let own =
                    unturned.view().reshape(by_half)?.permute([1, 0, 2])?.batches(half..=half)?;
                anyhow::Ok((own, shares.batches(2 * half..2 * half + 2)?))
            });
            let ((first, of_first), (second, of_second)) = (first?, second?);
            let turned = (acc() * of_first + load(second) * of_second)
                .save(qkv.view_mut().reshape(by_half)?.permute([1, 0, 2])?);
            let cached = [layer.cache.extents()[1] * 2 * key_heads, 2, pairs];
            let cache = layer.cache.view_mut().reshape(cached)?.permute([1, 0, 2])?;
            launches.push(
                Scatter::new(first, places.view().reshape([count * all_heads])?)
                    .epilogue(turned)
                    .bind(cache)?,
            );

            let queries = by_head(qkv.view(), depth)?.slice(0, ..heads)?;
            let cache = by_head(layer.cache.view().rows(..keys)?, depth)?;
            let attention =
                Attention::new(queries, cache.slice(0, ..key_heads)?, cache.slice(0, key_heads..)?);
            let results = attended.view_mut().reshape([count, heads, depth])?.permute([1, 0, 2])?;
            launches.extend([
                attention.causal().key_lengths(&state.length).bind(results)?,
                layer.output.times(attended.view()).beta(1.0).bind(&mut x)?,
                Norm::rms(&x).weight(&layer.norms[1]).epsilon(epsilon).bind(&mut normed)?,
                layer.gate_and_up.times(normed.view()).gated(Activation::Silu).bind(&mut hidden)?,
                layer.down.times(hidden.view()).beta(1.0).bind(&mut x)?,
            ]);
        }
        let (last, output) =
            (x.view().rows(count - 1..)?, self.output.as_ref().unwrap_or(&self.embedding));
        launches.extend([
            Norm::rms(last)
                .weight(&self.norm)
                .epsilon(epsilon)
                .bind(normed.view_mut().rows(..1)?)?,
            output.times(normed.view().rows(..1)?).bind(&mut state.logits)?,
            Reduce::argmax(&state.logits).bind(&mut state.token)?,
        ]);
        Ok(Graph::new(device, launches)?)
    }
}

/// Rows of heads side by side, as `[heads, rows, depth]`.
fn by_head(rows: View<'_, f16>, depth: usize) -> warptile::Result<View<'_, f16>> {
    let [_, count, columns] = rows.extents();
    rows.reshape([count, columns / depth, depth])?.permute([1, 0, 2])
}

/// These `rows` of two matrices, as one.
fn joined([a, b]: [&Stored; 2], rows: Vec<&[u8]>) -> Result<Stored> {
    ensure!(a.ty == b.ty, "weights that make one product are {} and {}", a.ty, b.ty);
    Ok(Stored { ty: a.ty.clone(), extents: [rows.len(), a.extents[1]], bytes: rows.concat() })
}

/// Converted on the device.
fn floats<T: warptile::Element>(
    device: &Device,
    Stored { ty, extents, bytes }: &Stored,
) -> Result<Tensor<T>> {
    ensure!(["f32", "f16", "bf16"].contains(&ty.as_str()), "tensors of {ty} are not supported");
    Ok(Tensor::from_packed_of(device, ty.parse()?, *extents, bytes)?.view().to_tensor()?)
}

impl Linear {
    fn new(device: &Device, stored: &Stored) -> Result<Self> {
        Ok(match stored.ty.parse::<GgufType>() {
            Ok(ty) => Self::Quantized(
                Quantized::from_gguf(device, ty, stored.extents, &stored.bytes)?.into(),
            ),
            Err(_) => Self::Dense(floats(device, stored)?),
        })
    }

    fn outputs(&self) -> usize {
        match self {
            Self::Dense(w) => w.extents()[1],
            Self::Quantized(w) => w.extents()[0],
        }
    }

    fn times<'a>(&'a self, x: View<'a, f16>) -> Gemm<'a> {
        match self {
            Self::Dense(w) => Gemm::new(x, w.t()),
            Self::Quantized(w) => Gemm::quantized(x, w),
        }
    }

    fn gather<'a>(&'a self, rows: &'a Tensor<i32>) -> Gather<'a> {
        match self {
            Self::Dense(w) => Gather::new(w, rows),
            Self::Quantized(w) => Gather::quantized(w, rows),
        }
    }
}
