//! Convolutions beside products of the same size, and depthwise ones beside a copy.

use std::{fmt, sync::Mutex};

use super::{Bench, Check, Entry, Relative};
use crate::{
    api::{
        conv::Conv,
        device::Device,
        gemm::Gemm,
        map::Map,
        plan::Plan,
        storage::Dynamic,
        tensor::Tensor,
        view::{View, ViewMut},
    },
    base::{
        error::{Result, ensure},
        layout::Shape,
        numeric::ElementType::{self, I32},
        parallel::parallel_map,
        sync::lock,
    },
    ops::gemm::{Kernel, SplitK},
    runtime::timing::{Launches, rotation},
    tools::reference::{
        Mismatch, Range,
        convolution::{Convolution, Side},
    },
};

/// About how many pixels are checked: evenly spread, and the last.
const CHECKED: usize = 13;

/// Packed images with their channels last, by square filters.
#[derive(Clone, Copy, Debug)]
pub struct ConvolutionCase {
    /// The batch, the height, the width and the channels.
    pub image: [usize; 4],
    /// How many filters there are, and their side.
    pub filters: [usize; 2],
    /// The stride, the padding and the groups.
    pub settings: [usize; 3],
    /// That of both, and of the result unless they are integers.
    pub ty: ElementType,
    /// How K is split, if not as selection likes.
    pub split: Option<SplitK>,
}

impl ConvolutionCase {
    /// With a stride of 1, and the padding that keeps the image's size if the filters' side is odd.
    pub fn same(image: [usize; 4], filters: [usize; 2], ty: ElementType) -> Self {
        Self { image, filters, settings: [1, filters[1] / 2, 1], ty, split: None }
    }

    fn reference(&self) -> Convolution {
        let (
            Self { image: [images, height, width, channels], filters: [filters, size], .. },
            [stride, padding, groups],
        ) = (*self, self.settings);
        let sides = [height, width].map(|pixels| Side::new(pixels, size, stride, padding)).into();
        Convolution {
            images,
            sides,
            groups,
            channels: [channels, filters].map(|x| x / groups),
            transposed: false,
        }
    }

    fn is_depthwise(&self) -> bool {
        self.settings[2] > 1 && self.settings[2] == self.image[3]
    }

    /// The types and the shapes of the result, the image and the filters.
    fn tensors(&self) -> Result<[(ElementType, Shape); 3]> {
        let ([.., channels], [filters, _], [.., groups]) =
            (self.image, self.filters, self.settings);
        ensure!(
            channels.is_multiple_of(groups) && filters.is_multiple_of(groups),
            InvalidProblem,
            "{groups} groups cannot share {channels} channels and {filters} filters equally"
        );
        let [d, image, filters] = self.reference().shapes().map(|shape| Shape::of(&shape));
        ensure!(d.count() > 0, InvalidProblem, "the filters are larger than the padded image");
        let is_small = [d, image, filters].iter().all(|shape| shape.count() as u64 <= 1 << 36);
        ensure!(is_small, NotSupported, "its tensors are too large");
        Ok([
            (if self.ty.is_float() { self.ty } else { I32 }, d),
            (self.ty, image),
            (self.ty, filters),
        ])
    }

    /// The n-th of its tensors, from packed memory. Depthwise filters lie as their kernel takes them.
    fn view<'a>(&self, index: usize, packed: View<'a, Dynamic>) -> Result<View<'a, Dynamic>> {
        match self.tensors()?[index].1 {
            shape if index == 2 && self.is_depthwise() => {
                packed.reshape([shape[1], shape[2], 1, shape[0]])?.permute([3, 0, 1, 2])
            }
            shape => packed.reshape(shape),
        }
    }

    fn conv<'a>(
        &self,
        [_, image, filters]: [View<'a, Dynamic>; 3],
        kernel: Option<Kernel>,
    ) -> Conv<'a> {
        let [stride, padding, groups] = self.settings;
        let conv = Conv::new(image, filters).stride(stride).padding(padding).groups(groups);
        self.split.into_iter().fold(kernel.into_iter().fold(conv, Conv::kernel), Conv::split_k)
    }

    /// Compiles its kernels.
    pub fn plan(&self, device: &Device, kernel: Option<Kernel>) -> Result<Plan<()>> {
        let [d, image, filters] =
            self.tensors()?.map(|(ty, shape)| Tensor::zeros_of(device, ty, shape));
        let all = [d?, image?, filters?];
        let views = [all[0].view(), all[1].view(), self.view(2, all[2].view())?];
        self.conv(views, kernel).plan(views[0])
    }

    fn check(&self, [d, image, filters]: [View<'_, Dynamic>; 3]) -> Result<Check> {
        let (reference, filters, mut found) =
            (self.reference(), filters.to_f64_vec()?, Mismatch::default());
        let pixel = |of: View<'_, Dynamic>, index: usize| {
            let [batch, rows, channels] = of.extents();
            of.reshape([batch * rows, channels])?.rows(index..=index)?.to_f64_vec()
        };
        let all = d.extents()[0] * d.extents()[1];
        for output in (0..all).step_by(all / CHECKED + 1).chain([all - 1]) {
            let window = reference.window(output);
            let read = window.iter().map(|at| at.map_or(Ok(vec![]), |at| pixel(image, at)));
            let read = read.collect::<Result<Vec<_>>>()?;
            let own: Vec<_> =
                window.iter().enumerate().map(|(tap, at)| at.and(Some(tap))).collect();
            for (filter, result) in pixel(d, output)?.into_iter().enumerate() {
                let sum = reference.sum(&own, |tap| &read[tap], &filters, filter);
                let allowed = if self.ty.is_float() {
                    reference.allowed(sum)
                } else {
                    Range::exactly(sum[0])
                };
                found.compare([0, output, filter], result, allowed.map(|x| d.ty.round(x)));
            }
        }
        Ok(found.verdict().map_or_else(|why| Check::Wrong(why.to_string()), |()| Check::Passed))
    }
}

