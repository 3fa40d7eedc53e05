//! BERT's weights, from a safetensors file to the device.

use safetensors::{Dtype, SafeTensors};
use warptile::{Device, Element, Shape, Tensor, bf16, f16};

use crate::Result;

pub struct Weights<T> {
    /// A row for each token of the vocabulary.
    pub words: Tensor<T>,
    /// A row for each position in a sentence.
    pub places: Tensor<T>,
    /// A row for each sentence of a pair. Ours are all first ones.
    pub kinds: Tensor<T>,
    pub norm: Affine<T>,
    pub layers: Vec<Layer<T>>,
}

pub struct Layer<T> {
    /// Stacked, so that one product gives all three.
    pub query_key_value: Affine<T>,
    pub attention_output: Output<T>,
    pub intermediate: Affine<T>,
    pub output: Output<T>,
}

/// The end of a block: `x = norm(x + dense(input))`.
pub struct Output<T> {
    pub dense: Affine<T>,
    pub norm: Affine<T>,
}

pub struct Affine<T> {
    pub weight: Tensor<T>,
    pub bias: Tensor<T>,
}

impl<T: Element> Weights<T> {
    pub fn load(device: &Device, bytes: &[u8]) -> Result<Self> {
        let file = File { device, tensors: SafeTensors::deserialize(bytes)? };
        let names = file.tensors.names();
        let layers = names.iter().filter(|name| name.ends_with(".self.query.weight")).count();
        Ok(Self {
            words: file.tensor("embeddings.word_embeddings.weight")?,
            places: file.tensor("embeddings.position_embeddings.weight")?,
            kinds: file.tensor("embeddings.token_type_embeddings.weight")?,
            norm: file.affine("embeddings.LayerNorm")?,
            layers: (0..layers).map(|index| file.layer(index)).collect::<Result<_>>()?,
        })
    }
}

struct File<'a> {
    device: &'a Device,
    tensors: SafeTensors<'a>,
}

impl File<'_> {
    fn layer<T: Element>(&self, index: usize) -> Result<Layer<T>> {
        let name = |part| format!("encoder.layer.{index}.{part}");
        Ok(Layer {
            query_key_value: self.stacked(&name("attention.self"))?,
            attention_output: self.output(&name("attention.output"))?,
            intermediate: self.affine(&name("intermediate.dense"))?,
            output: self.output(&name("output"))?,
        })
    }

    fn stacked<T: Element>(&self, name: &str) -> Result<Affine<T>> {
        let part = |part| self.affine::<T>(&format!("{name}.{part}"));
        let parts = [part("query")?, part("key")?, part("value")?];
        let [_, rows, columns] = parts[0].weight.extents();
        let mut weight = Tensor::zeros(self.device, [3 * rows, columns])?;
        let mut bias = Tensor::zeros(self.device, [3 * rows])?;
        for (index, part) in parts.iter().enumerate() {
            let own = index * rows..(index + 1) * rows;
            weight.view_mut().rows(own.clone())?.copy_from(&part.weight)?;
            bias.view_mut().columns(own)?.copy_from(&part.bias)?;
        }
        Ok(Affine { weight, bias })
    }

    fn output<T: Element>(&self, name: &str) -> Result<Output<T>> {
        let part = |part| self.affine(&format!("{name}.{part}"));
        Ok(Output { dense: part("dense")?, norm: part("LayerNorm")? })
    }

    fn affine<T: Element>(&self, name: &str) -> Result<Affine<T>> {
        let part = |part| self.tensor(&format!("{name}.{part}"));
        Ok(Affine { weight: part("weight")?, bias: part("bias")? })
    }

    /// Converted on the device.
    fn tensor<T: Element>(&self, name: &str) -> Result<Tensor<T>> {
        let stored = self.tensors.tensor(name).map_err(|_| format!("the model has no {name}"))?;
        let ty = match stored.dtype() {
            Dtype::F32 => f32::TYPE,
            Dtype::F16 => f16::TYPE,
            Dtype::BF16 => bf16::TYPE,
            other => return Err(format!("{name} holds {other}, not f32, f16 or bf16").into()),
        };
        let shape = Shape::try_from(stored.shape())?;
        let uploaded = Tensor::from_packed_of(self.device, ty, shape, stored.data())?;
        Ok(if ty == T::TYPE { uploaded.into_typed()? } else { uploaded.view().to_tensor()? })
    }
}
