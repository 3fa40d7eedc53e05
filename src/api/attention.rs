//! Fused attention.

use super::{
    expr::{Expr, acc, load},
    job::{Job, as_column, epilogue, verbs},
    plan::Plan,
    storage::Dynamic,
    tensor::Tensor,
    view::{View, ViewMut},
};
use crate::{
    base::{
        error::{Result, ensure},
        layout::Shape,
        numeric::ElementType::F32,
        operand::{Operand, Slot},
    },
    codegen::epilogue::Epilogue,
    ops::{
        Schedule,
        attention::{self, Attending, Indices, UNBOUNDED},
        gemm::{Constraints, Kernel, SplitK},
    },
};

/// `softmax(scale · Q·Kᵀ + mask)·V`, with no scores in memory.
///
/// Q, K, V and the output are `[batch, heads, length, width]` with any strides, and leading axes may be
/// left out. The first three are all `f16`, all `bf16` or all `f32`, and at most 256 wide. K and V may
/// have fewer heads, each of which then serves a group of adjacent ones of Q.
///
/// A key that is hidden never reaches a result, even if it is NaN. A query that sees none gives zeros.
///
/// ```
/// use warptile::{Attention, Device, Tensor};
///
/// let device = Device::open()?;
/// let q = Tensor::<f32>::zeros(&device, [2, 1])?;
/// let cache = Tensor::from_slice(&device, [6, 1], &[0., 1., 2., 3., 4., f32::NAN])?;
/// let length = Tensor::from_slice(&device, [1], &[5])?;
/// let mut out = Tensor::<f32>::zeros(&device, [2, 1])?;
///
/// Attention::new(&q, &cache, &cache).causal().key_lengths(&length).run(&mut out)?;
/// assert!(out.to_vec()?.iter().zip([1.5, 2.]).all(|(x, mean)| (x - mean).abs() < 1e-6));
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "an Attention does nothing until it is run"]
pub struct Attention<'a> {
    q: View<'a, Dynamic>,
    k: View<'a, Dynamic>,
    v: View<'a, Dynamic>,
    scale: Option<f64>,
    cap: Option<f64>,
    window: [usize; 2],
    aligns_ends: bool,
    mask: Option<Expr<'a>>,
    sinks: Option<View<'a, Dynamic>>,
    log_sum_exp: Option<View<'a, Dynamic>>,
    lengths: Option<View<'a, Dynamic>>,
    query_starts: Option<View<'a, Dynamic>>,
    key_starts: Option<View<'a, Dynamic>>,
    pages: Option<View<'a, Dynamic>>,
    epilogue: Option<Expr<'a>>,
    constraints: Constraints,
}

impl<'a> Attention<'a> {
    /// Every query sees every key. V may have a width of its own, which is then the output's.
    pub fn new<T>(
        q: impl Into<View<'a, T>>,
        k: impl Into<View<'a, T>>,
        v: impl Into<View<'a, T>>,
    ) -> Self {
        Self {
            q: q.into().erased(),
            k: k.into().erased(),
            v: v.into().erased(),
            scale: None,
            cap: None,
            window: [UNBOUNDED; 2],
            aligns_ends: true,
            mask: None,
            sinks: None,
            log_sum_exp: None,
            lengths: None,
            query_starts: None,
            key_starts: None,
            pages: None,
            epilogue: None,
            constraints: Constraints::default(),
        }
    }

    /// Multiplies the scores, in place of 1 / √width.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Makes each scaled score x into `cap · tanh(x / cap)`, before any mask. 0 is no cap.
    pub fn soft_cap(self, cap: f64) -> Self {
        Self { cap: Some(cap).filter(|&cap| cap != 0.0), ..self }
    }

    /// Hides the keys after the one that a query is aligned with. The last query is aligned with the
    /// last key, as in FlashAttention.
    pub fn causal(self) -> Self {
        self.window(usize::MAX, 0)
    }

    /// A sliding window: a query sees the key that it is aligned with, the `left` keys before that
    /// and the `right` keys after it. With [`causal`](Self::causal) or another window, it sees what
    /// both allow. Tiles that are hidden in this way cost nothing.
    pub fn window(self, left: usize, right: usize) -> Self {
        Self { window: [self.window[0].min(left), self.window[1].min(right)], ..self }
    }

    /// Aligns the first query with the first key instead, as PyTorch does.
    pub fn top_left(self) -> Self {
        Self { aligns_ends: false, ..self }
    }

