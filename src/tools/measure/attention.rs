//! Attention, as a model's layer has it.

use std::{fmt, sync::Mutex, time::Duration};

use super::{Bench, Check, Entry, Rate, Timing};
use crate::{
    api::{
        attention::Attention,
        device::Device,
        plan::Plan,
        storage::Dynamic,
        tensor::Tensor,
        view::{View, ViewMut},
    },
    base::{
        error::{Result, ensure},
        numeric::ElementType,
        parallel::parallel_map,
        sync::lock,
    },
    ops::gemm::Kernel,
    runtime::timing::{Launches, rotation},
    tools::reference::{
        Mismatch,
        attention::{Key, Query},
    },
};

/// About how many heads of all the sequences are checked, and queries of each: evenly spread, and the last.
const CHECKED: [usize; 2] = [3, 6];

/// Packed tensors of `[batch, heads, length, width]`.
#[derive(Clone, Copy, Debug)]
pub struct AttentionCase {
    /// The batch, Q's heads, K's heads, the queries, the keys and the width.
    pub extents: [usize; 6],
    /// Whether a query sees no later key.
    pub causal: bool,
    /// That of all four tensors.
    pub ty: ElementType,
    /// Into how many slices the keys are cut, if not as selection likes.
    pub slices: Option<u32>,
}

impl AttentionCase {
    fn shapes(&self) -> [[usize; 4]; 4] {
        let [batch, heads, key_heads, queries, keys, width] = self.extents;
        let (rows, cache) = ([batch, heads, queries, width], [batch, key_heads, keys, width]);
        [rows, cache, cache, rows]
    }

    fn attention<'a>(
        &self,
        [q, k, v, _]: [View<'a, Dynamic>; 4],
        kernel: Option<Kernel>,
    ) -> Attention<'a> {
        let own = kernel.into_iter().fold(Attention::new(q, k, v), Attention::kernel);
        let own = self.slices.into_iter().fold(own, Attention::split_keys);
        if self.causal { own.causal() } else { own }
    }

    /// Compiles its kernels.
    pub fn plan(&self, device: &Device, kernel: Option<Kernel>) -> Result<Plan<()>> {
        let [q, k, v, d] = self.shapes().map(|shape| Tensor::zeros_of(device, self.ty, shape));
        let all = [q?, k?, v?, d?];
        self.attention(all.each_ref().map(Tensor::view), kernel).plan(&all[3])
    }

    /// A time, and its rates. As is usual, a causal square counts half its operations.
    pub fn rates(&self, time: Duration) -> String {
        let [batch, heads, _, queries, keys, width] = self.extents.map(|extent| extent as f64);
        let seen = if self.causal {
            queries.min(keys) * (keys - queries.min(keys) / 2.0)
        } else {
            queries * keys
        };
        let bytes =
            self.shapes().map(|shape| self.ty.bytes(shape.iter().product())).iter().sum::<usize>();
        let [bytes, operations] =
            [bytes as f64, 4.0 * batch * heads * seen * width].map(|x| x / time.as_secs_f64());
        format!("{time:>9.2?} {:>11} {:>14}", Rate(bytes, "B"), Rate(operations, "FLOP"))
    }

    fn check(&self, tensors: [View<'_, Dynamic>; 4]) -> Result<Check> {
        let [batch, heads, key_heads, queries, keys, width] = self.extents;
        let [matrices, rows] = [(batch * heads, CHECKED[0]), (queries, CHECKED[1])]
            .map(|(all, most)| (0..all).step_by(all.div_ceil(most)).chain([all - 1]));
        let mut found = Mismatch::default();
        for matrix in matrices {
            let read = |index: usize, matrix: usize| {
                let [_, _, rows, _] = self.shapes()[index];
                let all = tensors[index].reshape([tensors[index].extents()[0], rows, width])?;
                all.batches(matrix..=matrix)?.to_f64_vec()
            };
            let shared = matrix / (heads / key_heads);
            let [q, k, v, d] =
                [read(0, matrix)?, read(1, shared)?, read(2, shared)?, read(3, matrix)?];
            let all: Vec<_> = k
                .chunks(width)
                .zip(v.chunks(width))
                .map(|(k, v)| Key { k, v, added: 0.0 })
                .collect();
            for row in rows.clone() {
                let query = Query {
                    q: &q[row * width..][..width],
                    ty: self.ty,
                    scale: (width as f64).powf(-0.5),
                    cap: None,
                    sink: f64::NEG_INFINITY,
                    is_decisive: false,
                };
                let seen =
                    if self.causal { (row + 1 + keys).saturating_sub(queries) } else { keys };
                for (column, allowed) in query.attend(&all[..seen], width).0.into_iter().enumerate()
                {
                    found.compare(
                        [matrix, row, column],
                        d[row * width + column],
                        allowed.map(|x| self.ty.round(x)),
                    );
                }
            }
        }
        Ok(found.verdict().map_or_else(|why| Check::Wrong(why.to_string()), |()| Check::Passed))
    }
}

