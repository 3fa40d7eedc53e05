//! One case of convolution or pooling: its tensors, and what must come of it.

use fastrand::Rng;

use crate::{
    api::{
        conv::{Conv, Pool},
        device::Device,
        expr::{Expr, acc, column, previous, row},
        launch::Launch,
        storage::Dynamic,
        tensor::Tensor,
        view::{View, ViewMut},
    },
    base::{
        error::Result,
        layout::{Layout, Shape},
        numeric::ElementType::{self, BF16, F16, F32, I8, I32, U8},
    },
    codegen::formula::Activation,
    ops::{
        gemm::{Kernel, Precision, SplitK},
        pass::Pooling,
    },
    tools::{
        reference::{
            Range,
            convolution::{Convolution, Side},
        },
        verify::operation::{Deferred, Fill, Given, Inputs, Operation, fraction, spaced, whole},
    },
};

#[derive(Clone, Debug)]
pub(super) struct Scene {
    pub name: &'static str,
    pub of: Convolution,
    /// With this, each group has one channel, and the filters are not used.
    pub pooling: Option<Pooling>,
    /// Those of the image and the filters.
    pub types: [ElementType; 2],
    pub precision: Precision,
    /// Those of the result, the image and the filters.
    pub storage: [Storage; 3],
    pub ending: Ending,
    pub split: Option<SplitK>,
    /// Whether floats are fractions, and not whole numbers whose sums are exact.
    pub rounds: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Storage {
    Packed,
    /// With NaN between its pixels and rows.
    Aligned,
    Unaligned,
    ChannelsFirst,
    /// The first axis is the contiguous one, as in TensorFlow's filters.
    FirstLast,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    Plain,
    /// A bias, a ReLU and a residual.
    Layer,
    Added,
    Positions,
}

impl Storage {
    fn layout(self, shape: &[usize]) -> Layout {
        // The strides of a packed tensor whose axes from `first` on are turned by one place.
        let turned = |first: usize, turn: fn(&mut [usize], usize)| {
            let mut order: Vec<usize> = (0..shape.len()).collect();
            turn(&mut order[first..], 1);
            let (mut strides, mut stride) = (vec![0; shape.len()], 1);
            for axis in order.into_iter().rev() {
                (strides[axis], stride) = (stride, stride * shape[axis]);
            }
            Layout::from_axes(Shape::of(shape), Shape::of(&strides).extents)
        };
        match self {
            Self::Packed => Layout::row_major(Shape::of(shape)).with_offset(32),
            Self::Aligned | Self::Unaligned => spaced(Shape::of(shape), self == Self::Aligned),
            Self::ChannelsFirst => turned(1, <[_]>::rotate_right),
            Self::FirstLast => turned(0, <[_]>::rotate_left),
        }
    }
}

impl Scene {
    pub fn new(
        name: &'static str,
        ty: ElementType,
        images: usize,
        sides: &[Side],
        channels: [usize; 2],
    ) -> Self {
        Self {
            name,
            of: Convolution { images, sides: sides.into(), groups: 1, channels, transposed: false },
            pooling: None,
            types: [ty; 2],
            precision: Precision::Full,
            storage: [Storage::Packed, Storage::Aligned, Storage::Packed],
            ending: Ending::Plain,
            split: None,
            rounds: false,
        }
    }

    pub fn in_groups(mut self, groups: usize) -> Self {
        self.of.groups = groups;
        self
    }

    pub fn transposed(mut self) -> Self {
        self.of.transposed = true;
        self
    }

