//! Grouped products beside batched ones, indexed rows beside plain ones, and triangles beside squares.

use std::{fmt, sync::Mutex};

use super::{Bench, Check, Entry, Relative, Weighting, quantized::Operands};
use crate::{
    api::{gemm::Gemm, quantized::Quantized, storage::Dynamic, tensor::Tensor, view::ViewMut},
    base::{
        error::{Result, ensure},
        numeric::ElementType::{self, F64},
        parallel::parallel_map,
        sync::lock,
    },
    ops::gemm::{Kernel, SplitK, Triangle},
    runtime::timing::{Launches, rotation},
    tools::reference::{
        self, Mismatch, Range,
        weights::{Line, Sample},
    },
};

/// About how many rows and columns are checked: evenly spread, and the last.
const CHECKED: [usize; 2] = [12, 8];

/// How a product differs from the one that it is timed beside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Group g has rows in proportion to 1 / √(g + 1). Beside it is a batch of as many, evenly shared.
    Grouped,
    /// The same groups, with A's rows and D's each shuffled. Beside it they are in order.
    Indexed,
    /// The lower triangle, beside the whole product.
    Triangle,
}

/// A row-major A by a column-major B for each group.
#[derive(Clone, Debug)]
pub struct IrregularCase {
    /// What is special about it.
    pub form: Form,
    /// The groups, all their rows, N and K.
    pub extents: [usize; 4],
    /// A's type, and D's unless that is `e4m3`.
    pub ty: ElementType,
    /// How B is stored, if not as A is.
    pub weights: Option<Weighting>,
    /// How K is split, if not as selection likes.
    pub split: Option<SplitK>,
}

/// A case on the device.
struct Scene<'a> {
    case: &'a IrregularCase,
    operands: Operands,
    /// Each copy's matrices, which are also the baseline's.
    dense: Tensor<Dynamic>,
    weights: Option<(Sample, Vec<Quantized>)>,
    /// The ends, and the rows of A and of D.
    indices: [(Vec<i32>, Tensor<i32>); 3],
}

impl Scene<'_> {
    fn product(&self, form: Option<Form>, copy: usize) -> Result<Gemm<'_>> {
        let (Self { operands, indices: [ends, from, to], .. }, groups) =
            (self, self.case.extents[0]);
        let gemm = match &self.weights {
            Some((_, copies)) if form.is_some() => operands.gemm(&copies[copy]),
            _ => Gemm::new(
                &operands.a,
                self.dense.view().batches(copy * groups..(copy + 1) * groups)?.t(),
            ),
        };
        Ok(match form {
            Some(Form::Grouped) => gemm.groups(&ends.1),
            Some(Form::Indexed) => gemm.groups(&ends.1).gather(&from.1).scatter(&to.1),
            Some(Form::Triangle) => gemm.triangle(Triangle::Lower),
            None => gemm,
        })
    }

    fn check(&self) -> Result<Check> {
        let (&IrregularCase { form, extents: [_, m, n, k], ty, .. }, [ends, from, to]) =
            (self.case, &self.indices);
        let [rows, columns] = [(m, CHECKED[0]), (n, CHECKED[1])]
            .map(|(all, most)| (0..all).step_by(all.div_ceil(most)).chain([all - 1]));
        let (mut found, d_ty) = (Mismatch::default(), self.operands.d.element_type());
        for i in rows {
            let group = ends.0.partition_point(|&end| end as usize <= i);
            let [from, to] =
                [from, to].map(|x| if form == Form::Indexed { x.0[i] as usize } else { i });
            let (a, d) = (
                self.operands.row_of_a(from)?,
                self.operands.d.view().rows(to..=to)?.to_f64_vec()?,
            );
            for j in columns.clone().filter(|&j| form != Form::Triangle || j <= i) {
                let allowed = if let Some((sample, _)) = &self.weights {
                    Line::new(a.clone(), ty).dot(&Line::new(sample.row(group * n + j), ty), ty)
                } else {
                    let b = self.dense.view().batches(group..=group)?.rows(j..=j)?.to_f64_vec()?;
                    let [sum, size] = reference::dot([0.0; 2], &a, &b);
                    let unit = if ty == F64 { f64::EPSILON } else { f32::EPSILON.into() };
                    Range::around(sum, (k + 8) as f64 * unit * size)
                };
                found.compare([0, to, j], d[j], allowed.map(|x| d_ty.round(x)));
            }
        }
        Ok(found.verdict().map_or_else(|why| Check::Wrong(why.to_string()), |()| Check::Passed))
    }
}

