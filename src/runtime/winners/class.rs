//! Problems that are alike enough for one winner to serve them all.

use crate::{
    base::{
        layout::{BATCH, COLUMN, ROW},
        operand::{Operand, Slot},
    },
    ops::{
        attention::Attending,
        gemm::{Constraints, Precision, Problem},
    },
};

/// A line of text, such as `1x1024x4096x768 f16:0s1:8 f16:01s:8 f16:0s1:8 light`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Class(pub(super) String);

impl Class {
    /// `None` if there is no work, or the constraints leave no choice.
    pub fn of(problem: &Problem, constraints: Constraints) -> Option<Self> {
        if constraints.kernel.is_some() || constraints.frugal || problem.extents().contains(&0) {
            return None;
        }
        let mut words = vec![problem.extents().map(|x| bucket(x).to_string()).join("x")];
        // A convolution's filters may have been repacked.
        let in_place = |(index, x): (usize, Operand)| match x.slot {
            Slot::Workspace(_) if index == 1 => Operand { slot: Slot::B, ..x },
            _ => x,
        };
        words.extend(problem.operands().enumerate().map(in_place).map(form));
        words.push(if problem.epilogue.formula.is_light() { "light" } else { "heavy" }.into());
        words.extend(problem.factors().weights.map(|encoding| encoding.to_string()));
        words.extend(problem.is_batch_invariant.then(|| "batch-invariant".into()));
        words.extend(problem.gated.then(|| "gated".into()));
        words.extend(problem.reduction.as_ref().map(|to| to.fold.name().into()));
        words.extend(problem.irregular.kind().names());
        words.extend(problem.im2col.map(|a| {
            let strides = a.window.axes[..a.window.dimensions].iter().map(|x| x.stride.to_string());
            format!(
                "im2col:{}:{} {}",
                a.depth,
                strides.collect::<Vec<_>>().join("x"),
                form(a.table)
            )
        }));
        words.extend(match problem.precision {
            Precision::Full => None,
            Precision::Tf32 => Some("tf32".into()),
            Precision::F16Accumulation => Some("f16-accumulation".into()),
            Precision::SplitF32 => Some("split-f32".into()),
            Precision::ScaledBf16 => Some("scaled-bf16".into()),
        });
        words.extend(constraints.family.map(|family| family.to_string()));
        words.extend(constraints.split.map(super::file::spell));
        Some(Self(words.join(" ")))
    }

    /// The same, as `attention 1x32x4x1x4096 128x128 f16:ss1:8 .. 4095:0 LENGTHS`.
    pub fn of_attention(problem: &Attending, constraints: Constraints) -> Option<Self> {
        let ([_, heads, queries], keys) = (problem.extents(), problem.keys());
        let extents = [problem.sequences(), heads, problem.group(), queries, keys];
        if constraints.kernel.is_some() || extents.contains(&0) {
            return None;
        }
        let [width, value_width] = problem.widths();
        let mut words = vec![
            format!("attention {}", extents.map(|x| bucket(x).to_string()).join("x")),
            format!("{width}x{value_width}"),
        ];
        words.extend([problem.q, problem.k, problem.v].map(form));
        words.push(
            problem.window.map(|side| (bucket(side.min(keys - 1) + 1) - 1).to_string()).join(":"),
        );
        let flags = problem.features().flags().into_iter().filter(|flag| flag.1);
        words.extend(flags.map(|flag| flag.0.into()));
        words.extend(constraints.family.map(|family| family.to_string()));
        words.extend(constraints.split.map(super::file::spell));
        Some(Self(words.join(" ")))
    }
}

/// Rounds up to three significant bits, which makes four buckets from each power of two to the
/// next. Their upper ends are multiples of a tile, so few of them straddle the edge of one.
fn bucket(extent: usize) -> usize {
    extent.next_multiple_of(1 << extent.ilog2().saturating_sub(2))
}

/// The type, the kind of stride along each axis, and the most elements in an aligned vector.
fn form(operand: Operand) -> String {
    let Operand { ty, layout, .. } = if operand.slot == Slot::B { operand.t() } else { operand };
    let axis = |axis: usize| match layout.strides[axis] {
        _ if layout.interleave.is_some_and(|groups| groups.axis() == axis) => 'i',
        0 => '0',
        1 => '1',
        _ => 's',
    };
    let lines = if layout.is_column_major() { layout.t() } else { layout };
    let widths = (1..=ty.per_vector().ilog2()).map(|power| 1 << power);
    let width = widths.rev().find(|&width| lines.has_vectors(width)).unwrap_or(1);
    format!("{ty}:{}{}{}:{width}", axis(BATCH), axis(ROW), axis(COLUMN))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn buckets_are_few_and_narrow() {
        assert!((1..=4096).all(|size| (size..=size + size / 4).contains(&bucket(size))));
        assert_eq!((1..=4096).map(bucket).collect::<BTreeSet<_>>().len(), 44);
        assert_eq!([16, 17, 128, 129].map(bucket), [16, 20, 128, 160]);
    }
}
