//! The layers of GPTQ and AWQ checkpoints.

use bytemuck::cast_slice;

use super::{
    CHUNK, Encoded,
    groups::{Floats, Grouping, field},
    rows::{check_extents, check_length},
};
use crate::base::{
    error::{Result, ensure, error, try_vec},
    numeric::ElementType::F16,
};

/// The tensors of a GPTQ or an AWQ layer with K inputs and N outputs, in row-major order. Their
/// lengths say whether codes have 4 bits or 8.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint<'a> {
    /// The codes, packed along K by GPTQ and along N by AWQ.
    pub qweight: &'a [i32],
    /// The zero points: a row for each group, packed along N.
    pub qzeros: &'a [i32],
    /// A row of N for each group.
    pub scales: Floats<'a>,
    /// Each input's group. With act-order they do not rise.
    pub g_idx: Option<&'a [i32]>,
    /// Needed only if there is no `g_idx`, and the last group is shorter than the others.
    pub group_size: Option<usize>,
}

/// How a GPTQ checkpoint stores its zero points. Its configuration says which as `checkpoint_format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GptqFormat {
    /// `gptq`: each is stored less one.
    V1,
    /// `gptq_v2`: each is stored as it is.
    V2,
}

/// The nibble of a word in which AWQ keeps each of eight columns.
const AWQ_NIBBLES: [usize; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

impl Checkpoint<'_> {
    pub(crate) fn encode_gptq(
        self,
        extents @ [n, k]: [usize; 2],
        format: GptqFormat,
    ) -> Result<Encoded> {
        let bits = self.bits(extents, "GPTQ")?;
        let (rows, pitch) = (transposed(self.qweight, n)?, k * bits as usize / 8);
        let (rows, zeros): (&[u8], &[u8]) = (cast_slice(&rows), cast_slice(self.qzeros));
        let excess = f32::from(format == GptqFormat::V1);
        self.encode(
            (extents, bits),
            |row, column| field(&rows[row * pitch..], bits, column),
            |row, group| f32::from(field(zeros, bits, group * n + row)) + excess,
        )
    }

    pub(crate) fn encode_awq(self, extents @ [n, k]: [usize; 2]) -> Result<Encoded> {
        let bits = self.bits(extents, "AWQ")?;
        ensure!(bits == 4, NotSupported, "AWQ's codes have 4 bits, but these have {bits}");
        let eights = transposed(self.qweight, n / 8)?;
        let nibble = |word: i32, row: usize| (word >> (4 * AWQ_NIBBLES[row % 8]) & 15) as u8;
        self.encode(
            (extents, bits),
            |row, column| nibble(eights[row / 8 * k + column], row),
            |row, group| nibble(self.qzeros[(group * n + row) / 8], row).into(),
        )
    }

    /// The width of a code, once all lengths are seen to agree.
    fn bits(self, extents @ [n, k]: [usize; 2], format: &str) -> Result<u32> {
        check_extents(extents)?;
        let (words, of) = (self.qweight.len(), format!("a {n}x{k} {format} layer"));
        ensure!(n * k > 0, InvalidLayout, "{of} has no weights");
        let bits = [4, 8].into_iter().find(|bits| n * k * bits / 32 == words);
        let bits = bits.ok_or_else(|| {
            let bits = 32.0 * words as f64 / (n * k) as f64;
            error!(
                NotSupported,
                "{of} whose qweight has {words} words has codes of {bits} bits, not 4 or 8"
            )
        })?;
        let (per_word, scales) = (32 / bits, self.scales.len());
        ensure!(
            n.is_multiple_of(per_word) && (format == "AWQ" || k.is_multiple_of(per_word)),
            InvalidLayout,
            "{of} does not fill whole words of {per_word} codes"
        );
        ensure!(
            scales > 0 && scales.is_multiple_of(n),
            InvalidLayout,
            "{of} takes {n} scales for each group, but {scales} were given"
        );
        check_length("words of qzeros", self.qzeros.len(), scales / per_word, &of)?;
        self.g_idx.map_or(Ok(()), |g_idx| check_length("values of g_idx", g_idx.len(), k, &of))?;
        Ok(bits as u32)
    }

    fn encode(
        self,
        (extents @ [n, k], bits): ([usize; 2], u32),
        code: impl Fn(usize, usize) -> u8 + Sync,
        zero_point: impl Fn(usize, usize) -> f32 + Sync,
    ) -> Result<Encoded> {
        let count = self.scales.len() / n;
        let size = self.size(k, count);
        let grouping = Grouping::new(extents, bits, size)?;
        ensure!(
            grouping.count == count,
            InvalidLayout,
            "{k} inputs in groups of {size} take {} rows of scales, but {count} were given",
            grouping.count
        );
        let order = self.g_idx.map(|g_idx| sorted(g_idx, size)).transpose()?.flatten();
        let values = (0..count * n).map(|at| zero_point(at % n, at / n));
        let encoded = grouping.encode(
            (self.scales.ty(), grouping.zero_points(values, F16)),
            |row, column| code(row, order.as_ref().map_or(column, |order| order[column] as usize)),
            |row, group| (self.scales.bits(group * n + row), zero_point(row, group)),
        )?;
        Ok(Encoded { order, ..encoded })
    }

    /// The size of each of `count` groups but the last.
    fn size(self, k: usize, count: usize) -> usize {
        let counted = self.g_idx.map(|g_idx| g_idx.iter().filter(|&&group| group == 0).count());
        let even = k.div_ceil(count);
        let is_even = count == 1 || even.is_multiple_of(CHUNK) && even * count == k;
        self.group_size.or(counted).unwrap_or(if is_even { even } else { even.next_power_of_two() })
    }
}

/// The inputs in the order of their groups, unless they are in it already.
fn sorted(g_idx: &[i32], size: usize) -> Result<Option<Vec<i32>>> {
    let mut order: Vec<i32> = (0..g_idx.len() as i32).collect();
    order.sort_by_key(|&input| g_idx[input as usize]);
    for (place, &input) in order.iter().enumerate() {
        let (group, expected) = (g_idx[input as usize], place / size);
        ensure!(
            usize::try_from(group) == Ok(expected),
            NotSupported,
            "g_idx must give {size} inputs to each group but the last, \
             and puts input {input} in group {group} where group {expected} is due"
        );
    }
    Ok((!g_idx.is_sorted()).then_some(order))
}

/// A matrix with so many `columns`, turned in squares that stay in the cache.
fn transposed(words: &[i32], columns: usize) -> Result<Vec<i32>> {
    const SIDE: usize = 16;
    let (mut turned, rows) = (try_vec(words.len())?, words.len() / columns);
    for top in (0..rows).step_by(SIDE) {
        for column in 0..columns {
            for row in top..rows.min(top + SIDE) {
                turned[column * rows + row] = words[row * columns + column];
            }
        }
    }
    Ok(turned)
}