    /// A tensor or an [expression](Expr) that is broadcast to `[batch, heads, queries, keys]`. Floats
    /// are added to the scores, and minus infinity hides a key. Of integers, zero does.
    pub fn mask(self, mask: impl Into<Expr<'a>>) -> Self {
        Self { mask: Some(mask.into()), ..self }
    }

    /// Attention sinks: one more score for each head. It counts in the softmax's denominator, and
    /// adds nothing to the result.
    pub fn sinks<T>(self, sinks: impl Into<View<'a, T>>) -> Self {
        Self { sinks: Some(sinks.into().erased()), ..self }
    }

    /// Also stores `ln Σ exp(score)` in `[batch, heads, queries]` of `f32`. With no key it is minus infinity.
    pub fn log_sum_exp<T>(self, output: impl Into<ViewMut<'a, T>>) -> Self {
        Self { log_sum_exp: Some(output.into().0.erased()), ..self }
    }

    /// How many of its keys each sequence has so far. A length is clamped to what there is room for.
    pub fn key_lengths<I>(self, lengths: impl Into<View<'a, I>>) -> Self {
        Self { lengths: Some(lengths.into().erased()), ..self }
    }

    /// Q and the output are `[heads, length of all, width]`, and sequence i has the queries from
    /// `starts[i]` up to `starts[i + 1]`. Any others give zeros.
    pub fn packed_queries<I>(self, starts: impl Into<View<'a, I>>) -> Self {
        Self { query_starts: Some(starts.into().erased()), ..self }
    }

    /// K and V are `[heads, length of all, width]`, and sequence i has the keys from `starts[i]` up
    /// to `starts[i + 1]`.
    pub fn packed_keys<I>(self, starts: impl Into<View<'a, I>>) -> Self {
        Self { key_starts: Some(starts.into().erased()), ..self }
    }

    /// K and V are `[pages, heads, page size, width]`, and `table` has a row of pages for each sequence.
    /// A number that is no page hides its keys.
    pub fn block_table<I>(self, table: impl Into<View<'a, I>>) -> Self {
        Self { pages: Some(table.into().erased()), ..self }
    }

    epilogue! {
        /// Stores `expression`, in which [`acc`] is the result.
    }

    /// Uses this kernel, or fails, instead of selecting one. It may be a [candidate](Self::candidates)
    /// of any family that the device has.
    pub fn kernel(mut self, kernel: Kernel) -> Self {
        self.constraints.kernel = Some(kernel);
        self
    }

    /// Shares each query's keys among up to so many thread blocks. By default selection decides.
    pub fn split_keys(mut self, slices: u32) -> Self {
        self.constraints.split = Some(SplitK::Parallel(slices));
        self
    }

    verbs!();