impl Bench {
    /// Checks and times the selected kernel if it is wanted, and each other one that `is_wanted`.
    pub fn irregular(
        &self,
        case: &IrregularCase,
        is_wanted: impl Fn(Option<Kernel>) -> bool,
    ) -> Result<Relative> {
        let (&IrregularCase { form, extents: [groups, m, n, k], ty, split, .. }, backend) =
            (case, self.device.backend());
        let (scene, copies) = self.scene(case)?;
        let d = scene.operands.d.view();
        let shipped = scene
            .product(Some(form), 0)?
            .candidates()?
            .into_iter()
            .filter(|x| x.family.takes_irregular());
        let forms =
            |x: Kernel| if form == Form::Triangle { vec![x] } else { x.family.for_groups(x) };
        let kernels: Vec<_> = [None]
            .into_iter()
            .chain(shipped.flat_map(forms).map(Some))
            .filter(|&x| is_wanted(x))
            .collect();
        ensure!(!kernels.is_empty(), NotSupported, "no kernel that takes this has such a name");

        let (turn, checks) = (Mutex::new(()), self.method.checks);
        let enter = |kernel: Option<Kernel>| -> Result<_> {
            let gemm = |copy| {
                let gemm = split.into_iter().fold(scene.product(Some(form), copy)?, Gemm::split_k);
                Ok(kernel.into_iter().fold(gemm, Gemm::kernel))
            };
            let launches = (0..copies).map(|copy| Ok(gemm(copy)?.bind(ViewMut(d))?.commands));
            let launches = launches.collect::<Result<Vec<_>>>()?;
            let _turn = lock(&turn);
            ViewMut(d).fill(f32::NAN)?;
            backend.submit(&launches[0])?;
            let check = if checks { scene.check()? } else { Check::Skipped };
            Ok((gemm(0)?.plan(d)?, Launches::new(backend, &launches), check))
        };
        let entries = parallel_map(kernels.iter(), |&kernel| Entry::of(kernel, enter(kernel)));

        let baseline = || {
            // A batch has whole rows, so it may have a few more.
            let a = self.random(ty, [m.div_ceil(groups), k], groups, 0)?;
            let even = Tensor::zeros_of(&self.device, d.ty, [groups, m.div_ceil(groups), n])?;
            let of = |copy| match form {
                Form::Grouped => {
                    let b = scene.dense.view().batches(copy * groups..(copy + 1) * groups)?;
                    Ok((Gemm::new(&a, b.t()), even.view()))
                }
                Form::Indexed => Ok((scene.product(Some(Form::Grouped), copy)?, d)),
                Form::Triangle => Ok((scene.product(None, copy)?, d)),
            };
            let bind = |copy| of(copy).and_then(|(gemm, d)| Ok(gemm.bind(ViewMut(d))?.commands));
            let launches = (0..copies).map(bind).collect::<Result<Vec<_>>>()?;
            let (gemm, d) = of(0)?;
            Ok((gemm.plan(d)?, Launches::new(backend, &launches), Check::Skipped))
        };
        let name = ["batched", "in order", "whole"][form as usize];
        let of_b = scene
            .weights
            .as_ref()
            .map_or(ty.bytes(groups * n * k), |x| x.0.lengths().into_iter().sum());
        let share = if form == Form::Triangle { 0.5 } else { 1.0 };
        let work = [(of_b + ty.bytes(m * (n + k))) as f64, 2.0 * share * m as f64 * (n * k) as f64];
        Ok(self.beside(entries, (name, Entry::of(None, baseline())), copies, work))
    }

    /// With how many copies of B outlast the cache.
    fn scene<'a>(&self, case: &'a IrregularCase) -> Result<(Scene<'a>, usize)> {
        let (&IrregularCase { extents: [groups, m, n, k], ty, .. }, device) = (case, &self.device);
        let count = [groups, n, k].into_iter().fold(1, usize::saturating_mul);
        ensure!(count as u64 <= 1 << 36, NotSupported, "{groups} matrices of {n}x{k} are too many");
        let format = case.weights.as_ref().map(|weights| weights.for_a(ty)).transpose()?;
        ensure!(
            ty.is_float() && !ty.is_complex() && (format.is_some() || !ty.is_fp8()),
            NotSupported,
            "A cannot be {ty}"
        );
        let sample =
            format.map(|(_, x)| Sample::new(x, [groups * n, k], self.method.seed)).transpose()?;
        let bytes = sample.as_ref().map_or(ty.bytes(count), |x| x.lengths().into_iter().sum());
        let (_, copies) = rotation(device.backend().caps(), [bytes], self.cache_bytes);
        let load = |sample: Sample| {
            let own = sample.load(device)?;
            let mut all = (1..copies).map(|_| own.try_clone()).collect::<Result<Vec<_>>>()?;
            all.push(own);
            Ok((sample, all))
        };

        let share = |group: usize| (group as f64 + 1.0).powf(-0.5);
        let (all, mut reached) = ((0..groups).map(share).sum::<f64>(), 0.0);
        let end = |group| {
            reached += share(group);
            (reached / all * m as f64).round() as i32
        };
        let shuffled = |seed| {
            let mut rows: Vec<_> = (0..m as i32).collect();
            fastrand::Rng::with_seed(seed).shuffle(&mut rows);
            rows
        };
        let upload = |own: Vec<i32>| {
            Tensor::from_slice(device, [own.len()], &own).map(|tensor| (own, tensor))
        };
        let scene = Scene {
            case,
            operands: self.operands([m, n, k], ty, format.map_or(ty, |format| format.0))?,
            dense: self.random(ty, [n, k], copies * groups, 1)?,
            weights: sample.map(load).transpose()?,
            indices: [
                upload((0..groups).map(end).collect())?,
                upload(shuffled(1))?,
                upload(shuffled(2))?,
            ],
        };
        Ok((scene, copies))
    }
}

impl fmt::Display for IrregularCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { form, extents: [groups, m, n, k], ty, weights, .. } = self;
        write!(f, "{m}x{n}x{k} {ty}")?;
        weights.iter().try_for_each(|weights| write!(f, " by {weights}"))?;
        match form {
            Form::Grouped => write!(f, ", in {groups} groups"),
            Form::Indexed => write!(f, ", in {groups} groups, gathered and scattered"),
            Form::Triangle => write!(f, ", its lower triangle"),
        }
    }
}
