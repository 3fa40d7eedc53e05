//! Describing tensors to Hopper's TMA.

use super::{
    driver::{Context, Memory},
    library::TensorMap,
};
use crate::{
    backend::Binding,
    base::error::Result,
    codegen::source::BoxShape,
    schedule::{Words, window::Window},
};

// The values of `cuda.h`'s `CUtensorMap` enums that we use.
const UINT8: u32 = 0;
const UINT16: u32 = 1;
const UINT32: u32 = 2;
const TFLOAT32: u32 = 11;
const SWIZZLE_32B: u32 = 1;
const SWIZZLE_64B: u32 = 2;
const SWIZZLE_128B: u32 = 3;
const L2_PROMOTION_256B: u32 = 3;
/// No swizzle, no interleaving, or zeros past the edges.
const NONE: u32 = 0;

/// A tensor and its boxes in TMA's terms. Axes go from the contiguous one to the batch.
pub(in crate::backend) struct Geometry {
    /// In bytes, from the start of the buffer.
    pub offset: u64,
    pub extents: [u64; 3],
    /// In bytes, of all but the first axis.
    pub strides: [u64; 2],
    pub box_extents: [u32; 2],
}

impl Geometry {
    pub fn new(&Binding { ty, layout, .. }: &Binding, shape: BoxShape) -> Self {
        let layout = if shape.transposed { layout.t() } else { layout };
        let ([_, lines, length], [batch_stride, line_stride, _]) = (layout.extents, layout.strides);
        let [along, across] = shape.extents;
        Self {
            offset: ty.bytes(layout.offset) as u64,
            extents: [length, lines, layout.batch_places()].map(|x| x as u64),
            // An axis of one element has no stride of its own.
            strides: [line_stride, batch_stride].map(|stride| ty.bytes(stride).max(16) as u64),
            box_extents: [along, if shape.shrinks { across.min(lines as u32) } else { across }],
        }
    }
}

/// An image and its window in the terms of TMA's im2col mode. Axes go from the channels of all groups
/// to the batch, and those that an image lacks come last.
pub(in crate::backend) struct ImageGeometry {
    pub extents: [u64; 5],
    /// In bytes, of all but the first axis.
    pub strides: [u64; 4],
    /// The bounding box, along the axes between the first and the batch.
    pub lower: [i32; 3],
    pub upper: [i32; 3],
    /// How far it moves from one output to the next.
    pub steps: [u32; 5],
}

impl ImageGeometry {
    pub fn new(&Binding { ty, layout, .. }: &Binding, words: &Words, dimensions: usize) -> Self {
        let ([groups, _, channels], [group, row, _]) = (layout.extents, layout.strides);
        let mut axes = Window::of(words, dimensions).axes;
        axes.swap(dimensions, 3);
        let [x, y, z, w] = axes;
        let corners = |end: usize| [x, y, z].map(|axis| axis.corners()[end] as i32);
        Self {
            extents: [(groups - 1) * group + channels, x.extent, y.extent, z.extent, w.extent]
                .map(|x| x as u64),
            strides: axes.map(|axis| ty.bytes(axis.pitch * row).max(16) as u64),
            lower: corners(0),
            upper: corners(1),
            steps: [1, x.stride, y.stride, z.stride, w.stride].map(|x| x as u32),
        }
    }
}

/// The map through which boxes of `shape` move. With none, or no elements, it is never used.
pub(super) fn encode(
    context: &Context,
    tensor: &Binding,
    shape: Option<BoxShape>,
    words: &Words,
) -> Result<TensorMap> {
    let mut map = TensorMap::default();
    let Some(shape) = shape.filter(|_| !tensor.layout.is_empty()) else { return Ok(map) };
    let Geometry { offset, extents, strides, box_extents: [along, across] } =
        Geometry::new(tensor, shape);
    let (ty, address) = (tensor.ty, tensor.buffer.get::<Memory>()?.address() + offset);
    let element = match ty.bits() {
        8 => UINT8,
        16 => UINT16,
        _ if shape.rounds => TFLOAT32,
        _ => UINT32,
    };
    let swizzle = match ty.bytes(along as usize) {
        128 => SWIZZLE_128B,
        64 => SWIZZLE_64B,
        32 => SWIZZLE_32B,
        _ => NONE,
    };
    if let Some(dimensions) = shape.im2col {
        let ImageGeometry { extents, strides, lower, upper, steps } =
            ImageGeometry::new(tensor, words, dimensions);
        // SAFETY: the arrays are as long as any rank needs, and the address is not dereferenced.
        context.call("describe an image to TMA", || unsafe {
            (context.card.functions.encode_im2col_map)(
                &mut map,
                element,
                dimensions as u32 + 2,
                address as *mut _,
                extents.as_ptr(),
                strides.as_ptr(),
                lower.as_ptr(),
                upper.as_ptr(),
                along,
                across,
                steps.as_ptr(),
                NONE,
                swizzle,
                L2_PROMOTION_256B,
                NONE,
            )
        })?;
        return Ok(map);
    }
    // SAFETY: the arrays are as long as a rank of 3 needs, and the address is not dereferenced.
    context.call("describe a tensor to TMA", || unsafe {
        (context.card.functions.encode_tensor_map)(
            &mut map,
            element,
            3,
            address as *mut _,
            extents.as_ptr(),
            strides.as_ptr(),
            [along, across, 1].as_ptr(),
            [1; 3].as_ptr(),
            NONE,
            swizzle,
            L2_PROMOTION_256B,
            NONE,
        )
    })?;
    Ok(map)
}
