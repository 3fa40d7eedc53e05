//! What is asked for. Tensors have the axes `[sequence, head, position, column]`.

use std::ops::Range;

use crate::{
    base::{
        error::{Result, ensure},
        layout::{AXES, Shape},
        numeric::ElementType::{BF16, F16, F32},
        operand::Operand,
    },
    codegen::epilogue::Epilogue,
};

/// The most queries or keys, and rows of heads that share their keys. Kernels add a few such in `i32`.
const LONGEST: usize = 1 << 29;
/// A side of a window that hides nothing.
pub(crate) const UNBOUNDED: usize = 2 * LONGEST;
const WIDEST: usize = 256;

const SEQUENCE: usize = AXES - 4;
const HEAD: usize = AXES - 3;
const POSITION: usize = AXES - 2;
const COLUMN: usize = AXES - 1;

#[derive(Clone)]
pub(crate) struct Attending {
    pub q: Operand,
    pub k: Operand,
    pub v: Operand,
    pub d: Operand,
    /// One column, for D's rows.
    pub log_sum_exp: Option<Operand>,
    pub indices: Indices,
    /// These give `f32`, for each score and for each row.
    pub mask: Option<Epilogue>,
    pub sinks: Option<Epilogue>,
    pub epilogue: Epilogue,
    /// How many keys a query sees before the one that it is aligned with, and after.
    pub window: [usize; 2],
    /// Whether the last query is aligned with the last key, and not the first with the first.
    pub aligns_ends: bool,
    pub scale: f32,
    pub cap: Option<f32>,
}

/// The integers on the device that say where sequences lie. All but `pages` are one row.
#[derive(Clone, Copy, Default)]
pub(crate) struct Indices {
    pub lengths: Option<Operand>,
    pub query_starts: Option<Operand>,
    pub key_starts: Option<Operand>,
    /// A row for each sequence.
    pub pages: Option<Operand>,
}

/// What a kernel is compiled to do. Windows and lengths of tensors are launch arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Features {
    pub lengths: bool,
    pub packed_queries: bool,
    pub packed_keys: bool,
    pub paged: bool,
    pub masks: bool,
    pub caps: bool,
    /// Whether scores are scaled at once, and not on their way into the exponential.
    pub prescales: bool,
    /// Whether it stores a slice's sums and statistics, to be merged.
    pub partial: bool,
    pub sinks: bool,
    pub log_sum_exp: bool,
}

impl Features {
    /// By their names in a header, and in a signature.
    pub fn flags(self) -> [(&'static str, bool); 10] {
        [
            ("LENGTHS", self.lengths),
            ("PACKED_QUERIES", self.packed_queries),
            ("PACKED_KEYS", self.packed_keys),
            ("PAGED", self.paged),
            ("MASKS", self.masks),
            ("CAPS", self.caps),
            ("PRESCALES", self.prescales),
            ("PARTIAL", self.partial),
            ("SINKS", self.sinks),
            ("LOG_SUM_EXP", self.log_sum_exp),
        ]
    }
}

fn extents(operand: Operand) -> [usize; AXES] {
    operand.layout.shape().extents
}

impl Indices {
    pub fn all(self) -> impl Iterator<Item = Operand> + Clone {
        [self.lengths, self.query_starts, self.key_starts, self.pages].into_iter().flatten()
    }

    /// Whether K and V have a matrix for each head of each sequence.
    fn has_own_keys(self) -> bool {
        self.pages.or(self.key_starts).is_none()
    }

    fn sequences(self, q: Operand) -> usize {
        self.query_starts.map_or(extents(q)[SEQUENCE], |x| extents(x)[COLUMN].saturating_sub(1))
    }

    /// The most keys that a sequence can have.
    fn keys(self, k: Operand) -> usize {
        let [_, pages, _, length, _] = extents(k);
        let most = |table: Operand| extents(table)[COLUMN].saturating_mul(length) * pages.min(1);
        self.pages.map_or(length, most)
    }

