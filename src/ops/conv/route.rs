//! Which kernel a convolution takes, which of its tensors must be copied, and how much fits at once.

use super::{
    Convolving, Taps,
    axes::{as_rows, with_channels},
};
use crate::{
    base::{
        caps::Caps,
        layout::ROW,
        operand::{Operand, Slot},
    },
    ops::pass::Stencil,
    schedule::{
        chunk::{self, MAX_EXTENT},
        im2col::Im2col,
    },
};

/// The shortest lines that Hopper's kernels load. TMA fills what a pixel lacks of them with zeros.
const TAP_BYTES: usize = 64;

/// What all the boxes of a convolution have in common.
#[derive(Clone, Copy)]
pub(super) struct Route {
    /// If the image is copied: how many channels it then has.
    pub staged: Option<usize>,
    /// Whether that copy has [wide](super::wide) pixels.
    pub widens: bool,
    /// The columns of K for each of its pixels under a window.
    pub depth: usize,
    /// If the results pass through a workspace: whether they are finished by then, or bare sums.
    pub buffered: Option<bool>,
    /// Whether each channel is by itself.
    pub is_stencil: bool,
}

impl Convolving {
    pub(super) fn groups(&self) -> usize {
        match self.taps {
            Taps::Filter(filters) => filters.groups,
            Taps::Pool(_) => self.image.extents()[4],
        }
    }

    /// Whether its sums have no terms but padding.
    pub(super) fn is_idle(&self) -> bool {
        self.image.layout.is_empty() || self.window.taps() == 0
    }

    /// The image as A, if each output reads one pixel, and those are evenly spaced.
    pub(super) fn as_plain_factor(&self) -> Option<Operand> {
        let axes = self.window.axes;
        let is_pointwise = axes.iter().all(|axis| axis.taps == 1 && !axis.is_padded());
        let picks = is_pointwise.then(|| axes.map(|x| [x.origin as usize, x.outputs, x.stride]))?;
        self.image.picked(picks).as_matrices(self.groups())
    }

    /// The same with padded taps, if that is what keeps it from Hopper's kernels.
    pub fn with_padded_taps(&self, caps: &Caps) -> Option<Self> {
        let (ty, [.., channels]) = (self.image.ty, self.image.extents());
        let is_dense = matches!(self.taps, Taps::Filter(filters) if filters.groups == 1);
        let is_ragged = !ty.bytes(channels).is_multiple_of(TAP_BYTES);
        (caps.cuda_arch() == Some(90) && is_dense && is_ragged)
            .then(|| Self { pads_taps: true, ..self.clone() })
    }

    /// The columns of K for a tap of so many channels.
    pub(super) fn depth(&self, channels: usize) -> usize {
        let unit = if self.pads_taps { TAP_BYTES / self.image.ty.bytes(1) } else { 1 };
        channels.next_multiple_of(unit)
    }

    pub(super) fn route(&self, caps: &Caps) -> Route {
        let (groups, [.., channels]) = (self.groups(), self.image.extents());
        let is_depthwise = groups > 1 && groups == channels && !self.is_idle();
        let is_stencil = is_depthwise || matches!(self.taps, Taps::Pool(_));
        let is_matrix = |x: Operand| x.as_matrices(1).is_some_and(|x| !x.layout.lies_across());
        let fuses = self.epilogue.operands().all(is_matrix);
        let reads_d = self.epilogue.operands().any(|input| input.slot == Slot::D);
        let buffered = (!fuses || !is_matrix(self.d)).then_some(fuses && !reads_d);
        if self.is_idle() || (!is_stencil && self.as_plain_factor().is_some()) {
            return Route {
                staged: None,
                widens: false,
                depth: channels / groups,
                buffered,
                is_stencil,
            };
        }
        if let staged @ Some(channels) = self.channels_to_widen() {
            let depth = self.depth(channels * self.window.axes[0].taps);
            return Route { staged, widens: true, depth, buffered, is_stencil };
        }

        let (vector, groups) =
            (self.image.ty.per_vector() as usize, if is_stencil { 1 } else { groups });
        // With many channels, a few of zeros cost less than loading each by itself.
        let pads = caps.compiles() && groups == 1 && !is_stencil && channels > 2 * vector;
        let padded =
            if pads || self.pads_taps { channels.next_multiple_of(vector) } else { channels };
        let table = Im2col::new(self.image, groups, self.window);
        let gains_vectors =
            caps.compiles() && (padded / groups).is_multiple_of(vector) && !table.has_vectors();
        let is_scattered = channels > vector && self.image.layout.axis_strides()[4] > 1;
        let is_too_spread = !self.part([0; 4], [1; 4]).is_image_bindable(caps);
        let staged = (gains_vectors || is_scattered || is_too_spread).then_some(padded);
        let depth = self.depth(staged.unwrap_or(channels) / self.groups());
        Route { staged, widens: false, depth, buffered, is_stencil }
    }

    fn is_image_bindable(&self, caps: &Caps) -> bool {
        let table = Im2col::new(self.image, 1, self.window).table;
        table.layout.extents[ROW] <= MAX_EXTENT && is_bindable(table, caps)
    }

    /// Whether it can be done in one go. A product cuts itself further, but never its image.
    pub(super) fn fits(&self, route: Route, caps: &Caps) -> bool {
        let fits_workspace = |ty, extents| {
            chunk::fits_workspace(ty, chunk::padded(ty, as_rows(extents).extents).span(), caps)
        };
        let rows @ [_, pixels, channels] = as_rows(self.d.extents()).extents;
        let has_image = match route.staged {
            Some(channels) if route.widens => fits_workspace(self.image.ty, self.lines(channels)),
            Some(channels) => fits_workspace(self.image.ty, with_channels(self.image, channels)),
            None => self.is_idle() || self.is_image_bindable(caps),
        };
        let ty = if route.buffered == Some(true) { self.d.ty } else { self.epilogue.accumulator };
        let has_results = route.buffered.is_none() || fits_workspace(ty, self.d.extents());
        let is_one_pass = || {
            let fused = self.epilogue.operands().filter(|_| route.buffered != Some(false));
            let mut own = fused.chain(route.buffered.is_none().then_some(self.d));
            let work = Stencil::work((pixels * channels) as u64, self.window.taps() as u64, caps);
            chunk::too_long_for_a_pass(rows, caps).is_none()
                && (work <= caps.submission_work || pixels == 1)
                && own.all(|operand| is_bindable(operand.flattened(), caps))
        };
        pixels <= MAX_EXTENT && has_image && has_results && (!route.is_stencil || is_one_pass())
    }
}

pub(super) fn is_bindable(operand: Operand, caps: &Caps) -> bool {
    chunk::overflowing_axis(operand, operand.layout.extents, caps).is_none()
}
