//! The scale that a model stores beside an 8-bit weight.

use anyhow::{Context, Result, ensure};

use super::{Array, Model, Reading, Stored, Tuple, count};

/// The side of a block in DeepSeek's models, and in most that followed them.
pub(super) const USUAL_BLOCK: usize = 128;

/// What tools call the scale of `tensor`. All of them multiply, even `_scale_inv`.
fn names(tensor: &str) -> Vec<String> {
    let mut names =
        ["_scale", "_scale_inv", "_scales", ".scale"].map(|end| format!("{tensor}{end}")).to_vec();
    if let Some(layer) = tensor.strip_suffix("weight") {
        names.extend(["scale_weight", "scale", "scales"].map(|end| format!("{layer}{end}")));
    }
    names.extend(tensor.strip_suffix("._data").map(|weight| format!("{weight}._scale")));
    names
}

/// `array` times its scale, if it has one and that is wanted, and the part that is left to the caller.
pub(super) fn apply(
    array: Array,
    model: &mut Model,
    tensor: &str,
    how: Reading<'_>,
) -> Result<(Array, Option<f64>)> {
    let is_narrow = matches!(
        array.stored,
        Stored::E4M3 | Stored::E5M2 | Stored::Integer { signed: true, bytes: 1 }
    );
    let Some(name) = names(tensor).into_iter().find(|name| is_narrow && model.has(name)) else {
        return Ok((array, None));
    };
    if !how.dequantize {
        note!("{} is stored with the scale {name:?}: pass --dequantize to apply it", array.name);
        return Ok((array, None));
    }
    let zeros = format!("{tensor}_zero_point");
    ensure!(!model.has(&zeros), "--dequantize applies only a scale, and there is also {zeros:?}");
    let scale = model.read("the scale", &name)?;
    let is_real = scale.stored.is_float() && !scale.stored.is_complex();
    ensure!(is_real, "its scale {name:?} is {}, and must be a float", scale.stored);
    if how.has_alpha && count(&scale.shape) == 1 {
        return Ok((array, Some(scale.value(0))));
    }
    let blocks = blocks(&array.shape, &scale.shape).with_context(|| {
        let [own, scales] = [&array.shape, &scale.shape].map(|shape| Tuple(shape));
        format!("its scale {name:?} has shape {scales}, which does not cut {own} into blocks")
    })?;

    let (len, mut bytes) = (count(&array.shape), vec![]);
    bytes.try_reserve_exact(4 * len).context("no room to dequantize it")?;
    for index in 0..len {
        let place = |axis: usize| index / array.strides[axis] % array.shape[axis] / blocks[axis];
        let at = (0..blocks.len()).map(|axis| place(axis) * scale.strides[axis]).sum();
        bytes.extend(((array.value(index) * scale.value(at)) as f32).to_le_bytes());
    }
    Ok((Array { stored: Stored::F32, bytes, ..array }, Some(1.0)))
}

/// How many elements share a scale along each of the scale's axes, which are the array's first.
fn blocks(shape: &[usize], scales: &[usize]) -> Option<Vec<usize>> {
    let block = |(&extent, &count): (&usize, &usize)| {
        let least = extent.div_ceil(count.max(1)).max(1);
        let even = Some(least).filter(|_| extent.is_multiple_of(least));
        let blocks = [Some(USUAL_BLOCK), even, least.checked_next_power_of_two()];
        blocks.into_iter().flatten().find(|&block| extent.div_ceil(block) == count)
    };
    shape.get(..scales.len())?.iter().zip(scales).map(block).collect()
}
