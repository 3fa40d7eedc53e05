//! The bookkeeping of groups of rows, on the device: sorting tokens by their experts, and cutting
//! groups into a product's bands.

use self::RoutingKind::*;
use super::{Schedule, Spec, pass};
use crate::{
    base::{
        caps::Caps,
        error::{Result, ensure},
        layout::COLUMN,
        numeric::ElementType::{self, I32},
        operand::Operand,
    },
    codegen::{
        cuda::assemble,
        epilogue::{Epilogue, Input, Term},
        header::Header,
        interface::{Interface, Named, Role, Word},
        language::Language,
        source::{Needs, Source},
        wgsl::{Shader, shader},
    },
    schedule::{Tensors, Words, chunk},
};

const THREADS: u32 = 256;
/// Each expert's block reads all the choices.
const MOST_EXPERTS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RoutingKernel {
    pub kind: RoutingKind,
    pub interface: Interface,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RoutingKind {
    Sort,
    Bands,
    /// It clears the rows that no group has.
    Rest,
}

/// Each is one matrix, and `ends` and `tokens` have one row.
pub(crate) struct Routing {
    pub choices: Operand,
    pub ends: Operand,
    pub tokens: Operand,
    pub rows: Operand,
}

impl RoutingKernel {
    /// It is a part of the signature.
    pub fn name(&self) -> String {
        match self.kind {
            Sort => "route".into(),
            Bands => "bands".into(),
            Rest => format!("rest_{}", self.interface.tensor(Role::D).ty),
        }
    }

    pub fn source(&self, caps: &Caps) -> Result<Source> {
        let (Self { kind, interface }, mut header) = (self, Header::new(Language::of(caps)));
        header.interface(interface, true);
        header.constant("THREADS", THREADS);
        let text = if caps.wgsl().is_some() {
            let mut shader = Shader::new(header, interface, caps)?;
            if *kind == Sort {
                shader.bind_runs(Role::Ends);
                shader.bind_runs(Role::Indices);
            }
            let [ends, own] = match kind {
                Sort => ["", shader!("routing/sort")],
                Bands => [shader!("routing/ends"), shader!("routing/bands")],
                Rest => [shader!("routing/ends"), shader!("routing/rest")],
            };
            shader.include(&[shader!("routing/scan"), ends, own]);
            shader.text()?
        } else {
            let own = match kind {
                Sort => "routing/sort.cuh",
                Bands => "routing/bands.cuh",
                Rest => "routing/rest.cuh",
            };
            assemble(header, interface, &[own])
        };
        let needs = Needs::new(THREADS, 4 * THREADS);
        Ok(Source { name: self.name(), text, needs, instruction: None })
    }
}

impl Schedule {
    pub fn route(&Routing { choices, ends, tokens, rows }: &Routing, caps: &Caps) -> Result<Self> {
        let ([_, m, k], experts) = (choices.layout.extents, ends.layout.extents[COLUMN]);
        ensure!(
            experts <= MOST_EXPERTS && experts < caps.grid[0] as usize,
            NotSupported,
            "tokens can be routed to {MOST_EXPERTS} experts, not {experts}"
        );
        let (mut schedule, mut tensors) = (Self::default(), Tensors::new(tokens, caps));
        tensors.vectors = None;
        tensors.push_output(&Epilogue::identity(I32));
        for (role, output) in [(Role::Ends, ends), (Role::Indices, rows)] {
            tensors.push_runs(role, Input { written: true, ..output.into() });
        }
        [ends, tokens, rows].into_iter().try_for_each(|output| check_bound(output, caps))?;
        let words = [(Word::M, m), (Word::N, experts), (Word::K, k), (Word::Batches, 1)];
        schedule.push_routing(Sort, (tensors, I32), choices, (experts as u32 + 1, &words), caps)?;
        Ok(schedule)
    }

    /// Lists in `bands` those of so many groups and rows, from these `first` ones on.
    pub(super) fn list_bands(
        &mut self,
        ends: Operand,
        [first, [groups, rows]]: [[usize; 2]; 2],
        height: u32,
        bands: Operand,
        caps: &Caps,
    ) -> Result<()> {
        let mut tensors = Tensors::new(bands, caps);
        tensors.vectors = Tensors::QUADS;
        tensors.push_output(&Epilogue::identity(I32));
        let words = [
            (Word::M, rows),
            (Word::Batches, groups),
            (Word::FirstGroup, first[0]),
            (Word::FirstRow, first[1]),
            (Word::Height, height as usize),
        ];
        self.push_routing(Bands, (tensors, I32), ends, (1, &words), caps)
    }

    /// Stores zeros in the rows of the matrix `d` that lie past all these `ends`.
    pub(super) fn clear_rest(&mut self, ends: Operand, d: Operand, caps: &Caps) -> Result<()> {
        if d.layout.is_empty() {
            return Ok(());
        }
        for [origin @ [_, row, _], extents] in pass::pieces([].into_iter(), d, caps)? {
            let d = d.window(origin, extents);
            let (mut tensors, [_, m, n]) = (Tensors::new(d, caps), d.layout.extents);
            tensors.push_output(&Epilogue::identity(d.ty));
            let groups = ends.layout.extents[COLUMN];
            let words =
                [(Word::M, m), (Word::N, n), (Word::Batches, groups), (Word::FirstRow, row)];
            let blocks = caps.processors.min(caps.grid[0]).min(m as u32);
            self.push_routing(Rest, (tensors, d.ty), ends, (blocks, &words), caps)?;
        }
        Ok(())
    }

    fn push_routing(
        &mut self,
        kind: RoutingKind,
        (mut tensors, ty): (Tensors, ElementType),
        indices: Operand,
        (blocks, words): (u32, &[(Word, usize)]),
        caps: &Caps,
    ) -> Result<()> {
        check_bound(indices, caps)?;
        tensors.vectors = None;
        tensors.push_source(Named::Indices, &Epilogue::of_term(Term::Tensor(indices), I32)?);
        let interface = tensors.interface(Word::OF_ROUTING, &Epilogue::identity(ty));
        let words = Words::new(Word::OF_ROUTING, words.iter().map(|&(x, size)| (x, size as u32)));
        let spec = self.spec(Spec::Routing(RoutingKernel { kind, interface }));
        self.steps.push(tensors.step(spec, [blocks, 1, 1], words));
        Ok(())
    }
}

/// These kernels see all of their tensors at once.
fn check_bound(operand @ Operand { slot, layout, .. }: Operand, caps: &Caps) -> Result<()> {
    ensure!(
        chunk::overflowing_axis(operand, layout.extents, caps).is_none(),
        NotSupported,
        "{slot} spreads over more than the {} bytes that this device can bind",
        caps.binding_bytes
    );
    Ok(())
}
