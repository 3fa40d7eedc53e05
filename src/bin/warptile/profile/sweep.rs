//! The problems that the flags ask for: every combination of their lists.

use std::{collections::HashSet, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use warptile::{
    __cli::{
        AttentionCase, Case, ConvolutionCase, Form, Format, IrregularCase, QuantizedCase, RowCase,
        RowOperator, Transpose, Weighting,
    },
    BackendKind, Device, ElementType, Precision,
};

use super::{
    Operation,
    shapes::{self, Shape},
    values::{Epilogue, Range, Tensor, scalar},
};
use crate::{precision::PrecisionFlag, split::SplitMode};

/// More would run for a day, and is likelier a mistake.
const MOST_PROBLEMS: usize = 100_000;
/// CUTLASS's default, for a size that is left out while another is given.
const DEFAULT_EXTENT: usize = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Problems (a LIST has commas; RANGES may also hold first:last:step)")]
pub struct Sweep {
    /// Rows of A and D [default: 1024, or with no size given, one to suit the device]
    #[arg(long, alias = "problem-size::m", value_name = "RANGES", value_delimiter = ',')]
    m: Vec<Range>,
    /// Columns of B and D
    #[arg(long, alias = "problem-size::n", value_name = "RANGES", value_delimiter = ',')]
    n: Vec<Range>,
    /// Columns of A and rows of B
    #[arg(long, alias = "problem-size::k", value_name = "RANGES", value_delimiter = ',')]
    k: Vec<Range>,
    /// Products in a batch [default: 1]
    #[arg(long = "batch_count", value_name = "RANGES")]
    #[arg(value_delimiter = ',')]
    batch_count: Vec<Range>,
    /// Take sizes and layouts from a CSV file with columns m,n,k and optionally class,batch,a,b
    #[arg(long, value_name = "FILE", conflicts_with_all = ["m", "n", "k", "batch_count"])]
    pub(super) shapes: Option<PathBuf>,
    /// The factors' types, where --A and --B name none
    #[arg(long = "type", value_name = "LIST", value_delimiter = ',')]
    types: Vec<ElementType>,
    /// A's type and layout, as f16, f16:row or *:column [default: f32:row,f16:row]
    #[arg(long = "A", value_name = "LIST", value_delimiter = ',', default_value = "*")]
    #[arg(hide_default_value = true)]
    a: Vec<Tensor>,
    /// B's type and layout [default: A's type, column]
    #[arg(long = "B", value_name = "LIST", value_delimiter = ',', default_value = "*")]
    #[arg(hide_default_value = true)]
    b: Vec<Tensor>,
    /// The type and layout of C, which the output replaces [default: A's usual output, row]
    #[arg(long = "C", value_name = "LIST", value_delimiter = ',', default_value = "*")]
    #[arg(hide_default_value = true)]
    c: Vec<Tensor>,
    /// Formats for --operation=quantized or grouped: a GGUF type, block-fp8, or one of int4, int8, gptq, act-order
    /// and awq with a group [default: int4-g128,q4_k, or for groups none]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub(super) weights: Vec<Weighting>,
    /// Scales the product
    #[arg(long, alias = "epilogue::alpha", value_name = "LIST", value_delimiter = ',')]
    #[arg(default_value = "1", value_parser = scalar, allow_hyphen_values = true)]
    alpha: Vec<f64>,
    /// Scales C
    #[arg(long, alias = "epilogue::beta", value_name = "LIST", value_delimiter = ',')]
    #[arg(default_value = "0", value_parser = scalar, allow_hyphen_values = true)]
    beta: Vec<f64>,
    /// What follows the scales
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "linear")]
    epilogue: Vec<Epilogue>,
    /// Slices that warptile cuts K into [default: as selection likes]
    #[arg(long = "split_k_slices", alias = "split-k", value_name = "RANGES")]
    #[arg(value_delimiter = ',')]
    split_k_slices: Vec<Range>,
    /// How those slices are added up [default: parallel]
    #[arg(long = "split_k_mode", value_name = "LIST")]
    #[arg(value_delimiter = ',', ignore_case = true)]
    #[arg(requires_ifs = [("parallel", "split_k_slices"), ("serial", "split_k_slices")])]
    split_k_mode: Vec<SplitMode>,
    /// The arithmetic that both providers may use [default: full]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    precision: Vec<PrecisionFlag>,
    /// Give each row the same bits, whatever the other rows
    #[arg(long)]
    batch_invariant: bool,
    /// Only products that are summed in these types; f16 implies --precision=f16-accumulation
    #[arg(long, alias = "accumulator-type", value_name = "LIST", value_delimiter = ',')]
    accum: Vec<ElementType>,
}