    /// Anything small.
    pub fn random(random: &mut Rng) -> Self {
        let types = [[F16; 2], [BF16; 2], [F32; 2], [I8; 2], [U8, I8]][random.usize(..5)];
        let (dimensions, transposed) = (random.usize(1..=3), random.u8(..4) == 0);
        let mut side = || {
            let (stride, dilation) =
                (random.usize(1..=3), random.usize(1..=5) / 2 + random.usize(..2));
            let (dilation, padding) =
                (dilation.max(1), [(); 2].map(|()| random.usize(..8).saturating_sub(4)));
            let (pixels, extra) = (
                random.usize(1..[30, 12, 6][dimensions - 1]),
                random.usize(..stride.max(dilation)),
            );
            Side { pixels, taps: random.usize(1..=4), stride, dilation, padding, extra }
        };
        let sides: Vec<_> = (0..dimensions).map(|_| side()).collect();
        let channels = [(); 2].map(|()| [1, 2, 3, 8, 16, 19, 32, 64][random.usize(..8)]);
        let storages = [
            Storage::Packed,
            Storage::Packed,
            Storage::Aligned,
            Storage::Unaligned,
            Storage::ChannelsFirst,
            Storage::FirstLast,
        ];
        let mut scene = Self {
            types,
            storage: [(); 3].map(|()| storages[random.usize(..storages.len())]),
            ending: [Ending::Plain, Ending::Layer, Ending::Added, Ending::Positions]
                [random.usize(..4)],
            split: [Some(SplitK::Parallel(2)), Some(SplitK::Serial(2))]
                .get(random.usize(..8))
                .copied()
                .flatten(),
            ..Self::new("random", types[0], random.usize(1..=3), &sides, channels)
        };
        scene.of.transposed = transposed;
        match random.u8(..8) {
            0 | 1 => scene.of.groups = random.usize(2..=3),
            2 | 3 => (scene.of.groups, scene.of.channels) = (channels[0], [1, random.usize(1..=2)]),
            4 if !transposed => {
                let mean = Pooling::Mean { counts_padding: random.bool() };
                scene = scene.pooled(if random.bool() { mean } else { Pooling::Max });
            }
            _ => {}
        }
        if sides.iter().all(|side| scene.of.outputs(side).is_some()) {
            scene
        } else {
            Self::random(random)
        }
    }

    pub fn pooled(mut self, pooling: Pooling) -> Self {
        (self.of.groups, self.of.channels) = (self.of.groups * self.of.channels[0], [1; 2]);
        Self { pooling: Some(pooling), ..self }
    }

    /// Those that could multiply it.
    pub fn kernels(&self, device: &Device) -> Result<Vec<Kernel>> {
        let given = self.operation().tensors;
        let tensors = given.iter().map(|x| Tensor::zeros_of(device, x.ty, [x.layout.end()]));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let views = tensors.iter().zip(given).map(|(tensor, x)| tensor.view_as(x.layout));
        let views = views.collect::<Result<Vec<_>>>()?;
        self.conv(&views).candidates(views[0])
    }

    pub fn deferred(self) -> Deferred {
        Deferred::new(self.name, self.types, self, Self::operation)
    }

    pub fn operation(&self) -> Operation {
        let (shapes, [a, b]) = (self.of.shapes(), self.types);
        let [d, image, filters] = [0, 1, 2].map(|i| self.storage[i].layout(&shapes[i]));
        let is_mean = matches!(self.pooling, Some(Pooling::Mean { .. }));
        let out = match a {
            _ if is_mean || (a.is_float() && self.ending != Ending::Plain) => F32,
            I8 | U8 => I32,
            _ => a,
        };
        let fill = |ty: ElementType| -> Fill {
            match ty {
                I8 => |random, _, _| random.i8(..).into(),
                U8 => |random, _, _| random.u8(..).into(),
                _ if self.pooling == Some(Pooling::Max) => |random, _, _| {
                    if random.u8(..64) == 0 { f64::NAN } else { whole(random, 0, 0) - 2.0 }
                },
                _ if self.rounds => fraction,
                _ => whole,
            }
        };
        let bias = Layout::row_major([self.of.groups * self.of.channels[1]]);
        let (scene, same) = (self.clone(), self.clone());
        Operation {
            name: self.name,
            tensors: vec![
                Given::input(out, d, whole),
                Given::input(a, image, fill(a)),
                Given::input(b, filters, fill(b)),
                Given::input(a.widened(), bias, whole),
                Given::input(a, d, whole),
            ],
            bind: Box::new(move |views, kernel| scene.bind(views, kernel)),
            expect: Box::new(move |inputs| vec![same.expect(inputs)]),
        }
    }

    fn each(&self, number: fn(&Side) -> usize) -> Vec<usize> {
        self.of.sides.iter().map(number).collect()
    }

