//! The steps of a convolution: for each box of outputs, bring the image to where its channels are
//! vectors, slide the window, and bring the results to D.

use super::{
    Convolving, Filters, Taps,
    axes::{as_rows, merging, with_channels},
    route::{Route, is_bindable},
};
use crate::{
    base::{
        caps::Caps,
        error::{Result, error},
        layout::{COLUMN, Layout, ROW},
        numeric::{ElementType, Rounding},
        operand::{Operand, Slot},
    },
    codegen::{epilogue::Epilogue, formula::Leaf},
    ops::{
        Schedule,
        gemm::{Problem, SPARE},
    },
    schedule::{chunk, im2col::Im2col},
};

/// The workspaces, beside those of a product.
const IMAGE: usize = SPARE;
const FILTERS: usize = SPARE + 1;
const WEIGHTS: usize = SPARE + 2;
const RESULTS: usize = SPARE + 3;
const ALL_SUMS: usize = SPARE + 4;

/// Gives the steps of a product.
pub(crate) type Multiplier<'a> = &'a mut dyn FnMut(Problem) -> Result<Schedule>;

struct Steps<'a> {
    schedule: Schedule,
    multiply: Multiplier<'a>,
    caps: &'a Caps,
    /// What the image's workspace holds, so that phases copy it once.
    held: Option<Operand>,
}

impl Schedule {
    pub fn convolve<'a>(
        whole: &Convolving,
        multiply: Multiplier<'a>,
        caps: &'a Caps,
    ) -> Result<Self> {
        let mut steps = Steps { schedule: Self::default(), multiply, caps, held: None };
        if whole.d.layout.is_empty() {
            return Ok(steps.schedule);
        }
        // A product's rows and columns are not the output's, so only a pass can tell those.
        let has_positions = whole.epilogue.formula.leaves().any(|x| matches!(x, Leaf::Position(_)));
        let mut own = whole.clone();
        if has_positions {
            let ty = whole.epilogue.accumulator;
            (own.d, own.epilogue) =
                (steps.pixels(ALL_SUMS, ty, whole.d.extents()), Epilogue::identity(ty));
        }
        own.phases()?.try_for_each(|phase| steps.push(phase))?;
        if has_positions {
            let epilogue = whole.epilogue.map_inputs(Operand::flattened);
            steps.schedule.append(Self::apply(
                Some(own.d.flattened()),
                whole.d.flattened(),
                &epilogue,
                caps,
            )?);
        }
        Ok(steps.schedule)
    }
}

