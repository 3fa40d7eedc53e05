//! Quantised weights on a device.

use std::fmt;

use super::{device::Device, tensor::Tensor, view::View};
use crate::base::{
    error::{Result, ensure, error},
    numeric::E4M3,
    quantized::{
        Checkpoint, Encoded, Encoding, FP8_BLOCK, Floats, GgufType, GptqFormat, Groups, Packing,
    },
};

/// An N × K weight of a few bits an element, for [`Gemm::quantized`](crate::Gemm::quantized) and
/// [`Gather::quantized`](crate::Gather::quantized).
///
/// It is rearranged once, as it is loaded, and stays about the size that it has in its file. Kernels
/// decode it as they multiply.
///
/// ```
/// use warptile::{Device, Gemm, GgufType, Quantized, Tensor, f16};
///
/// let device = Device::open()?;
/// // One block of Q8_0: a scale of a half, and 32 codes of 3.
/// let block = [&f16::from_f32(0.5).to_le_bytes()[..], &[3; 32]].concat();
/// let w = Quantized::from_gguf(&device, GgufType::Q8_0, [1, 32], &block)?;
/// let x = Tensor::from_slice(&device, [1, 32], &[f16::ONE; 32])?;
/// let mut y = Tensor::<f32>::zeros(&device, [1, 1])?;
///
/// Gemm::quantized(&x, &w).run(&mut y)?;
/// assert_eq!(y.to_vec()?, [48.]);
/// # Ok::<(), warptile::Error>(())
/// ```
pub struct Quantized {
    pub(crate) words: Tensor<i32>,
    /// The column that each stored one is, if they are in another order. The host keeps a copy.
    order: Option<(Tensor<i32>, Vec<i32>)>,
    pub(crate) packing: Packing,
    extents: [usize; 2],
}

impl Quantized {
    /// From the blocks of a GGUF tensor with these `[n, k]` extents. A file lists them as K, N.
    pub fn from_gguf(
        device: &Device,
        ty: GgufType,
        extents: [usize; 2],
        blocks: &[u8],
    ) -> Result<Self> {
        Self::upload(device, ty.encode(extents, blocks)?)
    }

    /// From a GPTQ layer with `[n, k]` outputs and inputs. With act-order, each product first copies
    /// A with its columns in the order of their groups.
    pub fn from_gptq(
        device: &Device,
        extents: [usize; 2],
        layer: Checkpoint<'_>,
        format: GptqFormat,
    ) -> Result<Self> {
        Self::upload(device, layer.encode_gptq(extents, format)?)
    }

    /// From an AWQ layer in its `GEMM` layout, with `[n, k]` outputs and inputs.
    pub fn from_awq(device: &Device, extents: [usize; 2], layer: Checkpoint<'_>) -> Result<Self> {
        Self::upload(device, layer.encode_awq(extents)?)
    }

    /// From integers in groups along K, as ONNX and MLX store them.
    pub fn from_groups(device: &Device, extents: [usize; 2], groups: Groups<'_>) -> Result<Self> {
        Self::upload(device, groups.encode(extents)?)
    }

    /// From 8-bit floats in row-major order, and a scale that multiplies each block of 128 × 128:
    /// DeepSeek's `weight` and `weight_scale_inv`.
    pub fn from_block_fp8(
        device: &Device,
        extents: [usize; 2],
        codes: &[E4M3],
        scales: Floats<'_>,
    ) -> Result<Self> {
        Self::upload(device, Encoded::from_block_fp8(extents, codes, scales)?)
    }

    /// Rounds finite `values`, in row-major order, to codes of so many [bits](Groups::bits) in groups
    /// of this [size](Groups::size). Each group's even levels span its values, and include zero. Its
    /// scale has their type, which is best that of the activations.
    pub fn from_floats(
        device: &Device,
        extents: [usize; 2],
        values: Floats<'_>,
        bits: u32,
        group_size: usize,
    ) -> Result<Self> {
        Self::upload(device, Encoded::from_floats(extents, values, bits, group_size)?)
    }