    /// Checks that all fit together, and gives the shapes of the result and of the scores. K and V are
    /// broadcast to every sequence.
    pub fn fit(self, q: Operand, [k, v]: [&mut Operand; 2]) -> Result<[Shape; 2]> {
        let [of_q, of_k, of_v] = [q, *k, *v].map(|x| x.layout.shape());
        let all = format_args!("Q is {of_q}, K {of_k} and V {of_v}");
        let [outer, batch, heads, queries, width] = of_q.extents;
        let ([_, matrices, key_heads, _, key_width], value_width) =
            (of_k.extents, of_v.extents[COLUMN]);
        ensure!(
            [k.ty, v.ty] == [q.ty; 2],
            InvalidProblem,
            "Q is {}, K {} and V {}: they must be of one type",
            q.ty,
            k.ty,
            v.ty
        );
        let ty = q.ty;
        ensure!(
            matches!(ty, F16 | BF16 | F32),
            NotSupported,
            "attention takes f16, bf16 or f32, not {ty}"
        );
        ensure!(
            [outer, of_k.extents[0]] == [1; 2] && of_k.with_columns(0) == of_v.with_columns(0),
            InvalidProblem,
            "{all}: each is [batch, heads, length, width], and V may differ from K only in its width"
        );
        ensure!(width == key_width, InvalidProblem, "{all}: Q and K must be equally wide");
        ensure!(
            key_heads > 0 && heads.is_multiple_of(key_heads),
            InvalidProblem,
            "{all}: Q's {heads} heads must be a multiple of K's {key_heads}"
        );
        ensure!(
            [width, value_width].iter().all(|width| (1..=WIDEST).contains(width)),
            NotSupported,
            "{all}: a head's width must be from 1 to {WIDEST}"
        );
        ensure!(
            self.pages.and(self.key_starts).is_none(),
            InvalidProblem,
            "keys cannot be both packed and paged"
        );
        for (starts, batch, name) in
            [(self.query_starts, batch, "Q"), (self.key_starts, matrices, "K")]
        {
            ensure!(
                starts.is_none() || batch == 1,
                InvalidProblem,
                "{all}: {name} is packed, so it must be [heads, length of all, width]"
            );
        }
        let (sequences, keys) = (self.sequences(q), self.keys(*k));
        self.check(sequences)?;
        ensure!(
            keys.max(sequences).max(queries.saturating_mul(heads / key_heads)) <= LONGEST
                && sequences.max(matrices).saturating_mul(heads) <= LONGEST,
            NotSupported,
            "{all}: the most keys, the most heads in all, and the most queries times the heads that \
             share keys, are each {LONGEST}"
        );
        if self.has_own_keys() {
            ensure!(
                matrices == sequences || matrices == 1,
                InvalidProblem,
                "{all}: there are {sequences} sequences, so K's batch must be that or 1"
            );
            for x in [k, v] {
                let [.., length, width] = extents(*x);
                x.layout =
                    x.layout.broadcast(x.slot, [sequences, key_heads, length, width].into())?;
            }
        }
        Ok([of_q.with_columns(value_width), of_q.with_columns(keys)])
    }

    fn check(self, sequences: usize) -> Result<()> {
        let pages = self.pages.map_or(0, |table| extents(table)[COLUMN]);
        let wanted = [
            (self.lengths, [1, sequences]),
            (self.query_starts, [1, sequences + 1]),
            (self.key_starts, [1, sequences + 1]),
            (self.pages, [sequences, pages]),
        ];
        for (given, wanted) in wanted {
            let Some(Operand { slot, ty, layout }) = given else { continue };
            let (shape, wanted) = (layout.shape(), Shape::from(wanted));
            ensure!(!ty.is_float(), InvalidProblem, "{slot} must hold integers, not {ty}");
            ensure!(
                shape == wanted,
                InvalidProblem,
                "there are {sequences} sequences, so {slot} must be {wanted}, not {shape}"
            );
        }
        Ok(())
    }
}

impl Attending {
    /// Q's sequences, heads and queries. Packed ones count as one sequence.
    pub fn extents(&self) -> [usize; 3] {
        [SEQUENCE, HEAD, POSITION].map(|axis| extents(self.q)[axis])
    }

