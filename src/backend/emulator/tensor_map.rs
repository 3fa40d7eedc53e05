//! Describing tensors to the emulated TMA.

use crate::{
    backend::{Binding, cuda::tensor_map::Geometry},
    codegen::source::BoxShape,
};

/// The `TensorMap` of `tests/emulator/emulator.h`, for a tensor whose buffer is at `address`.
pub(super) fn encode(tensor: &Binding, address: u64, shape: Option<BoxShape>) -> Vec<u8> {
    let mut bytes = vec![];
    if let Some(shape) = shape {
        let Geometry { offset, extents, strides, box_extents } = Geometry::new(tensor, shape);
        let fields: [&[u64]; 5] = [
            &[address + offset, tensor.ty.bytes(1) as u64],
            &extents,
            &strides,
            &box_extents.map(u64::from),
            &[shape.rounds.into()],
        ];
        bytes.extend(fields.concat().into_iter().flat_map(u64::to_le_bytes));
    }
    bytes.resize(128, 0);
    bytes
}
