//! The bytes of a GPU kernel's parameter block: its tensors, then its words, then its scalars.

use std::iter::repeat_n;

use super::Params;
use crate::{base::layout::Layout, codegen::language::Language};

/// One tensor of a parameter block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument {
    /// On CUDA, the address that the layout's offset counts from. Unused in WGSL, where the offset
    /// counts from the start of the binding.
    pub address: u64,
    pub layout: Layout,
    /// False for a tensor that must not be read.
    pub used: bool,
}

impl Params {
    /// The bytes of the `Params` struct that the kernel's header declares.
    pub fn encode(&self, language: Language, tensors: impl Iterator<Item = Argument>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(256);
        for Argument { address, layout, used } in tensors {
            let is_nested = layout.nest.is_some();
            let layout = if used { layout } else { Layout::row_major([0]) };
            let Layout { offset, strides: [batch, row, column], interleave, .. } = layout;
            let groups @ [_, _, phase, step] = interleave
                .map_or([0; 4], |x| [x.axis(), x.size().ilog2() as usize, x.phase(), x.step()]);
            // Kernels count from the start of the first group, which may lie before the buffer.
            let origin = (offset as u64).wrapping_sub((phase * step) as u64);
            let fields = [origin, batch as u64, row as u64, column as u64];
            let narrow = |field: u64| (field as u32).to_le_bytes();
            match language {
                Language::Cuda => {
                    bytes.extend(if used { address } else { 0 }.to_le_bytes());
                    bytes.extend(fields.into_iter().flat_map(u64::to_le_bytes));
                }
                // Chunking keeps every index within a binding below 2³¹.
                Language::Wgsl => {
                    bytes.extend(fields.into_iter().chain([used.into()]).flat_map(narrow));
                }
            }
            bytes.extend(groups.into_iter().flat_map(|field| narrow(field as u64)));
            let padding = if language == Language::Wgsl { 2 } else { 1 };
            if language == Language::Wgsl || is_nested {
                let words = layout.nest_words().into_iter().chain(repeat_n(0, padding));
                bytes.extend(words.flat_map(u32::to_le_bytes));
            }
        }
        bytes.extend(self.words.values().flat_map(u32::to_le_bytes));
        for &(ty, value) in &self.scalars {
            let size = ty.bytes(1);
            bytes.resize(bytes.len().next_multiple_of(size), 0);
            bytes.extend(&ty.encode(value).to_le_bytes()[..size]);
        }
        bytes.resize(bytes.len().next_multiple_of(16), 0);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::numeric::ElementType,
        codegen::interface::Word::{self, *},
        schedule::Words,
    };

    /// Precompiled kernels of every release read these bytes.
    #[test]
    fn cuda_s_block_keeps_its_layout() {
        let layout = Layout::strided([2, 2, 2], [30, 40, 50]).with_offset(20);
        let scalars = vec![(ElementType::I32, 6.0), (ElementType::I32, 7.0)];
        let values = [(M, 1), (N, 2), (K, 3), (Slices, 4), (SliceDepth, 5), (Batches, 8)];
        let params = Params { words: Words::new(Word::OF_MATRICES, values), scalars };
        let tensor = Argument { address: 10, layout, used: true };
        let bytes = params.encode(Language::Cuda, [tensor].into_iter());
        let tensor = [10, 0, 20, 0, 30, 0, 40, 0, 50, 0, 0, 0, 0, 0];
        let words = [&tensor[..], &[1, 2, 3, 0, 8, 4, 5, 6, 7, 0]].concat();
        assert!(bytes.into_iter().eq(words.into_iter().flat_map(u32::to_le_bytes)));
    }
}
