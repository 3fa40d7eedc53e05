//! BERT's encoder with mean pooling.

use safetensors::{Dtype, SafeTensors};
use warptile::{
    Device, Element, Gather, Gemm, Graph, Launch, Norm, Reduce, Shape, Softmax, Tensor, View, acc,
    bf16, column, f16, load, previous,
};

use crate::Result;

const LAYERS: usize = 6;
const HEADS: usize = 12;
const EPSILON: f64 = 1e-12;

/// The graph, and the tensors at its two ends. Its launches keep all the others alive.
pub struct Bert {
    graph: Graph,
    tokens: Tensor<i32>,
    lengths: Tensor<i32>,
    vectors: Tensor<f32>,
}

/// Binds the model's launches, with weights and activations of type `T`.
struct Builder<'a, T> {
    device: &'a Device,
    file: &'a SafeTensors<'a>,
    launches: Vec<Launch>,
    /// `[sentences, tokens, width]`: what each layer takes and gives.
    x: Tensor<T>,
}

impl Bert {
    /// For so many sentences, of at most so many tokens.
    pub fn new<T: Element>(
        device: &Device,
        file: &SafeTensors,
        [batch, length]: [usize; 2],
    ) -> Result<Self> {
        let tokens = Tensor::zeros(device, [batch, length])?;
        let lengths = Tensor::zeros(device, [batch])?;
        let words = weight::<T>(device, file, "embeddings.word_embeddings.weight")?;
        let [.., width] = words.extents();
        let x = Tensor::zeros(device, [batch, length, width])?;
        let mut model = Builder::<T> { device, file, launches: vec![], x };

        let places = model.weight("embeddings.position_embeddings.weight")?;
        let kinds = model.weight("embeddings.token_type_embeddings.weight")?;
        let sum = acc() + places.view().rows(..length)? + kinds.view().rows(..1)?;
        model.launches.push(Gather::new(&words, &tokens).epilogue(sum).bind(&mut model.x)?);
        model.normalize("embeddings")?;
        for layer in (0..LAYERS).map(|index| format!("encoder.layer.{index}")) {
            let context = model.attend(&layer, lengths.view().reshape([batch, 1, 1, 1])?)?;
            model.add_output(&format!("{layer}.attention"), &context)?;
            let hidden = model.expand(&layer)?;
            model.add_output(&layer, &hidden)?;
        }

        // A unit vector along the mean is one along the sum.
        let mut vectors = Tensor::zeros(device, [batch, width])?;
        let is_token = column().less(lengths.view().reshape([batch, 1, 1])?);
        model.launches.push(Reduce::sum(is_token.select(model.x.t(), 0)).bind(&mut vectors)?);
        let unit = Norm::rms(previous()).epsilon(0.0).epilogue(acc() / (width as f64).sqrt());
        model.launches.push(unit.bind(&mut vectors)?);
        Ok(Self { graph: Graph::new(device, model.launches)?, tokens, lengths, vectors })
    }

    /// A unit vector for each sentence.
    pub fn embed(&mut self, sentences: &[&[u32]]) -> Result<Vec<f32>> {
        let [.., length] = self.tokens.extents();
        let token = |sentence: &[u32], at| sentence.get(at).map_or(0, |&token: &u32| token as i32);
        let padded = sentences.iter().flat_map(|x| (0..length).map(move |at| token(x, at)));
        self.tokens.write(&padded.collect::<Vec<_>>())?;
        self.lengths.write(&sentences.iter().map(|x| x.len() as i32).collect::<Vec<_>>())?;
        self.graph.run()?;
        Ok(self.vectors.to_vec()?)
    }
}

