//! Smaller convolutions that together make one: its boxes of outputs, and the phases of a transposed one.

use std::array::from_fn;

use super::{Convolving, Taps, axes::Picks};
use crate::{
    base::{error::Result, layout::common_divisor},
    schedule::{
        chunk,
        window::{Axis, Window},
    },
};

/// A transposed axis reaches the outputs `phase`, `phase + stride`, … through the same taps, so those
/// are an ordinary convolution, which multiplies no inserted zeros. This gives its axis and its taps.
fn phase_of(over_d: Axis, phase: usize) -> (Axis, [usize; 3]) {
    let (stride, dilation) = (over_d.stride, over_d.dilation as usize);
    let divisor = common_divisor(stride, dilation);
    let (step, distance) =
        (stride / divisor, |tap| phase as isize - over_d.origin - (tap * dilation) as isize);
    let first = (0..step.min(over_d.taps)).find(|&tap| distance(tap) % stride as isize == 0);
    let axis = Axis {
        outputs: (over_d.extent - phase).div_ceil(stride),
        taps: first.map_or(0, |first| (over_d.taps - first).div_ceil(step)),
        dilation: -((dilation / divisor) as isize),
        origin: first.map_or(0, |first| distance(first) / stride as isize),
        ..Axis::identity(over_d.outputs)
    };
    (axis, [first.unwrap_or(0), axis.taps, step])
}

impl Convolving {
    /// Itself, or if it is transposed, ordinary ones that each have some of its outputs.
    pub(super) fn phases(&self) -> Result<impl Iterator<Item = Self>> {
        let counts =
            self.window.axes.map(|x| if self.transposed { x.stride.min(x.extent) } else { 1 });
        chunk::check_pieces(counts, [1; 4])?;
        Ok(chunk::origins(counts, [1; 4]).map(|phases| match self.taps {
            Taps::Filter(mut filters) if self.transposed => {
                let own: [_; 4] = from_fn(|i| phase_of(self.window.axes[i], phases[i]));
                let [x, y, z, _] = own.map(|(_, taps)| taps);
                filters.first = filters.first.picked([x, y, z, [0, filters.first.extents()[0], 1]]);
                let outputs =
                    from_fn(|i| [phases[i], own[i].0.outputs, self.window.axes[i].stride]);
                let part = self.with_outputs(outputs, own.map(|(axis, _)| axis));
                Self { taps: Taps::Filter(filters), transposed: false, ..part }
            }
            _ => self.clone(),
        }))
    }

    /// The box of outputs from `first` on with at most these extents, over the pixels that it reads.
    pub(super) fn part(&self, first: [usize; 4], extents: [usize; 4]) -> Self {
        let own: [_; 4] = from_fn(|i| {
            let axis = self.window.axes[i];
            axis.part(first[i]..axis.outputs.min(first[i] + extents[i]))
        });
        let part =
            self.with_outputs(from_fn(|i| [first[i], own[i].0.outputs, 1]), own.map(|x| x.0));
        Self { image: self.image.picked(own.map(|(axis, first)| [first, axis.extent, 1])), ..part }
    }

    fn with_outputs(&self, picks: Picks, axes: [Axis; 4]) -> Self {
        Self {
            d: self.d.picked(picks),
            epilogue: self.epilogue.map_inputs(|input| input.picked(picks)),
            window: Window { axes, ..self.window },
            ..*self
        }
    }
}