pub struct Problem {
    /// From the file of shapes, or empty.
    pub class: String,
    pub case: Case,
}

impl Sweep {
    pub fn problems(&self, device: &Device) -> Result<Vec<Problem>> {
        if [&self.a, &self.b, &self.c].into_iter().flatten().any(|tensor| tensor.has_strides) {
            note!("strides in --A, --B and --C have no effect: operands are packed");
        }
        if !self.types.is_empty() && self.a.iter().all(|a| a.ty.is_some()) {
            note!("--type has no effect: --A names the types");
        }
        let shapes = match &self.shapes {
            Some(path) => shapes::read(path)?,
            None => self.shapes_from_flags(device)?,
        };
        let mut kinds = self.kinds(device)?;
        check_count([shapes.len(), kinds.len()])?;
        let formats = |kind: &Case, shape: &Shape| {
            let mut formats = kind.formats;
            for (format, order) in formats.iter_mut().zip(shape.column_major) {
                format.column_major = order.unwrap_or(format.column_major);
            }
            formats
        };
        // A file's layouts win, which may make two kinds one.
        let mut seen = HashSet::new();
        kinds.retain(|kind| {
            let all: Vec<_> = shapes.iter().map(|shape| formats(kind, shape)).collect();
            seen.insert((all, kind.precision))
        });

        let slices = list(&self.split_k_slices)?;
        let lens = [
            shapes.len(),
            kinds.len(),
            self.alpha.len(),
            self.beta.len(),
            self.epilogue.len(),
            slices.len().max(1),
            self.split_k_mode.len().max(1),
        ];
        let problem = |[shape, kind, alpha, beta, epilogue, split, mode]: [usize; 7]| {
            let mode = self.split_k_mode.get(mode).copied();
            let (shape, kind) = (&shapes[shape], &kinds[kind]);
            let case = Case {
                scales: [self.alpha[alpha], self.beta[beta]],
                split: SplitMode::split(mode, slices.get(split).map(|&slices| slices as u32)),
                batch_invariant: self.batch_invariant,
                layer: self.epilogue[epilogue] == Epilogue::BiasGeluResidual,
                ..Case::new(shape.extents, formats(kind, shape), kind.precision)
            };
            Problem { class: shape.class.clone(), case }
        };
        Ok(combinations(lens)?.map(problem).collect())
    }

    /// Copies of an M × N matrix of A's type into its transpose of C's, or else the usual ones.
    pub fn transposes(&self, device: &Device) -> Result<Vec<Transpose>> {
        let usual = Transpose::usual(device);
        let sized = !self.m.is_empty() || !self.n.is_empty();
        let typed = !self.types.is_empty()
            || self.a.iter().chain(&self.c).any(|tensor| tensor.ty.is_some());
        if !sized && !typed {
            return Ok(usual);
        }
        let [m, n] = [&self.m, &self.n].map(|ranges| match &ranges[..] {
            [] => Ok(vec![usual[0].extents[0]]),
            ranges => list(ranges),
        });
        let (m, n) = (m?, n?);
        let from: Vec<_> =
            self.a.iter().flat_map(|a| self.types(a.ty, &[ElementType::F32])).collect();
        let transpose = |[i, j, a, c]: [usize; 4]| Transpose {
            extents: [m[i], n[j]],
            types: [from[a], self.c[c].ty.unwrap_or(from[a])],
        };
        Ok(combinations([m.len(), n.len(), from.len(), self.c.len()])?.map(transpose).collect())
    }

