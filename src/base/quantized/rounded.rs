//! Weights that are made from floats.

use super::{Code, Encoded, Encoding, Floats, Offset, groups::Grouping, rows::check_length};
use crate::base::{
    error::{Result, error},
    numeric::ElementType::U8,
    parallel::parallel_map,
};

impl Encoded {
    /// Each value goes to the nearest of even levels that span its group, and include zero.
    pub fn from_floats(
        extents @ [n, k]: [usize; 2],
        values: Floats,
        bits: u32,
        size: usize,
    ) -> Result<Self> {
        let (grouping, ty) = (Grouping::new(extents, bits, size)?, values.ty());
        check_length("values", values.len(), n * k, &format!("a {n}x{k} weight"))?;
        const PART: usize = 1 << 18;
        let unbounded = |first| (first..n * k).take(PART).find(|&at| !values.get(at).is_finite());
        if let Some(at) =
            parallel_map((0..n * k).step_by(PART), unbounded).into_iter().flatten().next()
        {
            let (value, row, column) = (values.get(at), at / k, at % k);
            return Err(error!(
                InvalidProblem,
                "only finite weights can be quantised, and row {row} has {value} in column {column}"
            ));
        }
        let (size, greatest) = (grouping.size, f64::from(u8::MAX >> (8 - bits)));
        let encoding =
            Encoding::grouped(Code::Unsigned(bits), size as u32, ty, Offset::ZeroPoints(U8));
        Self::new(encoding, extents, |index, row| {
            let value = |column: usize| f64::from(values.get(index * k + column));
            let levels = |group: usize| {
                let own = (group * size..k).take(size).map(value);
                let [least, most] = own.fold([0.0; 2], |[a, b], x| [x.min(a), x.max(b)]);
                // Rounded up, so that the levels reach both ends.
                let step = (most - least) / greatest;
                let bits = ty.encode(step) + u64::from(ty.round(step) < step);
                let scale = ty.decode(bits).max(f64::MIN_POSITIVE);
                let zero = (-least / scale).round();
                row.set_scale(group, bits);
                row.set_offset(group, zero as u64);
                (scale, zero)
            };
            let levels: Vec<_> = (0..grouping.count).map(levels).collect();
            row.set_codes(k, |column| {
                let (scale, zero) = levels[column / size];
                ((value(column) / scale).round() + zero).clamp(0.0, greatest) as u8
            });
        })
    }
}