    pub fn sequences(&self) -> usize {
        self.indices.sequences(self.q)
    }

    /// The heads that share their keys.
    pub fn group(&self) -> usize {
        extents(self.q)[HEAD] / extents(self.k)[HEAD]
    }

    /// The most that a sequence can have.
    pub fn keys(&self) -> usize {
        self.indices.keys(self.k)
    }

    /// The most that one query can see.
    pub fn keys_seen(&self) -> usize {
        self.keys().min(self.window[0] + self.window[1] + 1)
    }

    /// How many pages K has, and the keys of each.
    pub fn pages(&self) -> [usize; 2] {
        [SEQUENCE, POSITION].map(|axis| extents(self.k)[axis])
    }

    /// Those of Q and of V.
    pub fn widths(&self) -> [usize; 2] {
        [self.q, self.v].map(|x| extents(x)[COLUMN])
    }

    pub fn features(&self) -> Features {
        let Indices { lengths, query_starts, key_starts, pages } = self.indices;
        let (masks, caps) = (self.mask.is_some(), self.cap.is_some());
        Features {
            lengths: lengths.is_some(),
            packed_queries: query_starts.is_some(),
            packed_keys: key_starts.is_some(),
            paged: pages.is_some(),
            masks,
            caps,
            prescales: masks || caps || self.scale < 1e-20,
            partial: false,
            sinks: self.sinks.is_some(),
            log_sum_exp: self.log_sum_exp.is_some(),
        }
    }

    pub fn operands(&self) -> impl Iterator<Item = Operand> + Clone {
        let formulas = self.mask.iter().chain(&self.sinks).chain([&self.epilogue]);
        let own = [self.q, self.k, self.v, self.d].into_iter().chain(self.log_sum_exp);
        own.chain(self.indices.all()).chain(formulas.flat_map(Epilogue::operands))
    }

    /// Part of the [extents](Self::extents): whole sequences, or else whole groups of one's heads.
    pub(super) fn piece(&self, [sequences, heads, queries]: [Range<usize>; 3]) -> Result<Self> {
        let cut = |x: Operand, axis, range: &Range<usize>| {
            Ok(Operand { layout: x.layout.slice(axis, range.clone())?, ..x })
        };
        let of_rows =
            |x| cut(cut(cut(x, SEQUENCE, &sequences)?, HEAD, &heads)?, POSITION, &queries);
        let (group, mut indices) = (self.group(), self.indices);
        let is_packed = indices.query_starts.is_some();
        let of_keys = |x| {
            let is_cut = indices.has_own_keys() && !is_packed;
            let own = if is_cut { cut(x, SEQUENCE, &sequences)? } else { x };
            cut(own, HEAD, &(heads.start / group..heads.end / group))
        };
        let (k, v) = (of_keys(self.k)?, of_keys(self.v)?);
        if !is_packed {
            let Indices { lengths, key_starts, pages, .. } = &mut indices;
            for (x, axis, more) in
                [(lengths, COLUMN, 0), (key_starts, COLUMN, 1), (pages, POSITION, 0)]
            {
                *x = x
                    .map(|x| cut(x, axis, &(sequences.start..sequences.end + more)))
                    .transpose()?;
            }
        }
        let origin = [sequences.start * self.extents()[1] + heads.start, queries.start, 0];
        let extents = [sequences.len() * heads.len(), queries.len(), usize::MAX];
        let window = |formula: &Epilogue| formula.window(origin, extents);
        Ok(Self {
            q: of_rows(self.q)?,
            k,
            v,
            d: self.d.window(origin, extents),
            log_sum_exp: self.log_sum_exp.map(of_rows).transpose()?,
            indices,
            mask: self.mask.as_ref().map(window),
            sinks: self.sinks.as_ref().map(window),
            epilogue: window(&self.epilogue),
            ..*self
        })
    }
}