    /// Each operator on batch × M rows of length N, in A's type. K is top-k's.
    pub fn rows(&self, device: &Device) -> Result<Vec<RowCase>> {
        const RANKS: usize = 8;
        let shapes =
            self.shapes.as_deref().map_or_else(|| self.shapes_from_flags(device), shapes::read)?;
        let types = self.types_of_a();
        let case = |[shape, ty, operator]: [usize; 3]| {
            use RowOperator::*;
            let [batch, m, n, k] = shapes[shape].extents;
            let k = if self.k.is_empty() && self.shapes.is_none() { RANKS.min(n) } else { k };
            let operator = [RmsNorm, LayerNorm, Softmax, Top(k), Map][operator];
            RowCase { operator, extents: [batch.saturating_mul(m), n], ty: types[ty] }
        };
        Ok(combinations([shapes.len(), types.len(), 5])?.map(case).collect())
    }

    /// Batch × M rows of A's type by each format of weights.
    pub fn quantized(&self, device: &Device) -> Result<Vec<QuantizedCase>> {
        let shapes =
            self.shapes.as_deref().map_or_else(|| self.shapes_from_flags(device), shapes::read)?;
        let types = self.types_of_a();
        let usual = ["int4-g128".parse()?, "q4_k".parse()?];
        let weights = if self.weights.is_empty() { &usual } else { &self.weights[..] };
        let slices = list(&self.split_k_slices)?;
        let case = |[split, format, ty, shape]: [usize; 4]| {
            let [batch, m, n, k] = shapes[shape].extents;
            let mode = self.split_k_mode.first().copied();
            QuantizedCase {
                weights: weights[format].clone(),
                extents: [batch.saturating_mul(m), n, k],
                ty: types[ty],
                split: SplitMode::split(mode, slices.get(split).map(|&slices| slices as u32)),
            }
        };
        let lens = [slices.len().max(1), weights.len(), types.len(), shapes.len()];
        Ok(combinations(lens)?.map(case).collect())
    }

    /// Each shape in A's type, dense or by each format of weights.
    pub fn irregular(&self, form: Form, device: &Device) -> Result<Vec<IrregularCase>> {
        let of_shape = |Shape { extents: [batch, m, n, k], .. }| match form {
            Form::Triangle => [1, m, n, k],
            _ => [if self.batch_count.is_empty() { 8 } else { batch }, m, n, k],
        };
        let shapes = match &self.shapes {
            Some(path) if form != Form::Triangle => super::relative::read_groups(path)?,
            Some(path) => shapes::read(path)?.into_iter().map(of_shape).collect(),
            None => self.shapes_from_flags(device)?.into_iter().map(of_shape).collect(),
        };
        let types = self.types_of_a();
        let (slices, mode) = (list(&self.split_k_slices)?, self.split_k_mode.first().copied());
        let weights = if form == Form::Triangle { &[] } else { &self.weights[..] };
        let case = |[split, format, ty, shape]: [usize; 4]| IrregularCase {
            form,
            extents: shapes[shape],
            ty: types[ty],
            weights: weights.get(format).cloned(),
            split: SplitMode::split(mode, slices.get(split).map(|&slices| slices as u32)),
        };
        let lens = [slices.len().max(1), weights.len().max(1), types.len(), shapes.len()];
        Ok(combinations(lens)?.map(case).collect())
    }

