//! The extents of up to five axes.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
};

use crate::base::error::{Error, Result, ensure};

/// The most axes of a tensor.
pub(crate) const AXES: usize = 5;

/// The extents of up to five axes, which it gives as a slice.
///
/// The last two are a matrix's rows and columns, and the others its batch. Missing axes count as
/// leading ones of extent 1, so `[2, 3]` equals `[1, 2, 3]`.
///
/// ```
/// use warptile::Shape;
///
/// let from_a_file: Vec<usize> = vec![8, 12, 128, 64];
/// let shape = Shape::try_from(&from_a_file[..])?;
/// assert_eq!((shape, shape.len(), shape[1]), ([8, 12, 128, 64].into(), 4, 12));
/// # Ok::<(), warptile::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    /// With ones for the missing axes.
    pub(crate) extents: [usize; AXES],
    pub(crate) rank: Rank,
}

/// How many axes the caller named. It only says how to number them, so all ranks are equal.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Rank(pub u8);

impl PartialEq for Rank {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Rank {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Shape {
    /// There must be at most five.
    pub(crate) fn of(given: &[usize]) -> Self {
        let mut extents = [1; AXES];
        extents[AXES - given.len()..].copy_from_slice(given);
        Self { extents, rank: Rank(given.len() as u8) }
    }

    /// The same batch, of matrices with these rows and columns.
    pub(crate) fn with_matrix(mut self, matrix: [usize; 2]) -> Self {
        self.extents[AXES - 2..].copy_from_slice(&matrix);
        Self { rank: Rank(self.rank.0.max(2)), ..self }
    }

    pub(crate) fn with_columns(mut self, columns: usize) -> Self {
        self.extents[AXES - 1] = columns;
        self
    }

    /// `[batch, rows, columns]`.
    pub(crate) fn matrices(self) -> [usize; 3] {
        let [a, b, c, rows, columns] = self.extents;
        [a.saturating_mul(b).saturating_mul(c), rows, columns]
    }

    /// What both broadcast to, if they do at all.
    pub(crate) fn joined(self, other: Self) -> Self {
        let longer =
            |i: usize| if self.extents[i] == 1 { other.extents[i] } else { self.extents[i] };
        Self { extents: std::array::from_fn(longer), rank: Rank(self.rank.0.max(other.rank.0)) }
    }

    /// The number of elements, saturating.
    pub(crate) fn count(&self) -> usize {
        self.extents.into_iter().fold(1, usize::saturating_mul)
    }
}

macro_rules! from_arrays {
    ($($rank:literal),*) => {$(
        impl From<[usize; $rank]> for Shape {
            fn from(extents: [usize; $rank]) -> Self {
                Self::of(&extents)
            }
        }
    )*};
}

from_arrays!(1, 2, 3, 4, 5);

impl TryFrom<&[usize]> for Shape {
    type Error = Error;

    fn try_from(extents: &[usize]) -> Result<Self> {
        let rank = extents.len();
        ensure!(rank <= AXES, InvalidLayout, "a tensor has at most {AXES} axes, not {rank}");
        Ok(Self::of(extents))
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.extents[AXES - usize::from(self.rank.0)..]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let missing = self.extents.iter().take(AXES - 2).take_while(|&&x| x == 1).count();
        let extents: Vec<_> = self.extents[missing..].iter().map(usize::to_string).collect();
        f.write_str(&extents.join("x"))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shape({:?})", &**self)
    }
}
