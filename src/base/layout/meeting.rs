//! Whether two layouts in one memory have a bit in common.
//!
//! Each is a few boxes, whose places are an origin plus bounded multiples of some strides. Two boxes
//! meet if their distance is such a sum too, with one box's multiples counted from its far end.

use std::cmp::Reverse;

use super::{AXES, Layout, ROW};

/// Real views take a few dozen steps. Strides that take more than this count as meeting.
const MOST_STEPS: u32 = 1 << 20;

/// A layout that fits its memory, with elements of `bits`, counted from bit `origin`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub layout: Layout,
    pub bits: u32,
    pub origin: i128,
}

/// Up to `last` times `stride` bits.
#[derive(Clone, Copy)]
struct Digit {
    stride: i128,
    last: i128,
}

impl Footprint {
    pub fn meets(&self, other: &Self) -> bool {
        // Most operands lie far apart, and every launch asks.
        let bit = |x: &Self, element: usize| x.origin + element as i128 * i128::from(x.bits);
        let ends_before = |x: &Self, y: &Self| bit(x, x.layout.end()) <= y.origin;
        if ends_before(self, other) || ends_before(other, self) {
            return false;
        }
        let mut steps = MOST_STEPS;
        self.boxes().any(|(own_start, own)| {
            other.boxes().any(|(start, digits)| {
                let mut all: Vec<Digit> = own.iter().chain(&digits).copied().collect();
                all.retain(|digit| digit.stride > 0 && digit.last > 0);
                all.sort_by_key(|digit| Reverse(digit.stride));
                all.dedup_by(|next, kept| {
                    let same = next.stride == kept.stride;
                    kept.last += if same { next.last } else { 0 };
                    same
                });
                is_sum(start + reach(&digits) - own_start, &all, &mut steps)
            })
        })
    }

    /// The first bit and the digits of each box. Partial groups of an interleave make their own.
    fn boxes(&self) -> impl Iterator<Item = (i128, [Digit; AXES + 2])> {
        let Self { layout, bits, origin } = *self;
        let (axis, size, phase, step) =
            layout.interleave.map_or((ROW, 1, 0, 0), |x| (x.axis(), x.size(), x.phase(), x.step()));
        let extent = if layout.is_empty() { 0 } else { layout.extents[axis] };
        let head = ((size - phase) % size).min(extent);
        let tail = extent - (extent - head) % size;
        let parts = [0..head, head..tail, tail..extent].into_iter().filter(|part| !part.is_empty());
        parts.map(move |part| {
            let digit = |extent: usize, stride: usize| Digit {
                stride: stride as i128 * i128::from(bits),
                last: extent as i128 - 1,
            };
            let mut first = [0; 3];
            first[axis] = part.start;
            let (mut extents, strides) = (layout.shape().extents, layout.axis_strides());
            extents[AXES - 3 + axis] = part.len().div_ceil(size);
            let [a, b, c, rows, columns] = std::array::from_fn(|i| digit(extents[i], strides[i]));
            let (group, element) =
                (digit(part.len().min(size), step), Digit { stride: 1, last: (bits - 1).into() });
            let start = origin + layout.index(first) as i128 * i128::from(bits);
            (start, [a, b, c, rows, columns, group, element])
        })
    }
}

fn reach(digits: &[Digit]) -> i128 {
    digits.iter().map(|digit| digit.stride * digit.last).sum()
}

/// Whether `target` is a sum of multiples of these digits, which are in falling order.
fn is_sum(target: i128, digits: &[Digit], steps: &mut u32) -> bool {
    let Some((&Digit { stride, last }, rest)) = digits.split_first() else { return target == 0 };
    if target < 0 || is_in_a_gap(target, digits) {
        return false;
    }
    let least = ((target - reach(rest)).max(0) + stride - 1) / stride;
    (least..=last.min(target / stride)).any(|count| {
        *steps = steps.saturating_sub(1);
        *steps == 0 || is_sum(target - count * stride, rest, steps)
    })
}

/// Whether the long strides have a common divisor whose remainder the short ones cannot make up.
fn is_in_a_gap(target: i128, digits: &[Digit]) -> bool {
    let mut divisor = 0;
    digits.iter().enumerate().any(|(index, digit)| {
        let mut other = digit.stride;
        while other != 0 {
            (divisor, other) = (other, divisor % other);
        }
        target % divisor > reach(&digits[index + 1..])
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn meeting_agrees_with_enumeration() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut footprint = || {
            let extents = [1, 2, 2, 4, 7].map(|most| random.usize(1..=most));
            let plain = Layout::strided(extents, [(); AXES].map(|()| random.usize(0..24)));
            let layout = plain.interleaved_columns(1 << random.u32(..3)).unwrap_or(plain);
            let layout = layout.slice(4, random.usize(..=extents[4])..extents[4]).unwrap();
            let layout = if random.bool() { layout.t() } else { layout };
            Footprint { layout, bits: 1 << random.u32(..3), origin: random.i128(-40..40) }
        };
        let bits = |&Footprint { layout, bits, origin }: &Footprint| -> HashSet<i128> {
            let width = i128::from(bits);
            let element = move |at: usize| (0..width).map(move |i| origin + at as i128 * width + i);
            layout.indices().flat_map(element).collect()
        };
        let mut met = 0;
        for _ in 0..20_000 {
            let (x, y) = (footprint(), footprint());
            assert_eq!(x.meets(&y), !bits(&x).is_disjoint(&bits(&y)), "{x:?} and {y:?}");
            met += u32::from(x.meets(&y));
        }
        assert!((2_000..18_000).contains(&met), "{met}");
    }

    #[test]
    fn large_views_that_only_alternate_do_not_meet() {
        let of = |layout: Layout, offset| Footprint {
            layout: layout.with_offset(offset),
            bits: 16,
            origin: 0,
        };
        let half = Layout::strided([64, 4096, 2048], [4096 * 4096, 4096, 1]);
        assert!(!of(half, 0).meets(&of(half.t(), 2048)) && of(half, 0).meets(&of(half, 2047)));
        let even = Layout::strided([20_000, 20_000], [40_000, 2]);
        let odd = Layout::strided([9_000, 9_001], [18_002, 2]);
        assert!(!of(even, 0).meets(&of(odd, 1)) && of(even, 0).meets(&of(odd, 2)));
    }
}