impl<T: Element> Builder<'_, T> {
    fn weight(&self, name: &str) -> Result<Tensor<T>> {
        weight(self.device, self.file, name)
    }

    fn weight_and_bias(&self, name: &str) -> Result<[Tensor<T>; 2]> {
        Ok([self.weight(&format!("{name}.weight"))?, self.weight(&format!("{name}.bias"))?])
    }

    fn normalize(&mut self, name: &str) -> Result<()> {
        let [weight, bias] = self.weight_and_bias(&format!("{name}.LayerNorm"))?;
        let norm = Norm::layer(previous()).weight(&weight).bias(&bias).epsilon(EPSILON);
        self.launches.push(norm.bind(&mut self.x)?);
        Ok(())
    }

    /// Each head's mean of the values, side by side. Keys from `lengths` on are padding.
    fn attend(&mut self, layer: &str, lengths: View<i32>) -> Result<Tensor<T>> {
        let [batch, length, width] = self.x.extents();
        let (tokens, depth) = (batch * length, width / HEADS);
        // Queries, keys and values come from one product.
        let mut weights = Tensor::<T>::zeros(self.device, [3 * width, width])?;
        let mut biases = Tensor::<T>::zeros(self.device, [3 * width])?;
        for (index, name) in ["query", "key", "value"].into_iter().enumerate() {
            let [weight, bias] = self.weight_and_bias(&format!("{layer}.attention.self.{name}"))?;
            let part = index * width..(index + 1) * width;
            weights.view_mut().rows(part.clone())?.copy_from(&weight)?;
            biases.view_mut().columns(part)?.copy_from(&bias)?;
        }
        let mut all = Tensor::<T>::zeros(self.device, [tokens, 3 * width])?;
        let x = self.x.view().reshape([tokens, width])?;
        self.launches.push(Gemm::new(x, weights.t()).bias(&biases).bind(&mut all)?);

        let by_token = [batch, length, HEADS, depth];
        let heads = |index: usize| {
            let part = all.view().columns(index * width..(index + 1) * width)?;
            part.reshape(by_token)?.permute([0, 2, 1, 3])
        };
        let mut scores = Tensor::<T>::zeros(self.device, [batch, HEADS, length, length])?;
        let mut context = Tensor::zeros(self.device, [tokens, width])?;
        let by_head = context.view_mut().reshape(by_token)?.permute([0, 2, 1, 3])?;
        self.launches.extend([
            Gemm::new(heads(0)?, heads(1)?.t())
                .alpha(1.0 / (depth as f64).sqrt())
                .bind(&mut scores)?,
            Softmax::new(column().less(lengths).select(previous(), f32::NEG_INFINITY))
                .bind(&mut scores)?,
            Gemm::new(&scores, heads(2)?).bind(by_head)?,
        ]);
        Ok(context)
    }

    /// The first half of the feed-forward block.
    fn expand(&mut self, layer: &str) -> Result<Tensor<T>> {
        let [weight, bias] = self.weight_and_bias(&format!("{layer}.intermediate.dense"))?;
        let [batch, length, width] = self.x.extents();
        let mut hidden = Tensor::zeros(self.device, [batch * length, weight.extents()[1]])?;
        let gemm = Gemm::new(self.x.view().reshape([batch * length, width])?, weight.t());
        self.launches.push(gemm.epilogue((acc() + &bias).gelu()).bind(&mut hidden)?);
        Ok(hidden)
    }

    /// `x = norm(x + dense(input))`.
    fn add_output(&mut self, block: &str, input: &Tensor<T>) -> Result<()> {
        let [weight, bias] = self.weight_and_bias(&format!("{block}.output.dense"))?;
        let [batch, length, width] = self.x.extents();
        let gemm = Gemm::new(input, weight.t()).epilogue(acc() + load(&bias) + previous());
        self.launches.push(gemm.bind(self.x.view_mut().reshape([batch * length, width])?)?);
        self.normalize(&format!("{block}.output"))
    }
}

/// Converted on the device.
fn weight<T: Element>(device: &Device, file: &SafeTensors, name: &str) -> Result<Tensor<T>> {
    let stored = file.tensor(name).map_err(|_| format!("the model has no {name}"))?;
    let ty = match stored.dtype() {
        Dtype::F32 => f32::TYPE,
        Dtype::F16 => f16::TYPE,
        Dtype::BF16 => bf16::TYPE,
        other => return Err(format!("{name} holds {other}, not f32, f16 or bf16").into()),
    };
    let shape = Shape::try_from(stored.shape())?;
    Ok(Tensor::from_packed_of(device, ty, shape, stored.data())?.view().to_tensor()?)
}