    /// Each shape in A's type. Without a file, M counts the queries, N the keys, and K is the width.
    pub fn attention(&self, device: &Device) -> Result<Vec<AttentionCase>> {
        let of_flags = |Shape { extents: [batch, m, n, k], .. }| {
            let extents = [batch, 8, 8, m, n, if self.k.is_empty() { 128 } else { k }];
            AttentionCase { extents, causal: true, ty: ElementType::F16, slices: None }
        };
        let shapes = match &self.shapes {
            Some(path) => super::attention::read(path)?,
            None => self.shapes_from_flags(device)?.into_iter().map(of_flags).collect(),
        };
        let types = self.types_of_a();
        let slices = list(&self.split_k_slices)?;
        let case = |[split, ty, shape]: [usize; 3]| AttentionCase {
            ty: types[ty],
            slices: slices.get(split).map(|&slices| slices as u32),
            ..shapes[shape]
        };
        Ok(combinations([slices.len().max(1), types.len(), shapes.len()])?.map(case).collect())
    }

    /// Each shape in A's type. Without a file, M is an image's side, N counts the filters, and K the channels.
    pub fn convolutions(&self, device: &Device) -> Result<Vec<ConvolutionCase>> {
        let of_flags = |Shape { extents: [batch, m, n, k], .. }| {
            let [m, n, k] = [(&self.m, m), (&self.n, n), (&self.k, k)]
                .map(|(given, x)| if given.is_empty() { 64 } else { x });
            ConvolutionCase::same([batch, m, m, k], [n, 3], ElementType::F16)
        };
        let shapes = match &self.shapes {
            Some(path) => super::convolution::read(path)?,
            None => self.shapes_from_flags(device)?.into_iter().map(of_flags).collect(),
        };
        let (types, slices) = (self.types_of_a(), list(&self.split_k_slices)?);
        let mode = self.split_k_mode.first().copied();
        let case = |[split, ty, shape]: [usize; 3]| ConvolutionCase {
            ty: types[ty],
            split: SplitMode::split(mode, slices.get(split).map(|&slices| slices as u32)),
            ..shapes[shape]
        };
        Ok(combinations([slices.len().max(1), types.len(), shapes.len()])?.map(case).collect())
    }

    /// Those of an operation that is usually in `f16`.
    fn types_of_a(&self) -> Vec<ElementType> {
        self.a.iter().flat_map(|a| self.types(a.ty, &[ElementType::F16])).collect()
    }

    /// The type that is `named`, or else those of `--type`, or else the `usual` ones.
    fn types(&self, named: Option<ElementType>, usual: &[ElementType]) -> Vec<ElementType> {
        let listed = if self.types.is_empty() { usual } else { &self.types };
        named.map_or(listed.into(), |ty| vec![ty])
    }

