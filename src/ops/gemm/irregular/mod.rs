//! Products that differ from a plain one only in their tiles and rows: those of groups, of gathered
//! and scattered rows, and of a triangle.
//!
//! A grouped product is a batch that shares A and D, in which each matrix has its own rows of them.

mod steps;

use super::{Kernel, Problem};
use crate::{
    base::{
        caps::Caps,
        error::Result,
        layout::ROW,
        numeric::ElementType::I32,
        operand::{Operand, Slot},
    },
    codegen::{
        epilogue::{Epilogue, Term},
        header::Header,
        interface::{Access, Named, Role, Word},
        wgsl::{Shader, shader},
    },
    schedule::{Tensors, chunk},
};

/// One side of a matrix's diagonal, with the diagonal itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The elements whose column is at most their row.
    Lower,
    /// Those whose column is at least their row.
    Upper,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Irregular {
    pub groups: Option<Groups>,
    /// With these, the problem's A and D are stand-ins that have the product's own rows.
    pub gather: Option<Indexing>,
    pub scatter: Option<Indexing>,
    pub half: Option<Half>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Groups {
    /// A row, with the end of each group of the whole product.
    pub ends: Operand,
    /// The group and the row at which a piece starts.
    pub first: [usize; 2],
    /// The whole of D, if its rows that no group has become zeros.
    pub cleared: Option<Operand>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Indexing {
    pub table: Operand,
    /// A column, which names a row of the table for each of the product's.
    pub indices: Operand,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Half {
    pub triangle: Triangle,
    /// The column in which a piece's first row meets the diagonal.
    pub diagonal: isize,
    /// If the other half mirrors it: whether that conjugates.
    pub mirror: Option<bool>,
}

/// What a kernel knows of all that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Irregularity {
    pub grouped: bool,
    pub gathers: bool,
    pub scatters: bool,
    pub triangle: Option<Triangle>,
}

impl Triangle {
    /// Whether it has the element that lies so many columns right of the diagonal.
    pub(crate) fn has(self, offset: isize) -> bool {
        if self == Self::Lower { offset <= 0 } else { offset >= 0 }
    }
}

impl Irregularity {
    pub fn is_any(self) -> bool {
        self != Self::default()
    }

    #[cfg(feature = "cuda-unpinned")]
    pub fn is_indexed(self) -> bool {
        self.gathers || self.scatters
    }

    /// Their names are a part of a signature, and of a tuning class.
    pub fn flags(self) -> [(&'static str, bool); 5] {
        [
            ("GROUPED", self.grouped),
            ("GATHERS", self.gathers),
            ("SCATTERS", self.scatters),
            ("LOWER", self.triangle == Some(Triangle::Lower)),
            ("UPPER", self.triangle == Some(Triangle::Upper)),
        ]
    }

    pub fn names(self) -> impl Iterator<Item = String> {
        self.flags().into_iter().filter(|flag| flag.1).map(|flag| flag.0.into())
    }

    pub(super) fn describe(self, header: &mut Header) {
        self.flags().into_iter().for_each(|(name, is_set)| header.flag(name, is_set));
    }

    /// What every order of tiles builds on.
    pub(super) fn cuda_files(self) -> [&'static str; 2] {
        [
            if self.grouped { "order/groups.cuh" } else { "order/batches.cuh" },
            if self.is_any() { "order/irregular.cuh" } else { "order/regular.cuh" },
        ]
    }

    /// The same, and the order of a grid.
    pub(super) fn include(self, shader: &mut Shader) {
        if self.grouped {
            shader.bind(Role::Bands, "vec4<u32>");
        }
        shader.include(&[
            if self.grouped { shader!("order/groups") } else { shader!("order/batches") },
            if self.is_any() { shader!("order/irregular") } else { shader!("order/regular") },
            shader!("order/work"),
            shader!("order/grid"),
        ]);
    }
}

impl Irregular {
    pub fn kind(&self) -> Irregularity {
        Irregularity {
            grouped: self.groups.is_some(),
            gathers: self.gather.is_some(),
            scatters: self.scatter.is_some(),
            triangle: self.half.map(|half| half.triangle),
        }
    }

    /// Whether only a product's kernel knows where its results go, and no pass after it.
    pub(super) fn places_results(&self) -> bool {
        Self { gather: None, ..*self }.kind().is_any()
    }

    /// Its tensors of indices.
    pub(super) fn operands(&self) -> impl Iterator<Item = Operand> + use<> {
        let indexings = self.gather.into_iter().chain(self.scatter);
        self.groups.map(|groups| groups.ends).into_iter().chain(indexings.map(|x| x.indices))
    }

    /// For the transpose of D. Only a triangle can turn.
    pub(super) fn t(self) -> Self {
        let turned = |half: Half| Half {
            triangle: if half.triangle == Triangle::Lower {
                Triangle::Upper
            } else {
                Triangle::Lower
            },
            diagonal: -half.diagonal,
            ..half
        };
        Self { half: self.half.map(turned), ..self }
    }

    /// As [`Problem::window`].
    pub(super) fn window(self, [batch, m, n, k]: [usize; 4], extents: [usize; 4]) -> Self {
        let cut = |Indexing { table, indices }, column, columns| Indexing {
            table: table.window([batch, 0, column], [extents[0], usize::MAX, columns]),
            indices: indices.window([batch, m, 0], [extents[0], extents[1], 1]),
        };
        Self {
            groups: self
                .groups
                .map(|x| Groups { first: [x.first[0] + batch, x.first[1] + m], ..x }),
            gather: self.gather.map(|x| cut(x, k, extents[3])),
            scatter: self.scatter.map(|x| cut(x, n, extents[2])),
            half: self.half.map(|x| Half { diagonal: x.diagonal + m as isize - n as isize, ..x }),
        }
    }

    /// Adds its indices to a kernel's tensors, behind the epilogue's.
    pub(super) fn push(&self, tensors: &mut Tensors, bands: Option<Operand>) -> Result<()> {
        if !self.kind().is_any() {
            return Ok(());
        }
        for (name, own) in [(Named::Gathered, self.gather), (Named::Scattered, self.scatter)] {
            let term = own.map_or(Term::Accumulator, |own| Term::Tensor(own.indices));
            tensors.push_source(name, &Epilogue::of_term(term, I32)?);
        }
        bands.into_iter().for_each(|bands| tensors.push(Role::Bands, bands.into(), Access::Vector));
        Ok(())
    }

    /// Its kernel's words, for the part of a scattered D from `first_row` on.
    pub(super) fn words(&self, first_row: usize) -> Vec<(Word, u32)> {
        let rows =
            |own: Option<Indexing>| own.map_or(0, |own| own.table.layout.extents[ROW] as u32);
        let words = [
            (Word::AllRows, rows(self.gather)),
            (Word::FirstRow, first_row as u32),
            (Word::OwnRows, rows(self.scatter)),
            (Word::Diagonal, self.half.map_or(0, |half| half.diagonal as u32)),
        ];
        if self.kind().is_any() { words.into() } else { vec![] }
    }
}

/// The most bands of this height that so many groups of so many rows in all can have.
pub(super) fn most_bands([groups, rows]: [usize; 2], height: usize) -> usize {
    let used = groups.min(rows);
    used + (rows - used) / height
}

impl Problem {
    /// Its extents as selection sees them: for groups, those that can have rows, and their mean.
    pub fn typical_extents(&self) -> [usize; 4] {
        let whole @ [batch, m, n, k] = self.extents();
        let used = batch.min(m).max(1);
        if self.irregular.groups.is_some() { [used, m.div_ceil(used), n, k] } else { whole }
    }

    /// With `d` as the tensor that it stores to, and reads as its `previous`.
    pub fn with_d(&self, d: Operand) -> Self {
        let epilogue = self.epilogue.map_inputs(|x| if x.slot == Slot::D { d } else { x });
        Self { d, epilogue, ..self.clone() }
    }

    /// The problem as its kernel is given it, with tables in place of their stand-ins. A scattered D
    /// that no binding can hold comes in parts, each with its first row.
    pub(super) fn with_tables(&self, caps: &Caps) -> Vec<(Self, usize)> {
        let Some(scatter @ Indexing { table, .. }) = self.irregular.scatter else {
            return vec![(self.clone(), 0)];
        };
        let [batch, all, columns] = table.layout.extents;
        let mut rows = all.max(1);
        while rows > 1 && chunk::overflowing_axis(table, [batch, rows, columns], caps).is_some() {
            rows = rows.div_ceil(2);
        }
        let part = |first| {
            let table = table.window([0, first, 0], [batch, rows, columns]);
            let scatter = Some(Indexing { table, ..scatter });
            (
                Self { irregular: Irregular { scatter, ..self.irregular }, ..self.with_d(table) },
                first,
            )
        };
        (0..all).step_by(rows).map(part).collect()
    }

    /// Whether `kernel` can take A's rows through their indices itself.
    pub(super) fn gathers_in(&self, kernel: Kernel, caps: &Caps) -> bool {
        let Some(Indexing { table, .. }) = self.irregular.gather else { return false };
        let (recipe, scales) = (kernel.family.recipe(), self.weights.and_then(|x| x.a_scales));
        let factors = recipe.takes(self.factors());
        let fits = |x: Operand| chunk::overflowing_axis(x, x.layout.extents, caps).is_none();
        recipe.gathers(kernel, table, caps)
            && (factors.a, factors.parts()) == (table.ty, 1)
            && !table.layout.is_empty()
            && self.reduction.is_none()
            && self.weights.is_none_or(|weights| weights.order.is_none())
            && scales.into_iter().chain([table]).all(fits)
    }
}