impl Bench {
    /// Checks and times the selected kernel if it is wanted, and each other one that `is_wanted`.
    pub fn convolution(
        &self,
        case: &ConvolutionCase,
        is_wanted: impl Fn(Option<Kernel>) -> bool,
    ) -> Result<Relative> {
        let (backend, tensors) = (self.device.backend(), case.tensors()?);
        let bytes = tensors.map(|(ty, shape)| ty.bytes(shape.count()));
        let (_, copies) = rotation(backend.caps(), bytes, self.cache_bytes);
        let [d, image, filters] = [0, 1, 2].map(|i| {
            let (ty, shape) = tensors[i];
            self.random(ty, [shape[0], shape.count() / shape[0]], copies, i as u64)
        });
        let all = [d?, image?, filters?];
        let views = |copy: usize| -> Result<_> {
            let [d, image, filters] =
                [0, 1, 2].map(|i| case.view(i, all[i].view().batches(copy..=copy)?));
            Ok([d?, image?, filters?])
        };
        let first @ [d, ..] = views(0)?;
        let candidates = case.conv(first, None).candidates(d)?.into_iter().map(Some);
        let kernels: Vec<_> =
            [None].into_iter().chain(candidates).filter(|&x| is_wanted(x)).collect();
        ensure!(!kernels.is_empty(), NotSupported, "no kernel that takes this has such a name");

        let (turn, checks) = (Mutex::new(()), self.method.checks);
        let enter = |kernel| -> Result<_> {
            let bind = |copy| {
                views(copy)
                    .and_then(|own| Ok(case.conv(own, kernel).bind(ViewMut(own[0]))?.commands))
            };
            let launches = (0..copies).map(bind).collect::<Result<Vec<_>>>()?;
            let _turn = lock(&turn);
            ViewMut(d).fill(f32::NAN)?;
            backend.submit(&launches[0])?;
            let check = if checks { case.check(first)? } else { Check::Skipped };
            Ok((Launches::new(backend, &launches), check))
        };
        let entries = parallel_map(kernels.iter(), |&kernel| {
            let plan = case.conv(first, kernel).plan(d);
            let name = plan.map_or_else(|_| super::own::name(kernel), |plan| plan.to_string());
            Entry { name, plan: None, checked: enter(kernel) }
        });

        let ([_, n, _], [.., groups]) = (all[2].view().extents(), case.settings);
        let (m, k) = (tensors[0].1.count() / n, tensors[2].1.count() / n);
        let baseline = || -> Result<_> {
            let (_, own) =
                rotation(backend.caps(), [case.ty.bytes(groups * m * k)], self.cache_bytes);
            let (ty, extents, count) = if case.is_depthwise() {
                (d.ty, [m, n], copies)
            } else {
                (case.ty, [m, k], own * groups)
            };
            let a = self.random(ty, extents, count, 3)?;
            let bind = |copy: usize| {
                let [d, _, filters] = views(copy)?;
                if case.is_depthwise() {
                    return Map::new(a.view().batches(copy..=copy)?)
                        .bind(ViewMut(d.reshape([m, n])?));
                }
                let a = a.view().batches(copy % own * groups..(copy % own + 1) * groups)?;
                let b = filters.reshape([groups, n / groups, k])?.t();
                Gemm::new(a, b).bind(ViewMut(d.reshape([groups, m, n / groups])?))
            };
            let launches =
                (0..copies).map(|copy| Ok(bind(copy)?.commands)).collect::<Result<Vec<_>>>()?;
            Ok((Launches::new(backend, &launches), Check::Skipped))
        };
        let name = if case.is_depthwise() { "copy" } else { "product" };
        let baseline = Entry { name: name.into(), plan: None, checked: baseline() };
        let work = [bytes.iter().sum::<usize>() as f64, 2.0 * m as f64 * (n * k) as f64];
        Ok(self.beside(entries, (name, baseline), copies, work))
    }
}

impl fmt::Display for ConvolutionCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            image, filters: [filters, size], settings: [stride, padding, groups], ty, ..
        } = *self;
        write!(
            f,
            "{} {ty} by {filters} filters of {size}x{size}, stride {stride}, padding {padding}",
            Shape::from(image)
        )?;
        if groups > 1 { write!(f, ", in {groups} groups") } else { Ok(()) }
    }
}