    /// What follows any bias and activation.
    fn expression<'a>(&self, views: &[View<'a, Dynamic>]) -> Expr<'a> {
        match self.ending {
            Ending::Plain => acc(),
            Ending::Layer => acc() + views[4],
            Ending::Added => acc() + previous(),
            Ending::Positions => acc() + (100 * row() + column()),
        }
    }

    fn conv<'a>(&self, views: &[View<'a, Dynamic>]) -> Conv<'a> {
        let conv = Conv::new(views[1], views[2])
            .stride(&*self.each(|side| side.stride))
            .dilation(&*self.each(|side| side.dilation))
            .padding(&*self.each(|side| side.padding[0]))
            .padding_after(&*self.each(|side| side.padding[1]))
            .groups(self.of.groups)
            .precision(self.precision)
            .epilogue(self.expression(views));
        let conv = self.split.into_iter().fold(conv, Conv::split_k);
        let conv = if self.of.transposed { conv.transposed() } else { conv };
        if self.ending == Ending::Layer {
            conv.bias(views[3]).activation(Activation::Relu)
        } else {
            conv
        }
    }

    fn bind(&self, views: &[View<'_, Dynamic>], kernel: Option<Kernel>) -> Result<Launch> {
        let (d, size) = (ViewMut(views[0]), &*self.each(|side| side.taps));
        let pool = match self.pooling {
            None => return kernel.into_iter().fold(self.conv(views), Conv::kernel).bind(d),
            Some(Pooling::Max) => Pool::max(views[1], size),
            Some(Pooling::Mean { counts_padding: true }) => Pool::average(views[1], size),
            Some(Pooling::Mean { .. }) => Pool::average(views[1], size).ignore_padding(),
        };
        pool.stride(&*self.each(|side| side.stride))
            .dilation(&*self.each(|side| side.dilation))
            .padding(&*self.each(|side| side.padding[0]))
            .padding_after(&*self.each(|side| side.padding[1]))
            .epilogue(self.expression(views))
            .bind(d)
    }

    /// For the values of one channel under the taps, with `None` for padding.
    fn pool(&self, pooling: Pooling, taps: &[Option<f64>]) -> Range {
        let values = || taps.iter().flatten().copied();
        let Pooling::Mean { counts_padding } = pooling else {
            let least = if self.types[0].is_float() { f64::NEG_INFINITY } else { i32::MIN.into() };
            return Range::exactly(
                values().fold(least, |most, x| if x > most || x.is_nan() { x } else { most }),
            );
        };
        let count = if counts_padding { taps.len() } else { values().count().max(1) } as f64;
        self.of
            .allowed([values().sum::<f64>() / count, values().map(f64::abs).sum::<f64>() / count])
    }

    fn expect(&self, inputs: &Inputs) -> Vec<Range> {
        let [before, image, filters, bias, residual] =
            [0, 1, 2, 3, 4].map(|index| inputs.get(index));
        let ([from, to], [shape, ..]) =
            (self.of.channels.map(|x| x * self.of.groups), self.of.shapes());
        let (pixel, mut results) = (|index: usize| &image[index * from..][..from], vec![]);
        for output in 0..before.len() / to.max(1) {
            let window = self.of.window(output);
            for channel in 0..to {
                let mut result = match self.pooling {
                    Some(pooling) => {
                        let taps: Vec<_> =
                            window.iter().map(|at| Some(pixel((*at)?)[channel])).collect();
                        self.pool(pooling, &taps)
                    }
                    None if self.rounds && self.types[0].is_float() => {
                        self.of.allowed(self.of.sum(&window, pixel, &filters, channel))
                    }
                    None => Range::exactly(self.of.sum(&window, pixel, &filters, channel)[0]),
                };
                let plus = |range: Range, term: f64| match range {
                    _ if !range.is_exact() => {
                        range.map(|x| x + term).widened(|x| x.abs() * f64::from(f32::EPSILON))
                    }
                    // The maximum of no integers wraps.
                    _ if range.0 == f64::from(i32::MIN) => {
                        Range::exactly(i32::MIN.wrapping_add(term as i32).into())
                    }
                    _ => range.map(|x| x + term),
                };
                if self.ending == Ending::Layer && self.pooling.is_none() {
                    result = plus(result, bias[results.len() % to]).map(|x| x.max(0.0));
                }
                let term = match self.ending {
                    Ending::Plain => 0.0,
                    Ending::Layer => residual[results.len()],
                    Ending::Added => before[results.len()],
                    Ending::Positions => (100 * (output % shape[shape.len() - 2]) + channel) as f64,
                };
                results.push(plus(result, term));
            }
        }
        results
    }
}