impl Bench {
    /// Checks and times the selected kernel if it is wanted, and each candidate that `is_wanted`. Each
    /// comes with its plan's description.
    pub fn attention(
        &self,
        case: &AttentionCase,
        is_wanted: impl Fn(Option<Kernel>) -> bool,
    ) -> Result<Vec<(String, Result<Timing>)>> {
        let (backend, ty, shapes) = (self.device.backend(), case.ty, case.shapes());
        let counts = shapes.map(|shape| shape.into_iter().fold(1, usize::saturating_mul));
        ensure!(
            counts.iter().all(|&count| count as u64 <= 1 << 36),
            NotSupported,
            "its tensors are too large"
        );
        let (_, copies) =
            rotation(backend.caps(), counts.map(|count| ty.bytes(count)), self.cache_bytes);
        let [q, k, v, d] = [0, 1, 2, 3].map(|index| {
            self.random(
                ty,
                [counts[index] / case.extents[5], case.extents[5]],
                copies,
                index as u64,
            )
        });
        let all = [q?, k?, v?, d?];
        let views = |copy: usize| -> Result<_> {
            let [q, k, v, d] =
                [0, 1, 2, 3].map(|x| all[x].view().batches(copy..=copy)?.reshape(shapes[x]));
            Ok([q?, k?, v?, d?])
        };
        let first @ [.., d] = views(0)?;
        let candidates = case.attention(first, None).candidates(d)?.into_iter().map(Some);
        let kernels: Vec<_> =
            [None].into_iter().chain(candidates).filter(|&x| is_wanted(x)).collect();
        ensure!(!kernels.is_empty(), NotSupported, "no kernel that takes this has such a name");

        let (turn, checks) = (Mutex::new(()), self.method.checks);
        let enter = |kernel| -> Result<_> {
            let bind = |copy| {
                views(copy).and_then(|own| case.attention(own, kernel).bind(ViewMut(own[3])))
            };
            let launches =
                (0..copies).map(|copy| Ok(bind(copy)?.commands)).collect::<Result<Vec<_>>>()?;
            let _turn = lock(&turn);
            ViewMut(d).fill(f32::NAN)?;
            backend.submit(&launches[0])?;
            let check = if checks { case.check(first)? } else { Check::Skipped };
            Ok((Launches::new(backend, &launches), check))
        };
        let entries = parallel_map(kernels.iter(), |&kernel| {
            let plan = case.attention(first, kernel).plan(d);
            let name = plan.map_or_else(|_| super::own::name(kernel), |plan| plan.to_string());
            Entry { name, plan: None, checked: enter(kernel) }
        });
        let contenders = entries.iter().flat_map(Entry::contender);
        let mut times =
            if self.method.times { self.race(contenders, copies) } else { vec![] }.into_iter();
        let finished = entries.into_iter().map(|entry| entry.finish(&mut times));
        Ok(finished.map(|measurement| (measurement.name, measurement.outcome)).collect())
    }
}

impl fmt::Display for AttentionCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [batch, heads, key_heads, queries, keys, width] = self.extents;
        let causal = if self.causal { ", causal" } else { "" };
        write!(
            f,
            "{batch} x {heads}/{key_heads} heads, {queries} queries, {keys} keys, width {width}, {}{causal}",
            self.ty
        )
    }
}
