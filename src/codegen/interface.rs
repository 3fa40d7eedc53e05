//! What a kernel is given: tensors by role, named words, and an epilogue's scalars.
//!
//! One [`Interface`] makes both the kernel's `Params` struct and the bytes that fill it.

use std::fmt;

use super::{epilogue::Epilogue, formula::Formula};
use crate::base::{numeric::ElementType, quantized::Packing};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interface {
    /// In the order of the parameter block, as are the words and the scalars that follow them.
    pub tensors: Vec<TensorSpec>,
    pub words: &'static [Word],
    pub scalars: Vec<ElementType>,
    /// What the formula is given. If it is complex, a product's sums are its parts in alternate
    /// columns.
    pub sum: ElementType,
    pub formula: Formula,
    /// Further formulas that the kernel calls, which take no sums. They share the epilogue's list of
    /// tensors and its list of scalars.
    pub sources: Vec<(Named, Formula)>,
}

/// A formula beside the epilogue. It prints as its function's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Named {
    /// The elements of the rows that an operator works on.
    Values,
    /// The index that goes with each, or with each row of a gather or a scatter.
    Indices,
    Epsilon,
    /// The statistics that an earlier dispatch has stored.
    Stored,
    /// What is added to attention's scores, and its logits with no value.
    Mask,
    Sinks,
    /// Where its sequences lie.
    Lengths,
    QueryStarts,
    KeyStarts,
    Pages,
    /// The row of A, and that of D, for each of a product's.
    Gathered,
    Scattered,
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Values => "values_at",
            Self::Indices => "indices_at",
            Self::Epsilon => "epsilon_at",
            Self::Stored => "stored_at",
            Self::Mask => "mask_at",
            Self::Sinks => "sinks_at",
            Self::Lengths => "lengths_at",
            Self::QueryStarts => "query_starts_at",
            Self::KeyStarts => "key_starts_at",
            Self::Pages => "pages_at",
            Self::Gathered => "gathered_at",
            Self::Scattered => "scattered_at",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TensorSpec {
    pub role: Role,
    /// Never complex: a kernel takes such a tensor's real parts.
    pub ty: ElementType,
    pub access: Access,
    pub interleaved: bool,
    /// Whether its batch has several axes.
    pub nested: bool,
    /// Whether a launch may leave it unread.
    pub guarded: bool,
    /// Whether the kernel stores to it.
    pub written: bool,
    /// Whether it may lie in a buffer that is written, which wgpu must then bind alike.
    pub writable: bool,
}

/// It prints as the tensor's name in a kernel and in its signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    A,
    B,
    D,
    Input(usize),
    Partial,
    /// Two counters for each tile: the slices that have started, and that have finished.
    Turns,
    /// One for each warp that passes sums on: 1 from when they are there until they are taken.
    Flags,
    /// The columns that a reduction has chosen.
    Indices,
    /// For each row of a factor in blocks of FP8, the scale of each block.
    ScalesOfA,
    ScalesOfB,
    /// Where groups of rows end, and the list of their rows of tiles.
    Ends,
    Bands,
    Queries,
    Keys,
    Values,
    LogSumExp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// In whole, aligned vectors.
    Vector,
    /// With any strides.
    Strided,
    /// It is D itself, and is read through D's accessors.
    Output,
}

/// A `u32` of the parameter block. It prints as its field's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Word {
    M,
    N,
    K,
    /// Always 0, which no compiler can know.
    Zero,
    Batches,
    /// How many slices K has.
    Slices,
    /// How deep all but the last of them are.
    SliceDepth,
    /// How many threads share a segment of a row.
    Team,
    /// The rows of an indexed table: the first that a dispatch has, how many it has, and all of them.
    /// The first is also that of an im2col matrix.
    FirstRow,
    OwnRows,
    AllRows,
    /// With `FirstRow`, where the tail of a product with stream-K starts.
    FirstColumn,
    /// The column that a dispatch starts from in an im2col matrix or in quantised weights, and the
    /// bytes from the start of a row of those to each of its later sections.
    FirstK,
    HighAt,
    ScalesAt,
    OffsetsAt,
    /// The bits of an `i32`: the column in which the first row meets a triangle's diagonal.
    Diagonal,
    /// The first of the groups that are cut into bands, and the rows of a band.
    FirstGroup,
    Height,
    /// Attention's. M counts its queries, N a sequence's most keys, and K the width of both.
    ValueWidth,
    /// They differ from `Batches` if their queries are packed.
    Sequences,
    /// Those of a sequence, those that share their keys, and those that share a tile.
    Heads,
    Group,
    Packing,
    /// The keys that a query sees on each side of its own, and 1 if the last query has the last key.
    Left,
    Right,
    AlignsEnds,
    Pages,
    PageSize,
    /// The tiles of each unit of packed heads, and the units whose blocks run together.
    Tiles,
    Section,
    /// The part of all blocks that a dispatch has.
    FirstBlock,
    Blocks,
    /// The bits of an `f32`. The scale is divided by any cap.
    Scale,
    Cap,
    /// One of a window's numbers, for one of its four axes. Together those are one field.
    Axes(Measure, u8),
    /// Those of a pixel that one matrix of the batch reads.
    Channels,
}

