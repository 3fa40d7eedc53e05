//! One case of attention: its tensors, who sees which key, and what must come of it.

use std::{ops::Range as Span, sync::Arc};

use fastrand::Rng;

use crate::{
    api::{
        attention::Attention,
        expr::{acc, previous},
        launch::Launch,
        storage::Dynamic,
        view::{View, ViewMut},
    },
    base::{
        error::Result,
        layout::{Layout, Shape},
        numeric::ElementType::{self, F32, I32, U8},
    },
    ops::{attention::uses_tma, gemm::Kernel},
    tools::{
        reference::{
            Range,
            attention::{Key, Query},
        },
        verify::operation::{Deferred, Given, Inputs, Operation, fraction, spaced},
    },
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Scene {
    pub name: &'static str,
    pub kernel: Kernel,
    pub ty: ElementType,
    /// Sequences, heads of K, heads to a group, and the most queries and keys of a sequence.
    pub extents: [usize; 5],
    pub widths: [usize; 2],
    pub aligned: bool,
    pub window: [usize; 2],
    pub top_left: bool,
    pub scale: Option<f64>,
    pub cap: Option<f64>,
    pub mask: Mask,
    pub storage: Storage,
    pub packed_queries: bool,
    pub lengths: bool,
    pub sinks: bool,
    pub log_sum_exp: bool,
    pub epilogue: bool,
    pub slices: u32,
    pub twist: Twist,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mask {
    None,
    Boolean,
    Additive,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Storage {
    Dense,
    Packed,
    Paged,
}

/// What is unusual in the data, beside the NaN in every key that no query sees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Twist {
    None,
    /// Some values that only some queries see are NaN or infinite.
    UnboundedValues,
    NanQuery,
    /// Each tile's scores are far above the last's.
    Rising,
    /// Scores are in the billions, and exact.
    Huge,
}

/// Where each is among the operation's tensors, after D and any log-sum-exp.
#[derive(Clone, Copy)]
enum Input {
    Q,
    K,
    V,
    Mask,
    Sinks,
    Lengths,
    QueryStarts,
    KeyStarts,
    Table,
}

/// A sequence as the reference sees it.
struct Sequence {
    queries: Span<usize>,
    /// The matrix of K and its row that has each key, unless its page is bad.
    keys: Vec<Option<[usize; 2]>>,
}

/// The sequences, and the tensors that say so to the device.
struct Arrangement {
    sequences: Vec<Sequence>,
    of_q: [usize; 2],
    of_k: [usize; 2],
    lengths: Vec<f64>,
    query_starts: Vec<f64>,
    key_starts: Vec<f64>,
    table: Vec<f64>,
    /// The columns of the mask.
    keys: usize,
}

impl Scene {
    pub fn new(kernel: Kernel, ty: ElementType, width: usize) -> Self {
        Self {
            name: "plain",
            kernel,
            ty,
            extents: [1; 5],
            widths: [width; 2],
            aligned: true,
            window: [usize::MAX; 2],
            top_left: false,
            scale: None,
            cap: None,
            mask: Mask::None,
            storage: Storage::Dense,
            packed_queries: false,
            lengths: false,
            sinks: false,
            log_sum_exp: false,
            epilogue: false,
            slices: 1,
            twist: Twist::None,
            seed: 0,
        }
    }

    /// The first sequence is as long as can be, and says that it is longer. The third has no keys.
    fn arrange(&self, random: &mut Rng) -> Arrangement {
        let [count, _, _, queries, keys] = self.extents;
        let shorter = |most: usize, number: usize| [most, most * 2 / 3, 0][number % 3];
        let starts = |first, most| {
            let ends = (0..count).scan(first, |end, number| {
                *end += shorter(most, number);
                Some(*end)
            });
            [first].into_iter().chain(ends).collect::<Vec<usize>>()
        };
        let (query_starts, key_starts) = (starts(self.seed as usize % 2, queries), starts(2, keys));
        let page_size = if uses_tma(self.kernel) || self.seed.is_multiple_of(2) { 16 } else { 7 };
        let (each, is_paged) = (keys.div_ceil(page_size), self.storage == Storage::Paged);
        let mut table: Vec<i32> = (0..(count * each) as i32).collect();
        random.shuffle(&mut table);
        let bad = [(count * each) as i32, -1, i32::MAX];
        table.iter_mut().skip(2).step_by(5).zip(bad).for_each(|(page, bad)| *page = bad);

        let room = if is_paged { each * page_size } else { keys };
        let sequence = |number: usize| {
            let is_cut = self.lengths || self.storage == Storage::Packed;
            let length = if is_cut && number > 0 { shorter(keys, number) } else { room };
            let key = |key: usize| match self.storage {
                Storage::Dense => Some([number, key]),
                Storage::Packed => Some([0, key_starts[number] + key]),
                Storage::Paged => {
                    let page = table[number * each + key / page_size];
                    (!bad.contains(&page)).then_some([page as usize, key % page_size])
                }
            };
            let own = if self.packed_queries {
                query_starts[number]..query_starts[number + 1]
            } else {
                0..queries
            };
            Sequence { queries: own, keys: (0..length).map(key).collect() }
        };
        let length = |number| [1e9, shorter(keys, 1) as f64, -5.0][number % 3];
        let floats = |list: &[usize]| list.iter().map(|&x| x as f64).collect();
        Arrangement {
            sequences: (0..count).map(sequence).collect(),
            of_q: if self.packed_queries { [1, query_starts[count] + 2] } else { [count, queries] },
            of_k: match self.storage {
                Storage::Dense => [count, keys],
                Storage::Packed => [1, key_starts[count] + 1],
                Storage::Paged => [count * each, page_size],
            },
            lengths: (0..count).map(length).collect(),
            query_starts: floats(&query_starts),
            key_starts: floats(&key_starts),
            table: table.iter().map(|&page| page.into()).collect(),
            keys: room,
        }
    }

    /// Calls `visit` with each row of Q that is in a sequence, and the rows of K that it sees with
    /// what the mask adds.
    fn each_query(
        &self,
        all: &Arrangement,
        mask: &[f64],
        mut visit: impl FnMut(usize, &[(usize, f64)]),
    ) {
        let ([_, key_heads, group, ..], [left, right]) =
            (self.extents, self.window.map(|x| x as i128));
        for (number, Sequence { queries, keys }) in all.sequences.iter().enumerate() {
            let shift = if self.top_left { 0 } else { keys.len() as i128 - queries.len() as i128 };
            let first_matrix = if self.packed_queries { 0 } else { number * key_heads * group };
            for (head, query) in
                (0..key_heads * group).flat_map(|head| queries.clone().map(move |x| (head, x)))
            {
                let centre = (query - queries.start) as i128 + shift;
                let seen = |(key, place): (usize, &Option<[usize; 2]>)| {
                    let given = || mask[(number * queries.len() + query) * all.keys + key];
                    let added = match self.mask {
                        Mask::None => 0.0,
                        Mask::Boolean => given().min(1.0).ln(),
                        Mask::Additive => given(),
                    };
                    let is_near = (centre - left..=centre + right).contains(&(key as i128));
                    let [matrix, row] = place.filter(|_| is_near && added != f64::NEG_INFINITY)?;
                    Some(((matrix * key_heads + head / group) * all.of_k[1] + row, added))
                };
                let seen: Vec<_> = keys.iter().enumerate().filter_map(seen).collect();
                visit((first_matrix + head) * all.of_q[1] + query, &seen);
            }
        }
    }

    /// It hides every seventh key from all, the second query from every key, and others at random.
    fn mask_values(&self, all: &Arrangement, random: &mut Rng) -> Vec<f64> {
        let [count, _, _, queries, _] = self.extents;
        let value = |at: usize| {
            let hides = at % all.keys % 7 == 3 || at / all.keys == 1 || random.u8(..4) == 0;
            match self.mask {
                Mask::Additive if hides => f64::NEG_INFINITY,
                Mask::Additive => self.ty.round(fraction(random, 0, 0)),
                _ => (if hides { 0 } else { random.u8(1..) }).into(),
            }
        };
        (0..count * queries * all.keys).map(value).collect()
    }

    fn data(&self, all: &Arrangement, mask: &[f64], random: &mut Rng) -> [Vec<f64>; 3] {
        let ([_, key_heads, group, ..], [width, value_width]) = (self.extents, self.widths);
        let (queries, keys) =
            (all.of_q[0] * all.of_q[1] * key_heads * group, all.of_k[0] * all.of_k[1] * key_heads);
        let mut noise =
            |count: usize| -> Vec<f64> { (0..count).map(|_| fraction(random, 0, 0)).collect() };
        let (mut q, mut k, mut v) =
            (noise(queries * width), noise(keys * width), noise(keys * value_width));
        let mut ranks = vec![None; keys];
        self.each_query(all, mask, |_, seen| {
            seen.iter().enumerate().for_each(|(rank, &(key, _))| ranks[key] = Some(rank));
        });
        for (key, rank) in ranks.into_iter().enumerate() {
            let (k, v) =
                (&mut k[key * width..][..width], &mut v[key * value_width..][..value_width]);
            match (rank, self.twist) {
                (None, _) => [k, v].into_iter().for_each(|row| row.fill(f64::NAN)),
                (Some(_), Twist::UnboundedValues) if key % 5 == 0 => {
                    v[key / 5 * 3 % (value_width / 2) * 2] = [f64::NAN, f64::INFINITY][key % 2];
                }
                (Some(rank), Twist::Rising) => {
                    k[0] = rank as f64 / self.kernel.block[1] as f64 * 8.0
                }
                (Some(rank), Twist::Huge) => k.fill(if rank % 9 == 4 { 16384.0 } else { -16384.0 }),
                _ => {}
            }
        }
        for (row, q) in q.chunks_mut(width).enumerate() {
            match self.twist {
                Twist::NanQuery if row % 3 == 1 => q[width - 1] = f64::NAN,
                Twist::Rising => q[0] = (width as f64).sqrt() * [1.0, -1.0, 0.3][row % 3],
                Twist::Huge => q.fill([16384.0, -16384.0][row % 2]),
                _ => {}
            }
        }
        [q, k, v]
    }

    fn outputs(&self) -> usize {
        1 + usize::from(self.log_sum_exp)
    }

    pub fn deferred(self) -> Deferred {
        Deferred::new(self.name, [self.ty; 2], self, |scene| scene.operation())
    }

    pub fn operation(self) -> Operation {
        let mut random = Rng::with_seed(self.seed);
        let (all, [count, key_heads, group, queries, _]) =
            (Arc::new(self.arrange(&mut random)), self.extents);
        let mask = self.mask_values(&all, &mut random);
        let ([q, k, v], heads) = (self.data(&all, &mask, &mut random), key_heads * group);
        let rows = |[batch, length]: [usize; 2], heads, width| {
            spaced([batch, heads, length, width], self.aligned)
        };
        let list = |ty, values: Vec<f64>| Given::of(ty, Layout::row_major([values.len()]), values);
        let out = if self.epilogue { F32 } else { self.ty };
        let mut tensors = vec![Given::input(out, rows(all.of_q, heads, self.widths[1]), fraction)];
        let sums = spaced([all.of_q[0], heads, all.of_q[1]], false);
        tensors.extend(self.log_sum_exp.then_some(Given::output(F32, sums)));
        let mask_shape = Shape::from([count, 1, queries, all.keys]);
        tensors.extend([
            Given::of(self.ty, rows(all.of_q, heads, self.widths[0]), q),
            Given::of(self.ty, rows(all.of_k, key_heads, self.widths[0]), k),
            Given::of(self.ty, rows(all.of_k, key_heads, self.widths[1]), v),
            Given::of(
                if self.mask == Mask::Additive { self.ty } else { U8 },
                spaced(mask_shape, false),
                mask,
            ),
            list(F32, (0..heads).map(|head| [1.5, -30.0, 20.0][head % 3]).collect()),
            list(I32, all.lengths.clone()),
            list(I32, all.query_starts.clone()),
            list(I32, all.key_starts.clone()),
            Given::of(I32, Layout::row_major([count, all.table.len() / count]), all.table.clone()),
        ]);
        Operation {
            name: self.name,
            tensors,
            bind: Box::new(move |views, _| self.bind(views)),
            expect: Box::new(move |inputs| self.expect(&all, inputs)),
        }
    }

    fn bind(&self, views: &[View<'_, Dynamic>]) -> Result<Launch> {
        let view = |input: Input| views[self.outputs() + input as usize];
        let mut own = Attention::new(view(Input::Q), view(Input::K), view(Input::V))
            .window(self.window[0], self.window[1])
            .soft_cap(self.cap.unwrap_or(0.0))
            .kernel(self.kernel)
            .split_keys(self.slices);
        own = self.scale.into_iter().fold(own, Attention::scale);
        let options: [(_, &dyn Fn(_) -> _); 9] = [
            (self.top_left, &Attention::top_left),
            (self.mask != Mask::None, &|x| Attention::mask(x, view(Input::Mask))),
            (self.sinks, &|x| Attention::sinks(x, view(Input::Sinks))),
            (self.lengths, &|x| Attention::key_lengths(x, view(Input::Lengths))),
            (self.packed_queries, &|x| Attention::packed_queries(x, view(Input::QueryStarts))),
            (self.storage == Storage::Packed, &|x| {
                Attention::packed_keys(x, view(Input::KeyStarts))
            }),
            (self.storage == Storage::Paged, &|x| Attention::block_table(x, view(Input::Table))),
            (self.log_sum_exp, &|x| Attention::log_sum_exp(x, ViewMut(views[1]))),
            (self.epilogue, &|x| Attention::epilogue(x, acc() * 2 + previous())),
        ];
        options
            .into_iter()
            .filter(|option| option.0)
            .fold(own, |x, option| option.1(x))
            .bind(ViewMut(views[0]))
    }

    fn expect(&self, all: &Arrangement, inputs: &Inputs) -> Vec<Vec<Range>> {
        let [q, k, v, mask, sinks] = [Input::Q, Input::K, Input::V, Input::Mask, Input::Sinks]
            .map(|input| inputs.get(self.outputs() + input as usize));
        let [width, value_width] = self.widths;
        let attend = |row: usize, seen: &[(usize, f64)]| {
            let key = |&(key, added): &(usize, f64)| Key {
                k: &k[key * width..][..width],
                v: &v[key * value_width..][..value_width],
                added,
            };
            let query = Query {
                q: &q[row * width..][..width],
                ty: self.ty,
                scale: (self.scale.unwrap_or((width as f64).powf(-0.5)) as f32).into(),
                cap: self.cap,
                is_decisive: self.twist == Twist::Huge && self.cap.is_none(),
                sink: if self.sinks {
                    sinks[row / all.of_q[1] % sinks.len()]
                } else {
                    f64::NEG_INFINITY
                },
            };
            let keys: Vec<_> = seen.iter().map(key).collect();
            query.attend(&keys, value_width)
        };
        let mut rows: Vec<_> = (0..q.len() / width).map(|row| attend(row, &[])).collect();
        self.each_query(all, &mask, |row, seen| rows[row] = attend(row, seen));
        let (results, sums): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let end = |(result, before): (Range, f64)| match self.epilogue {
            true => result.map(|x| 2.0 * x + before).widened(|x| x.abs() * f64::from(f32::EPSILON)),
            false => result,
        };
        let results = results.concat().into_iter().zip(inputs.get(0)).map(end).collect();
        [results, sums].into_iter().take(self.outputs()).collect()
    }
}