    /// The flags that were given, and say nothing about an operation that is only printed.
    pub(super) fn idle_in(&self, operation: Operation) -> impl Iterator<Item = &'static str> {
        let is_copy = operation == Operation::Copy;
        let has_layout = |tensor: &Tensor| tensor.column_major.is_some();
        let flags = [
            ("--k", is_copy && !self.k.is_empty()),
            ("--batch_count", is_copy && !self.batch_count.is_empty()),
            ("--shapes", is_copy && self.shapes.is_some()),
            ("a type in --C", !is_copy && self.c.iter().any(|c| c.ty.is_some())),
            ("--B", self.b.iter().any(|b| b.ty.is_some() || has_layout(b))),
            ("a layout in --A or --C", self.a.iter().chain(&self.c).any(has_layout)),
            ("--alpha", self.alpha != [1.0]),
            ("--beta", self.beta != [0.0]),
            ("--epilogue", self.epilogue != [Epilogue::Linear]),
            ("--split_k_slices", !operation.has_kernels() && !self.split_k_slices.is_empty()),
            ("--precision", !self.precision.is_empty()),
            ("--accum", !self.accum.is_empty()),
        ];
        flags.into_iter().filter_map(|(name, given)| given.then_some(name))
    }

    fn shapes_from_flags(&self, device: &Device) -> Result<Vec<Shape>> {
        let sizes = [&self.m, &self.n, &self.k];
        // Large enough to show the device's speed, and small enough to take seconds.
        let default = match device.info().backend {
            _ if sizes.iter().any(|list| !list.is_empty()) => DEFAULT_EXTENT,
            _ if device.info().software => 256,
            BackendKind::Cuda => 4096,
            BackendKind::Wgpu => 2048,
            _ => DEFAULT_EXTENT,
        };
        let or = |ranges: &[Range], x| if ranges.is_empty() { Ok(vec![x]) } else { list(ranges) };
        let [m, n, k] = sizes.map(|ranges| or(ranges, default));
        let (m, n, k, batch) = (m?, n?, k?, or(&self.batch_count, 1)?);
        let shape = |[i, j, l, b]: [usize; 4]| Shape {
            class: String::new(),
            extents: [batch[b], m[i], n[j], k[l]],
            column_major: [None; 2],
        };
        Ok(combinations([&m, &n, &k, &batch].map(Vec::len))?.map(shape).collect())
    }

    /// The combinations of types, layouts and precision that make a product, without extents.
    fn kinds(&self, device: &Device) -> Result<Vec<Case>> {
        let mut precisions: Vec<Precision> = self.precision.iter().map(|&x| x.into()).collect();
        if precisions.is_empty() {
            precisions.push(Precision::Full);
            precisions.extend(
                self.accum.contains(&ElementType::F16).then_some(Precision::F16Accumulation),
            );
        }
        let (mut kinds, mut mixed, mut unsupported, mut invalid) = (vec![], vec![], vec![], None);
        let lens = [self.a.len(), self.b.len(), self.c.len(), precisions.len()];
        for [a, b, c, precision] in combinations(lens)? {
            let (a, b, c) = (self.a[a], self.b[b], self.c[c]);
            let named = a.ty.or(b.ty.filter(|_| self.types.is_empty()));
            let is_default = named.is_none() && self.types.is_empty();
            for ty in self.types(named, &[ElementType::F32, ElementType::F16]) {
                let formats = [(a, ty, false), (b, ty, true), (c, ty.default_output(), false)].map(
                    |(tensor, ty, column_major)| Format {
                        ty: tensor.ty.unwrap_or(ty),
                        column_major: tensor.column_major.unwrap_or(column_major),
                    },
                );
                let case = Case::new([1; 4], formats, precisions[precision]);
                let sum = case.accumulator();
                match case.candidates(device) {
                    Err(why) => invalid = invalid.or(Some(anyhow!(why))),
                    Ok(_) if !self.accum.is_empty() && !self.accum.contains(&sum) => {
                        invalid = invalid.or(Some(anyhow!("--accum: {ty} is summed in {sum}")));
                    }
                    // A default type that the chosen family lacks is not worth a row.
                    Ok(kernels) if kernels.is_empty() && is_default => unsupported.push(case),
                    Ok(_) if formats[0].ty.bits() != formats[1].ty.bits() => mixed.push(case),
                    Ok(_) => kinds.push(case),
                }
            }
        }
        // Lists pair up types of one width, if they have any.
        let kinds = if kinds.is_empty() { mixed } else { kinds };
        match (kinds.is_empty(), invalid) {
            (true, Some(why)) if unsupported.is_empty() => Err(why),
            (true, _) => Ok(unsupported),
            (false, _) => Ok(kinds),
        }
    }
}

fn list(ranges: &[Range]) -> Result<Vec<usize>> {
    check_count([ranges.iter().map(|range| range.count()).fold(0, usize::saturating_add)])?;
    Ok(ranges.iter().flat_map(|range| range.values()).collect())
}

/// Every choice of one index for each list. The first changes fastest, as in CUTLASS's profiler.
fn combinations<const N: usize>(lens: [usize; N]) -> Result<impl Iterator<Item = [usize; N]>> {
    Ok((0..check_count(lens)?).map(move |mut rest| {
        lens.map(|len| {
            let index = rest % len;
            rest /= len;
            index
        })
    }))
}

fn check_count<const N: usize>(lens: [usize; N]) -> Result<usize> {
    let count = lens.into_iter().fold(1, usize::saturating_mul);
    ensure!(
        count <= MOST_PROBLEMS,
        "the lists make at least {count} problems, and the limit is {MOST_PROBLEMS}: shorten them"
    );
    Ok(count)
}