/// The fields of a window's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Measure {
    Extent,
    Outputs,
    Taps,
    Stride,
    Dilation,
    Origin,
    Pitch,
}

impl Measure {
    pub const ALL: [Self; 7] = {
        use Measure::*;
        [Extent, Outputs, Taps, Stride, Dilation, Origin, Pitch]
    };
}

impl Word {
    /// Those of a batch of matrices that are summed over K: a product's, and a pass's.
    pub const OF_MATRICES: &[Self] =
        &[Self::M, Self::N, Self::K, Self::Zero, Self::Batches, Self::Slices, Self::SliceDepth];
    /// Those of a pass that gathers or scatters rows.
    pub const OF_TABLES: &[Self] = &[
        Self::M,
        Self::N,
        Self::K,
        Self::Zero,
        Self::Batches,
        Self::Slices,
        Self::FirstRow,
        Self::OwnRows,
        Self::AllRows,
    ];
    /// Those of a product by quantised weights, and of a gather from them.
    pub const OF_WEIGHTS: &[Self] = &Self::with_sections::<11>(Self::OF_MATRICES);
    pub const OF_TABLES_OF_WEIGHTS: &[Self] = &Self::with_sections::<13>(Self::OF_TABLES);
    pub const OF_TAILS: &[Self] = {
        use Word::*;
        &[M, N, K, Zero, Batches, Slices, SliceDepth, FirstRow, FirstColumn]
    };
    /// Those of an irregular product.
    pub const OF_IRREGULAR: &[Self] = {
        use Word::*;
        &[M, N, K, Zero, Batches, Slices, SliceDepth, FirstRow, OwnRows, AllRows, Diagonal]
    };
    pub const OF_IRREGULAR_WEIGHTS: &[Self] = &Self::with_sections::<15>(Self::OF_IRREGULAR);
    pub const OF_ROUTING: &[Self] = {
        use Word::*;
        &[M, N, K, Zero, Batches, FirstRow, FirstGroup, Height]
    };
    /// Those of an operator on rows, which are cut into so many `Slices`.
    pub const OF_ROWS: &[Self] =
        &[Self::M, Self::N, Self::K, Self::Zero, Self::Batches, Self::Slices, Self::Team];
    pub const OF_ATTENTION: &[Self] = {
        use Word::*;
        &[
            M, N, K, Zero, Batches, Slices, Team, FirstRow, AllRows, ValueWidth, Sequences, Heads,
            Group, Packing, Left, Right, AlignsEnds, Pages, PageSize, Tiles, Section, FirstBlock,
            Blocks, Scale, Cap,
        ]
    };

    /// Those of a kernel that slides a window. The vectors come first, where WGSL has them aligned.
    pub const OF_WINDOWS: &[Self] = &{
        use Word::*;
        let mut all = [Zero; 38];
        let (axes, rest) = all.split_at_mut(28);
        rest.copy_from_slice(&[
            M, N, K, Zero, Batches, Slices, SliceDepth, Channels, FirstRow, FirstK,
        ]);
        let mut index = 0;
        while index < axes.len() {
            axes[index] = Axes(Measure::ALL[index / 4], index as u8 % 4);
            index += 1;
        }
        all
    };

    const SECTIONS: [Self; 4] = [Self::FirstK, Self::HighAt, Self::ScalesAt, Self::OffsetsAt];

    const fn with_sections<const N: usize>(words: &[Self]) -> [Self; N] {
        let mut all = [Self::Zero; N];
        let (first, last) = all.split_at_mut(words.len());
        first.copy_from_slice(words);
        last.copy_from_slice(&Self::SECTIONS);
        all
    }

