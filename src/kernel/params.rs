//! The parameter block that every kernel takes: its tensors, then M, N and K, then its scalars.

use crate::{expr::Language, layout::Layout, numeric::ElementType};

/// One tensor of a parameter block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument {
    /// On CUDA, the address that the layout's offset counts from. Unused in WGSL, where the offset
    /// counts from the start of the binding.
    pub address: u64,
    /// `None` for a tensor that must not be read.
    pub layout: Option<Layout>,
}

/// The rest of a parameter block.
#[derive(Clone, Debug)]
pub(crate) struct Params {
    /// M, N and K.
    pub sizes: [u32; 3],
    pub scalars: Vec<(ElementType, f64)>,
}

impl Params {
    /// The bytes of the `Params` struct that the kernel's header declares.
    pub fn encode(&self, language: Language, tensors: impl Iterator<Item = Argument>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(256);
        for Argument { address, layout } in tensors {
            let Layout { offset, strides: [batch, row, column], .. } =
                layout.unwrap_or(Layout::row_major([0]));
            let fields = [offset, batch, row, column].map(|field| field as u64);
            match language {
                Language::Cuda => {
                    bytes.extend(layout.map_or(0, |_| address).to_le_bytes());
                    bytes.extend(fields.into_iter().flat_map(u64::to_le_bytes));
                }
                Language::Wgsl => {
                    // Chunking keeps every index within a binding below 2³¹.
                    let fields = fields.into_iter().chain([layout.is_some().into(), 0, 0, 0]);
                    bytes.extend(fields.flat_map(|field| (field as u32).to_le_bytes()));
                }
            }
        }
        bytes.extend(self.sizes.into_iter().chain([0]).flat_map(u32::to_le_bytes));
        for &(ty, value) in &self.scalars {
            let size = ty.bytes(1);
            bytes.resize(bytes.len().next_multiple_of(size), 0);
            bytes.extend(&ty.encode(value).to_le_bytes()[..size]);
        }
        bytes.resize(bytes.len().next_multiple_of(16), 0);
        bytes
    }
}
