//! The problems that the flags ask for: every combination of their lists.

use std::{path::PathBuf, str::FromStr};

use anyhow::{Result, anyhow, ensure};
use warptile::{
    BackendKind, Device, ElementType,
    measure::{Case, Format},
};

use super::shapes::{self, Shape};
use crate::precision::PrecisionFlag;

/// More would run for a day, and is likelier a mistake.
const MOST_PROBLEMS: usize = 100_000;
/// CUTLASS's default, for a size that is left out while another is given.
const DEFAULT_EXTENT: usize = 1024;

#[derive(clap::Args)]
pub struct Sweep {
    /// Rows of A and D [default: 1024, or with no size given, one to suit the device]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = shapes::extent)]
    m: Vec<usize>,
    /// Columns of B and D
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = shapes::extent)]
    n: Vec<usize>,
    /// Columns of A and rows of B
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = shapes::extent)]
    k: Vec<usize>,
    /// Products in a batch [default: 1]
    #[arg(long = "batch_count", alias = "batch-count", value_name = "LIST")]
    #[arg(value_delimiter = ',', value_parser = shapes::extent)]
    batch_count: Vec<usize>,
    /// Take sizes and layouts from a CSV file with columns m,n,k and optionally class,batch,a,b
    #[arg(long, value_name = "FILE", conflicts_with_all = ["m", "n", "k", "batch_count"])]
    shapes: Option<PathBuf>,
    /// A's type and layout, as f16, f16:row or *:column [default: f32:row,f16:row]
    #[arg(long = "A", value_name = "LIST", value_delimiter = ',', default_value = "*")]
    #[arg(hide_default_value = true)]
    a: Vec<Spec>,
    /// B's type and layout [default: A's type, column]
    #[arg(long = "B", value_name = "LIST", value_delimiter = ',', default_value = "*")]
    #[arg(hide_default_value = true)]
    b: Vec<Spec>,
    /// The output's type and layout [default: A's type or i32, row]
    #[arg(long = "C", value_name = "LIST", value_delimiter = ',', default_value = "*")]
    #[arg(hide_default_value = true)]
    c: Vec<Spec>,
    /// The arithmetic that both providers may use
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "full")]
    precision: Vec<PrecisionFlag>,
}

pub struct Problem {
    /// From the file of shapes, or empty.
    pub class: String,
    pub case: Case,
}

/// `type[:layout]`, where `*` leaves a part to its default.
#[derive(Clone, Copy)]
struct Spec {
    ty: Option<ElementType>,
    column_major: Option<bool>,
}

impl FromStr for Spec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (ty, layout) = text.split_once(':').unwrap_or((text, "*"));
        Ok(Self {
            ty: (ty != "*").then(|| ty.parse()).transpose()?,
            column_major: (layout != "*").then(|| shapes::is_column_major(layout)).transpose()?,
        })
    }
}

impl Sweep {
    pub fn problems(&self, device: &Device) -> Result<Vec<Problem>> {
        let shapes = match &self.shapes {
            Some(path) => shapes::read(path)?,
            None => self.shapes_from_flags(device)?,
        };
        let mut kinds = self.kinds(device)?;
        check_count([shapes.len(), kinds.len()])?;
        // A file's layouts win, which may make two kinds one.
        let with_shape = |mut case: Case, shape: &Shape| {
            for (format, order) in case.formats.iter_mut().zip(shape.column_major) {
                format.column_major = order.unwrap_or(format.column_major);
            }
            Case { extents: shape.extents, ..case }
        };
        let all = |kind: Case| shapes.iter().map(move |shape| with_shape(kind, shape));
        dedup_by(&mut kinds, |&x, &y| all(x).eq(all(y)));
        let problems = kinds.into_iter().flat_map(|kind| all(kind).zip(&shapes));
        Ok(problems.map(|(case, shape)| Problem { class: shape.class.clone(), case }).collect())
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
        let or =
            |list: &Vec<usize>, default| if list.is_empty() { vec![default] } else { list.clone() };
        let ([m, n, k], batch) = (sizes.map(|list| or(list, default)), or(&self.batch_count, 1));
        let shape = |[i, j, l, b]: [usize; 4]| Shape {
            class: String::new(),
            extents: [batch[b], m[i], n[j], k[l]],
            column_major: [None; 2],
        };
        Ok(combinations([&m, &n, &k, &batch].map(Vec::len))?.map(shape).collect())
    }

    /// The combinations of types, layouts and precision that make a product, without extents.
    fn kinds(&self, device: &Device) -> Result<Vec<Case>> {
        let (mut kinds, mut unsupported, mut invalid) = (vec![], vec![], None);
        let lens = [self.a.len(), self.b.len(), self.c.len(), self.precision.len()];
        for [a, b, c, precision] in combinations(lens)? {
            let (a, b, c) = (self.a[a], self.b[b], self.c[c]);
            let named = a.ty.or(b.ty);
            for ty in named.map_or(vec![ElementType::F32, ElementType::F16], |ty| vec![ty]) {
                let formats = [(a, ty, false), (b, ty, true), (c, ty.default_output(), false)].map(
                    |(spec, ty, column_major)| Format {
                        ty: spec.ty.unwrap_or(ty),
                        column_major: spec.column_major.unwrap_or(column_major),
                    },
                );
                let case =
                    Case { extents: [1; 4], formats, precision: self.precision[precision].into() };
                match case.candidates(device) {
                    // A default type that the chosen family lacks is not worth a row.
                    Ok(kernels) if kernels.is_empty() && named.is_none() => unsupported.push(case),
                    Ok(_) => kinds.push(case),
                    Err(why) => invalid = invalid.or(Some(why)),
                }
            }
        }
        match (kinds.is_empty(), invalid) {
            (true, Some(why)) if unsupported.is_empty() => Err(anyhow!(why)),
            (true, _) => Ok(unsupported),
            (false, _) => Ok(kinds),
        }
    }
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
        "the lists make {count} problems, and the limit is {MOST_PROBLEMS}: shorten them"
    );
    Ok(count)
}

/// Keeps the first of equal items, wherever the others are.
fn dedup_by<T>(items: &mut Vec<T>, same: impl Fn(&T, &T) -> bool) {
    for item in std::mem::take(items) {
        if !items.iter().any(|kept| same(kept, &item)) {
            items.push(item);
        }
    }
}