impl Steps<'_> {
    /// A workspace of these five extents, whose channels are contiguous.
    fn pixels(&mut self, index: usize, ty: ElementType, extents: [usize; 5]) -> Operand {
        let like = Operand { slot: Slot::D, ty, layout: as_rows(extents) };
        let rows = self.schedule.workspace(index, like);
        let (pitch, [_, z, y, x, _]) = (rows.layout.strides[ROW], extents);
        rows.restrided(0, extents, [z * y * x * pitch, y * x * pitch, x * pitch, pitch, 1])
    }

    fn push(&mut self, conv: Convolving) -> Result<()> {
        let conv = conv.with_wide_pixels().unwrap_or(conv);
        let (route, whole) = (conv.route(self.caps), conv.window.axes.map(|axis| axis.outputs));
        let mut extents = whole;
        // Cutting the outer axes first keeps a box's pixels evenly spaced.
        while !conv.part([0; 4], extents).fits(route, self.caps) {
            let axis = extents.iter().rposition(|&extent| extent > 1);
            let axis = axis.ok_or_else(|| {
                error!(NotSupported, "one window is more than this device can bind")
            })?;
            extents[axis] = extents[axis].div_ceil(2);
        }
        chunk::check_pieces(whole, extents)?;
        let b = match &conv.taps {
            Taps::Filter(filters) => Some(self.factor(filters, route)?),
            Taps::Pool(_) => None,
        };
        chunk::origins(whole, extents)
            .try_for_each(|first| self.push_box(conv.part(first, extents), b, route))
    }

    /// The filters as the kernel takes them.
    fn factor(&mut self, filters: &Filters, route: Route) -> Result<Operand> {
        let channels = route.staged.filter(|_| route.widens).unwrap_or(route.depth);
        // Otherwise a product might have to cut K within a vector.
        let is_usable = |b: &Operand| b.has_plain_rows() || is_bindable(*b, self.caps);
        let own =
            filters.as_matrices().filter(is_usable).filter(|_| channels == filters.channels());
        let b =
            own.map_or_else(|| self.schedule.repack(filters, channels, FILTERS, self.caps), Ok)?;
        if route.widens {
            let [count, z, y, x, _] = filters.first.extents();
            let ([_, filter, step], wide) = (b.layout.strides, x * channels);
            let strides = [filter, y * wide * step, wide * step, 0, step];
            let first = b.restrided(0, [count, z, y, 1, wide], strides);
            return self.schedule.repack(
                &Filters { first, ..*filters },
                route.depth,
                WEIGHTS,
                self.caps,
            );
        }
        if !route.is_stencil {
            return Ok(b);
        }
        // A stencil takes a matrix for each of a group's filters, with the groups along its rows.
        let Layout { extents: [groups, count, taps], strides: [group, filter, tap], .. } = b.layout;
        let from = b.restrided(0, [count, taps, groups], [filter, tap, group]);
        if from.has_plain_rows() && is_bindable(from, self.caps) {
            return Ok(from);
        }
        let to = self.schedule.workspace(WEIGHTS, from);
        self.schedule.append(Schedule::copy(Some(from), to, Rounding::default(), self.caps)?);
        Ok(to)
    }

    fn push_box(&mut self, mut conv: Convolving, b: Option<Operand>, route: Route) -> Result<()> {
        if let Some(channels) = route.staged.filter(|_| route.widens) {
            let lines = self.pixels(IMAGE, conv.image.ty, conv.lines(channels));
            (conv, self.held) = (self.schedule.widen(&conv, lines, channels, self.caps)?, None);
        } else if let Some(channels) = route.staged {
            let from = conv.image;
            conv.image = self.pixels(IMAGE, from.ty, with_channels(from, channels));
            if self.held.replace(from) != Some(from) {
                self.schedule.copy_pixels(from, conv.image, self.caps)?;
            }
        }
        let Some(is_finished) = route.buffered else { return self.slide(&conv, b, route) };
        let (d, sum) = (conv.d, conv.epilogue.accumulator);
        conv.d = self.pixels(RESULTS, if is_finished { d.ty } else { sum }, d.extents());
        if is_finished {
            self.slide(&conv, b, route)?;
            return self.schedule.copy_pixels(conv.d, d, self.caps);
        }
        let epilogue = std::mem::replace(&mut conv.epilogue, Epilogue::identity(sum));
        self.slide(&conv, b, route)?;
        let merged = merging([conv.d, d].into_iter().chain(epilogue.operands()));
        let pass = Schedule::apply(
            Some(merged(conv.d)),
            merged(d),
            &epilogue.map_inputs(&merged),
            self.caps,
        );
        pass.map(|pass| self.schedule.append(pass))
    }

    /// The product or the stencil itself. D and the epilogue's tensors are matrices by now.
    fn slide(&mut self, conv: &Convolving, b: Option<Operand>, route: Route) -> Result<()> {
        let groups = conv.groups();
        let matrices =
            |operand: Operand| operand.as_matrices(groups).expect("the route saw to that");
        let (d, epilogue) = (matrices(conv.d), conv.epilogue.map_inputs(matrices));
        let (pooling, precision) = match conv.taps {
            Taps::Filter(filters) => (None, filters.precision),
            Taps::Pool(pooling) => (Some(pooling), Default::default()),
        };
        let Some(b) = b.filter(|_| !route.is_stencil) else {
            for filter in 0..d.layout.extents[COLUMN] {
                let image = Im2col::new(conv.image, 1, conv.window);
                let weights = b.map(|b| b.window([filter, 0, 0], [1, usize::MAX, usize::MAX]));
                let epilogue = epilogue.map_inputs(|input| input.across_groups(filter));
                self.schedule.stencil(
                    image,
                    (pooling, weights),
                    d.across_groups(filter),
                    &epilogue,
                    self.caps,
                );
            }
            return Ok(());
        };
        let ([_, m, _], [.., k]) = (d.layout.extents, b.layout.extents);
        let (a, b, im2col) = match conv.as_plain_factor() {
            _ if conv.is_idle() => {
                let b = b.window([0; 3], [usize::MAX, usize::MAX, 0]);
                (
                    conv.image.restrided(0, [groups, m, 0], [0; 3]).window([0; 3], [groups, m, 0]),
                    b,
                    None,
                )
            }
            Some(a) if a.layout.extents[COLUMN] == k => (a, b, None),
            _ => {
                let stand_in = conv.image.restrided(0, [groups, m, k], [0; 3]);
                let im2col = Im2col::new(conv.image, groups, conv.window);
                (stand_in, b, Some(Im2col { depth: route.depth, ..im2col }))
            }
        };
        let steps =
            (self.multiply)(Problem { im2col, ..Problem::plain([a, b, d], epilogue, precision) })?;
        self.schedule.append(steps);
        Ok(())
    }
}