    /// The rows of two weights of one format in turn, as a [gated](crate::Gemm::gated) product takes them.
    pub fn alternating_rows(even: &Self, odd: &Self) -> Result<Self> {
        even.check_like(odd, "alternate")?;
        let packing = Packing { encoding: even.packing.encoding.row_by_row(), ..even.packing };
        let (words, [n, k]) = (Tensor::alternating_rows(&even.words, &odd.words)?, even.extents);
        Ok(Self { words, packing, extents: [2 * n, k], ..even.share() })
    }

    /// The rows of weights of one shape and format below one another, as a [grouped](crate::Gemm::groups)
    /// product takes its experts.
    pub fn stacked(parts: &[&Self]) -> Result<Self> {
        let Some(first) = parts.first() else {
            return Err(error!(InvalidProblem, "there are no weights to stack"));
        };
        let ([n, k], [_, _, pitch]) = (first.extents, first.words.extents());
        let mut words = Tensor::zeros(first.device(), [n.saturating_mul(parts.len()), pitch])?;
        for (index, part) in parts.iter().enumerate() {
            first.check_like(part, "be stacked")?;
            words.view_mut().rows(index * n..(index + 1) * n)?.copy_from(&part.words)?;
        }
        let is_aligned =
            first.packing.encoding != Encoding::BLOCK_FP8 || n.is_multiple_of(FP8_BLOCK);
        let encoding =
            if is_aligned { first.packing.encoding } else { first.packing.encoding.row_by_row() };
        let packing = Packing { encoding, ..first.packing };
        Ok(Self { words, packing, extents: [n * parts.len(), k], ..first.share() })
    }

    fn check_like(&self, other: &Self, purpose: &str) -> Result<()> {
        let orders = [self, other].map(|own| own.order.as_ref().map(|order| &order.1));
        ensure!(
            (self.extents, self.packing, orders[0]) == (other.extents, other.packing, orders[1]),
            InvalidProblem,
            "the rows of {self:?} and {other:?} cannot {purpose}: they need one shape, format and order"
        );
        Ok(())
    }

    fn upload(
        device: &Device,
        Encoded { encoding, extents, bytes, order }: Encoded,
    ) -> Result<Self> {
        let packing = Packing::new(encoding, extents[1]);
        let words = Tensor::from_packed(device, [extents[0], packing.sections.pitch / 4], &bytes)?;
        let order =
            order.map(|order| Ok((Tensor::from_slice(device, [order.len()], &order)?, order)));
        Ok(Self { words, order: order.transpose()?, packing, extents })
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.words.device()
    }

    /// N and K: its rows, and their length.
    pub fn extents(&self) -> [usize; 2] {
        self.extents
    }

    /// The device memory that it takes.
    pub fn bytes(&self) -> usize {
        4 * (self.words.shape().count() + self.order().map_or(0, |_| self.extents[1]))
    }

    /// A copy in new memory, so that a benchmark can outlast the cache.
    #[cfg(feature = "cli")]
    pub(crate) fn try_clone(&self) -> Result<Self> {
        Ok(Self { words: self.words.try_clone()?, ..self.share() })
    }

    /// `n` rows of zero bytes, in the same format.
    #[cfg(feature = "cli")]
    pub(crate) fn blank(&self, n: usize) -> Result<Self> {
        let words = Tensor::zeros(self.device(), [n, self.words.extents()[2]])?;
        Ok(Self { words, extents: [n, self.extents[1]], ..self.share() })
    }

    fn share(&self) -> Self {
        let order = self.order.as_ref().map(|(tensor, copy)| (tensor.share(), copy.clone()));
        Self { words: self.words.share(), order, ..*self }
    }

    pub(crate) fn order(&self) -> Option<View<'_, i32>> {
        self.order.as_ref().map(|order| order.0.view())
    }
}

impl fmt::Debug for Quantized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [n, k] = self.extents;
        write!(f, "Quantized({n}x{k} {})", self.packing.encoding)
    }
}