    /// Those that tell a kernel where its weights lie, with their values.
    pub fn of_packing(
        Packing { sections, first, .. }: Packing,
    ) -> impl Iterator<Item = (Self, usize)> {
        Self::SECTIONS.into_iter().zip([first, sections.high, sections.scales, sections.offsets])
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::M => "m",
            Self::N => "n",
            Self::K => "k",
            Self::Zero => "zero",
            Self::Batches => "batches",
            Self::Slices => "slices",
            Self::SliceDepth => "slice_depth",
            Self::Team => "team",
            Self::FirstRow => "first_row",
            Self::OwnRows => "own_rows",
            Self::AllRows => "all_rows",
            Self::FirstColumn => "first_column",
            Self::FirstK => "first_k",
            Self::HighAt => "high_at",
            Self::ScalesAt => "scales_at",
            Self::OffsetsAt => "offsets_at",
            Self::Diagonal => "diagonal",
            Self::FirstGroup => "first_group",
            Self::Height => "height",
            Self::ValueWidth => "value_width",
            Self::Sequences => "sequences",
            Self::Heads => "heads",
            Self::Group => "group",
            Self::Packing => "packing",
            Self::Left => "left",
            Self::Right => "right",
            Self::AlignsEnds => "aligns_ends",
            Self::Pages => "pages",
            Self::PageSize => "page_size",
            Self::Tiles => "tiles",
            Self::Section => "section",
            Self::FirstBlock => "first_block",
            Self::Blocks => "blocks",
            Self::Scale => "scale",
            Self::Cap => "cap",
            Self::Axes(Measure::Extent, _) => "extents",
            Self::Axes(Measure::Outputs, _) => "outputs",
            Self::Axes(Measure::Taps, _) => "taps",
            Self::Axes(Measure::Stride, _) => "strides",
            Self::Axes(Measure::Dilation, _) => "dilations",
            Self::Axes(Measure::Origin, _) => "origins",
            Self::Axes(Measure::Pitch, _) => "pitches",
            Self::Channels => "channels",
        })
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::A => f.write_str("a"),
            Self::B => f.write_str("b"),
            Self::D => f.write_str("d"),
            Self::Input(index) => write!(f, "input{index}"),
            Self::Partial => f.write_str("partial"),
            Self::Turns => f.write_str("turns"),
            Self::Flags => f.write_str("flags"),
            Self::Indices => f.write_str("indices"),
            Self::ScalesOfA => f.write_str("a_scales"),
            Self::ScalesOfB => f.write_str("b_scales"),
            Self::Ends => f.write_str("ends"),
            Self::Bands => f.write_str("bands"),
            Self::Queries => f.write_str("queries"),
            Self::Keys => f.write_str("keys"),
            Self::Values => f.write_str("values"),
            Self::LogSumExp => f.write_str("log_sum_exp"),
        }
    }
}

impl Interface {
    pub fn new(tensors: Vec<TensorSpec>, words: &'static [Word], epilogue: &Epilogue) -> Self {
        let scalars = epilogue.scalars.iter().map(|scalar| scalar.ty).collect();
        let (sum, formula) = (epilogue.accumulator, epilogue.formula.clone());
        Self { tensors, words, scalars, sum, formula, sources: vec![] }
    }

    /// The epilogue's formula, and the sources.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        [&self.formula].into_iter().chain(self.sources.iter().map(|(_, formula)| formula))
    }

    /// Where the tensor of this role is in the parameter block. The kernel must have one.
    pub fn position(&self, role: Role) -> usize {
        let position = self.tensors.iter().position(|tensor| tensor.role == role);
        position.unwrap_or_else(|| panic!("the kernel has no tensor {role}"))
    }

    pub fn tensor(&self, role: Role) -> TensorSpec {
        self.tensors[self.position(role)]
    }

    /// Whether the n-th input is a D whose rows are scattered, so that it is read where they go.
    pub fn is_scattered(&self, input: usize) -> bool {
        self.tensor(Role::Input(input)).access == Access::Output
            && self.sources.iter().any(|source| source.0 == Named::Scattered)
    }

    /// The tensors that its formulas read or save to.
    pub fn inputs(&self) -> impl Iterator<Item = TensorSpec> + Clone {
        self.tensors.iter().copied().filter(|tensor| matches!(tensor.role, Role::Input(_)))
    }
}
