//! NumPy's rules for shapes, turned into strided views so that broadcasting copies nothing.

use std::array::from_fn;

use anyhow::{Result, bail, ensure};
use warptile::Layout;

use crate::arrays::{Array, Tuple, count, packed_strides};

/// A batch axis, with its stride in each of A, B, C, the bias and D.
#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    strides: [usize; 5],
}

/// The batched products that make up D.
pub struct Batches {
    /// D's shape.
    pub shape: Vec<usize>,
    /// The first product, which takes the longest batch axis.
    first: [Layout; 5],
    /// The other batch axes, which take a product for each index.
    outer: Vec<Axis>,
}

impl Batches {
    pub fn new(a: &Array, b: &Array, terms: &[Option<Array>; 2]) -> Result<Self> {
        let both = format!("A has shape {} and B {}", Tuple(&a.shape), Tuple(&b.shape));
        ensure!(!a.shape.is_empty() && !b.shape.is_empty(), "{both}: a scalar goes in --alpha");
        // A vector is a matrix of one row on the left, and of one column on the right.
        let (a_batch, [m, k], a_strides) = matrices(a, 0);
        let (b_batch, [b_rows, n], b_strides) = matrices(b, 1);
        if k != b_rows {
            let advice = match (k == n && b.shape.len() > 1, m == b_rows && a.shape.len() > 1) {
                (true, _) => " (transposing B would fit: see --trans-b)",
                (_, true) => " (transposing A would fit: see --trans-a)",
                _ => "",
            };
            bail!("{both}: the inner sizes, {k} and {b_rows}, differ{advice}");
        }

        let rank = a_batch.len().max(b_batch.len());
        let extent = |batch: &[usize], axis: usize| {
            (axis + batch.len()).checked_sub(rank).map_or(1, |axis| batch[axis])
        };
        let pairs = (0..rank).map(|axis| [a_batch, b_batch].map(|batch| extent(batch, axis)));
        let batch: Vec<usize> = pairs.map(|[a, b]| if a == 1 { b } else { a }).collect();
        let [Some(in_a), Some(in_b)] =
            [(a_batch, a), (b_batch, b)].map(|(own, x)| broadcast(own, &x.strides, &batch))
        else {
            bail!("{both}: their batch axes do not broadcast, as each pair must match or hold a 1");
        };

        let kept = [a, b].map(|factor| factor.shape.len() > 1);
        let mut shape = batch.clone();
        shape.extend([m, n].into_iter().zip(kept).filter_map(|(x, kept)| kept.then_some(x)));
        let with_vector_axes = |mut strides: Vec<usize>| {
            (0..2).filter(|&axis| !kept[axis]).for_each(|axis| strides.insert(rank + axis, 0));
            strides
        };
        let [in_c, in_bias] = terms.each_ref().map(|term| {
            let Some(Array { name, shape: own, strides, .. }) = term else {
                return Ok(vec![0; rank + 2]);
            };
            let Some(strides) = broadcast(own, strides, &shape) else {
                let (own, shape) = (Tuple(own), Tuple(&shape));
                bail!("{name} has shape {own}, which does not broadcast to D's {shape}");
            };
            Ok(with_vector_axes(strides))
        });
        let strides = [
            [&in_a[..], &a_strides].concat(),
            [&in_b[..], &b_strides].concat(),
            in_c?,
            in_bias?,
            with_vector_axes(packed_strides(&shape)),
        ];

        let axis = |i| Axis { extent: batch[i], strides: strides.each_ref().map(|x| x[i]) };
        let mut outer = merged((0..rank).map(axis));
        outer.sort_by_key(|axis| axis.extent);
        let inner = outer.pop().unwrap_or(Axis { extent: 1, strides: [0; 5] });
        let first = from_fn(|i| {
            let [rows, columns] = *[[m, k], [k, n]].get(i).unwrap_or(&[m, n]);
            let strides = [inner.strides[i], strides[i][rank], strides[i][rank + 1]];
            Layout::strided([inner.extent, rows, columns], strides)
        });
        Ok(Self { shape, first, outer })
    }

    /// The number of D's elements, saturating.
    pub fn len(&self) -> usize {
        count(&self.shape)
    }

    /// The number of terms in each sum.
    pub fn depth(&self) -> usize {
        self.first[0].extents()[2]
    }

    /// Where each product's A, B, C, bias and D lie. D must fit in memory.
    pub fn layouts(&self) -> impl Iterator<Item = [Layout; 5]> {
        let extents: Vec<usize> = self.outer.iter().map(|axis| axis.extent).collect();
        (0..if self.len() == 0 { 0 } else { count(&extents) }).map(|mut rest| {
            self.outer.iter().fold(self.first, |layouts, Axis { extent, strides }| {
                let index = rest % extent;
                rest /= extent;
                from_fn(|i| layouts[i].with_offset(layouts[i].offset() + index * strides[i]))
            })
        })
    }
}

/// An array's batch extents, and its matrices' extents and strides. A vector gains `new_axis`.
fn matrices(array: &Array, new_axis: usize) -> (&[usize], [usize; 2], [usize; 2]) {
    match (array.shape.split_last_chunk(), array.strides.last_chunk()) {
        (Some((batch, &extents)), Some(&strides)) => (batch, extents, strides),
        _ => (&[], from_fn(|axis| if axis == new_axis { 1 } else { array.shape[0] }), [1; 2]),
    }
}

/// The strides with which an array of shape `own` fills `shape`, if it can.
fn broadcast(own: &[usize], strides: &[usize], shape: &[usize]) -> Option<Vec<usize>> {
    let added = shape.len().checked_sub(own.len())?;
    let stride = |axis: usize| match axis.checked_sub(added) {
        Some(i) if own[i] != 1 => (own[i] == shape[axis]).then_some(strides[i]),
        _ => Some(0),
    };
    (0..shape.len()).map(stride).collect()
}

/// Joins neighbouring axes that every operand steps through as one.
fn merged(axes: impl Iterator<Item = Axis>) -> Vec<Axis> {
    let mut merged: Vec<Axis> = vec![];
    for axis in axes.filter(|axis| axis.extent != 1) {
        match merged.last_mut() {
            Some(last) if last.strides == axis.strides.map(|x| x.saturating_mul(axis.extent)) => {
                *last = Axis { extent: last.extent.saturating_mul(axis.extent), ..axis };
            }
            _ => merged.push(axis),
        }
    }
    merged
}
