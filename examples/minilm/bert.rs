//! BERT's encoder with mean pooling. Sentences lie end to end in one row of tokens, and a mask keeps
//! them apart, so one graph serves any mixture of lengths.

use warptile::{
    Element, Gather, Gemm, Graph, Launch, Norm, Reduce, Softmax, Tensor, acc, load, previous,
};

use crate::{
    Result,
    weights::{Affine, Output, Weights},
};

const HEADS: usize = 12;
const EPSILON: f64 = 1e-12;
/// The owner of the tokens that follow the last sentence.
const NOBODY: i32 = -1;

/// The graph, and the tensors at its two ends. Its launches keep all the others alive.
pub struct Bert {
    graph: Graph,
    tokens: Tensor<i32>,
    /// Each token's position in its sentence.
    places: Tensor<i32>,
    /// The number of each token's sentence.
    owners: Tensor<i32>,
    /// A unit vector for each sentence of the last run.
    pub vectors: Tensor<f32>,
}

/// What one run can hold.
#[derive(Clone, Copy)]
pub struct Room {
    pub sentences: usize,
    pub tokens: usize,
}

impl Bert {
    /// Weights and activations have the type `T`.
    pub fn new<T: Element>(weights: &Weights<T>, room: Room) -> Result<Self> {
        let (device, [_, positions, width]) = (weights.places.device(), weights.places.extents());
        if room.tokens > positions {
            return Err(format!("the model has {positions} positions, not {}", room.tokens).into());
        }
        let row = || Tensor::<i32>::zeros(device, [room.tokens]);
        let (tokens, places, owners) = (row()?, row()?, row()?);
        let x = Tensor::zeros(device, [room.tokens, width])?;
        let mut model = Builder::<T> { launches: vec![], x };

        let (words, kind) = (Gather::new(&weights.words, &tokens), weights.kinds.view().rows(..1)?);
        model.launches.extend([
            words.epilogue(acc() + kind).bind(&mut model.x)?,
            Gather::new(&weights.places, &places)
                .epilogue(acc() + previous())
                .bind(&mut model.x)?,
        ]);
        model.normalize(&weights.norm)?;
        for layer in &weights.layers {
            let context = model.attend(&layer.query_key_value, &owners)?;
            model.add_output(&layer.attention_output, &context)?;
            let hidden = model.expand(&layer.intermediate)?;
            model.add_output(&layer.output, &hidden)?;
        }
        let vectors = model.pool(&owners, room.sentences)?;
        Ok(Self { graph: Graph::new(device, model.launches)?, tokens, places, owners, vectors })
    }

    /// Enqueues a run over as many of the first sentences as there is room for, and says how many.
    pub fn run(&mut self, sentences: &[impl AsRef<[u32]>]) -> Result<usize> {
        let ([.., room], [_, most, _]) = (self.tokens.extents(), self.vectors.extents());
        let (mut tokens, mut places, mut owners) =
            (vec![0; room], vec![0; room], vec![NOBODY; room]);
        let (mut count, mut start) = (0, 0);
        for sentence in sentences.iter().take(most).map(AsRef::as_ref) {
            if start + sentence.len() > room {
                break;
            }
            for (place, &token) in sentence.iter().enumerate() {
                let at = start + place;
                (tokens[at], places[at], owners[at]) = (token as i32, place as i32, count as i32);
            }
            (count, start) = (count + 1, start + sentence.len());
        }
        if count == 0 {
            return Err(format!("a run needs a sentence of at most {room} tokens").into());
        }
        self.tokens.write(&tokens)?;
        self.places.write(&places)?;
        self.owners.write(&owners)?;
        self.graph.run()?;
        Ok(count)
    }
}

/// Binds the model's launches in order.
struct Builder<T> {
    launches: Vec<Launch>,
    /// `[tokens, width]`: what each layer takes and gives.
    x: Tensor<T>,
}

impl<T: Element> Builder<T> {
    fn normalize(&mut self, Affine { weight, bias }: &Affine<T>) -> Result<()> {
        let norm = Norm::layer(previous()).weight(weight).bias(bias).epsilon(EPSILON);
        self.launches.push(norm.bind(&mut self.x)?);
        Ok(())
    }

    /// Each head's mean of the values, side by side. A token sees only its own sentence.
    fn attend(&mut self, dense: &Affine<T>, owners: &Tensor<i32>) -> Result<Tensor<T>> {
        let (device, [_, tokens, width]) = (self.x.device(), self.x.extents());
        let depth = width / HEADS;
        let mut all = Tensor::<T>::zeros(device, [tokens, 3 * width])?;
        self.launches.push(Gemm::new(&self.x, dense.weight.t()).bias(&dense.bias).bind(&mut all)?);

        let by_token = [tokens, HEADS, depth];
        let heads = |index: usize| {
            let part = all.view().columns(index * width..(index + 1) * width)?;
            part.reshape(by_token)?.permute([1, 0, 2])
        };
        let mut scores = Tensor::<T>::zeros(device, [HEADS, tokens, tokens])?;
        let mut context = Tensor::zeros(device, [tokens, width])?;
        let by_head = context.view_mut().reshape(by_token)?.permute([1, 0, 2])?;
        let is_seen = load(owners.view().reshape([tokens, 1])?).equal(owners);
        self.launches.extend([
            Gemm::new(heads(0)?, heads(1)?.t())
                .alpha(1.0 / (depth as f64).sqrt())
                .bind(&mut scores)?,
            Softmax::new(is_seen.select(previous(), f32::NEG_INFINITY)).bind(&mut scores)?,
            Gemm::new(&scores, heads(2)?).bind(by_head)?,
        ]);
        Ok(context)
    }

    /// The first half of the feed-forward block.
    fn expand(&mut self, Affine { weight, bias }: &Affine<T>) -> Result<Tensor<T>> {
        let mut hidden =
            Tensor::zeros(self.x.device(), [self.x.extents()[1], weight.extents()[1]])?;
        let gemm = Gemm::new(&self.x, weight.t()).epilogue((acc() + bias).gelu());
        self.launches.push(gemm.bind(&mut hidden)?);
        Ok(hidden)
    }

    fn add_output(&mut self, Output { dense, norm }: &Output<T>, input: &Tensor<T>) -> Result<()> {
        let gemm = Gemm::new(input, dense.weight.t()).epilogue(acc() + &dense.bias + previous());
        self.launches.push(gemm.bind(&mut self.x)?);
        self.normalize(norm)
    }

    /// A unit vector along each sentence's mean, which is one along its sum.
    fn pool(&mut self, owners: &Tensor<i32>, sentences: usize) -> Result<Tensor<f32>> {
        let (device, [.., width]) = (self.x.device(), self.x.extents());
        let numbers: Vec<i32> = (0..).take(sentences).collect();
        let numbers = Tensor::from_slice(device, [sentences, 1, 1], &numbers)?;
        let mut vectors = Tensor::zeros(device, [sentences, width])?;
        let unit = Norm::rms(previous()).epsilon(EPSILON).epilogue(acc() / (width as f64).sqrt());
        self.launches.extend([
            Reduce::sum(load(&numbers).equal(owners).select(self.x.t(), 0)).bind(&mut vectors)?,
            unit.bind(&mut vectors)?,
        ]);
        Ok(vectors)
    }
}