    /// The kernels that selection chooses among, which are all of the device's best family. A
    /// kernel's block is its queries, its keys and the widest head that it holds.
    pub fn candidates<'d, T>(&self, output: impl Into<View<'d, T>>) -> Result<Vec<Kernel>> {
        let mut job = Job::new(output.into().erased());
        let family = job.d.storage.device.runtime.family;
        attention::candidates(&self.problem(&mut job)?, family, job.caps())
    }

    /// [`plan`](Self::plan), after timing its kernels and splits. The device keeps the winner as it
    /// does [a product's](crate::Gemm::tune).
    ///
    /// It reads the inputs, so lengths and tables should be typical. It writes no tensor of the
    /// caller's, leaves out the epilogue and the log-sum-exp, and does not compare results.
    pub fn tune<'d, T>(&self, output: impl Into<View<'d, T>>) -> Result<Plan<()>> {
        let output = output.into().erased();
        let device = &output.storage.device;
        let scratch = Tensor::zeros_of(device, output.ty, output.shape())?;
        let problem = self.problem(&mut Job::new(output))?;
        device.runtime.tune_attention(&problem, self.constraints, |way| {
            let constraints = Constraints {
                kernel: Some(way.kernel),
                split: Some(way.split),
                ..self.constraints
            };
            let plain = Self { log_sum_exp: None, epilogue: None, constraints, ..self.clone() };
            Ok(plain.bind(ViewMut(scratch.view()))?.commands)
        })?;
        self.plan(output)
    }

    fn schedule<'j>(&self, job: &mut Job<'j>) -> Result<Schedule>
    where
        'a: 'j,
    {
        let problem = self.problem(job)?;
        job.d.storage.device.runtime.attention(&problem, self.constraints)
    }

    fn problem<'j>(&self, job: &mut Job<'j>) -> Result<Attending>
    where
        'a: 'j,
    {
        let q = job.input(Slot::Queries, self.q)?;
        let (mut k, mut v) = (job.input(Slot::Keys, self.k)?, job.input(Slot::Values, self.v)?);
        let mut optional =
            |slot, view: Option<_>| view.map(|view| job.input(slot, view)).transpose();
        let indices = Indices {
            lengths: optional(Slot::Lengths, self.lengths)?,
            query_starts: optional(Slot::QueryStarts, self.query_starts)?,
            key_starts: optional(Slot::KeyStarts, self.key_starts)?,
            pages: optional(Slot::Pages, self.pages)?,
        };
        let [shape, scores] = indices.fit(q, [&mut k, &mut v])?;
        let (d, given) = (job.output(Slot::D, job.d)?.flattened(), job.d.shape());
        ensure!(given == shape, InvalidProblem, "the output must be {shape}, not {given}");
        let scale = self.scale.unwrap_or((self.q.extents()[2] as f64).powf(-0.5)) as f32;
        let cap = self.cap.map(|cap| cap as f32);
        ensure!(scale.is_finite(), InvalidProblem, "the scale must be a finite f32, not {scale}");
        ensure!(
            cap.is_none_or(|cap| cap > 0.0 && cap.is_finite() && (scale / cap).is_finite()),
            InvalidProblem,
            "a soft cap must be positive and finite, not {}",
            self.cap.unwrap_or_default()
        );
        ensure!(
            self.mask.is_none() || self.query_starts.or(self.key_starts).is_none(),
            NotSupported,
            "packed sequences cannot have a mask: pad them, and give their lengths"
        );
        let epilogue = job.epilogue(&self.epilogue.clone().unwrap_or(acc()), shape)?;
        Ok(Attending {
            q,
            k,
            v,
            d,
            log_sum_exp: self.log_sum_exp.map(|view| log_sum_exp(job, view, shape)).transpose()?,
            indices,
            mask: self.mask.as_ref().map(|given| mask(job, given, scores)).transpose()?,
            sinks: self.sinks.map(|view| sinks(job, view, shape)).transpose()?,
            epilogue: Epilogue::new(F32, d.ty, &epilogue)?,
            window: self.window,
            aligns_ends: self.aligns_ends,
            scale,
            cap,
        })
    }
}

fn log_sum_exp<'j>(job: &mut Job<'j>, view: View<'j, Dynamic>, rows: Shape) -> Result<Operand> {
    let (own, wanted) = (as_column(job.output(Slot::LogSumExp, view)?, rows), rows.with_columns(1));
    ensure!(
        (own.ty, own.layout.shape()) == (F32, wanted),
        InvalidProblem,
        "the log-sum-exp must be {wanted} f32, with or without its last axis, not {} {}",
        view.shape(),
        own.ty
    );
    Ok(own)
}

/// What is added to the scores.
fn mask<'j>(job: &mut Job<'j>, given: &Expr<'j>, scores: Shape) -> Result<Epilogue> {
    for view in given.tensors() {
        _ = view.layout.broadcast("the mask", scores)?;
    }
    let terms = Job::new(job.d).source(given, scores)?;
    let own = Epilogue::source(&terms, F32, false)?;
    ensure!(
        !terms.reads_output() && own.inputs.iter().all(|input| !input.written),
        InvalidProblem,
        "a mask cannot save anything, and has no previous value"
    );
    let added = if own.result().is_float() {
        given.clone()
    } else {
        given.clone().select(0f32, f32::NEG_INFINITY)
    };
    Epilogue::source(&job.source(&added.cast(F32), scores)?, F32, false)
}

fn sinks<'j>(job: &mut Job<'j>, view: View<'j, Dynamic>, rows: Shape) -> Result<Epilogue> {
    let (heads, given) = (rows.extents[2], view.shape());
    ensure!(
        given == [heads].into(),
        InvalidProblem,
        "there are {heads} heads, but the sinks are {given}"
    );
    let each = job.source(&load(view.reshape([heads, 1, 1])?).cast(F32), rows.with_columns(1))?;
    ensure!(!each.reads_output(), InvalidLayout, "the sinks overlap the output");
    Epilogue::source(&each, F32, false)
}
