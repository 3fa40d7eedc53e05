//! Describing tensors to the emulated TMA.

use bytemuck::cast_slice;

use crate::{
    backend::{
        Binding,
        cuda::tensor_map::{Geometry, ImageGeometry},
    },
    codegen::source::BoxShape,
    schedule::Words,
};

/// The `TensorMap` of `tests/emulator/emulator.h`, for a tensor whose buffer is at `address`.
pub(super) fn encode(
    tensor: &Binding,
    address: u64,
    shape: Option<BoxShape>,
    words: &Words,
) -> Vec<u8> {
    let mut bytes = vec![];
    if let Some(shape) = shape {
        let Geometry { offset, extents, strides, box_extents: [along, across] } =
            Geometry::new(tensor, shape);
        let (element, dimensions) = (tensor.ty.bytes(1) as u32, shape.im2col.unwrap_or(0) as u32);
        bytes.extend((address + offset).to_le_bytes());
        bytes.extend(cast_slice(&[element, along, across, shape.rounds.into(), dimensions, 0]));
        match shape.im2col.map(|dimensions| ImageGeometry::new(tensor, words, dimensions)) {
            Some(ImageGeometry { extents, strides, lower, upper, steps }) => {
                let extents = extents.map(|extent| extent as u32);
                let bounds = [lower, upper];
                let fields = [
                    cast_slice(&strides),
                    cast_slice(&extents),
                    cast_slice(&bounds),
                    cast_slice(&steps),
                ];
                bytes.extend(fields.into_iter().flat_map(|field: &[u8]| field));
            }
            None => bytes.extend(extents.iter().chain(&strides).flat_map(|x| x.to_le_bytes())),
        }
    }
    bytes.resize(128, 0);
    bytes
}
