//! Every shipped configuration's maps, at every coordinate.

use std::collections::{BTreeMap, HashSet};

use super::{MAJORS, fixtures};
use crate::{
    base::{
        caps::Caps,
        numeric::ElementType::{F16, F32},
    },
    codegen::tile::{
        BlockTile, Instruction,
        audit::{Conflicts, audit},
    },
    ops::gemm::{Factors, Family, Multiply, Precision, candidates, recipe::Style},
};

/// The width of an element in shared memory.
fn shared_bits(spec: &Multiply) -> u32 {
    match spec.kernel.family {
        Family::WgslSimt | Family::CudaSimt => spec.factors.accumulator().bits(),
        _ => spec.factors.a.bits(),
    }
}

pub(super) fn audit_kernel(spec: &Multiply, tile: &BlockTile) -> Conflicts {
    let (bits, sum_bits) = (shared_bits(spec), spec.factors.accumulator().bits());
    let f16_sums = spec.factors.precision == Precision::F16Accumulation;
    let instruction = match spec.kernel.family {
        Family::WgslSimt | Family::CudaSimt => Instruction::simt(tile.output.deposit_width),
        Family::WgslCoop => Instruction::cooperative(tile.instruction[0]),
        Family::Sm70 => Instruction::volta(spec.majors, f16_sums),
        _ => Instruction::mma(tile.instruction, bits),
    };
    audit(tile, &instruction, bits, sum_bits / 8)
}

/// All that the audits of A, of B and of the output each depend on.
fn parts(spec: &Multiply, tile: &BlockTile) -> [String; 3] {
    let BlockTile { shapes, instruction, operands: [a, b], accumulators, output, .. } = tile;
    let common = (spec.kernel.family, shared_bits(spec), shapes.block, shapes.warp, instruction);
    [format!("A {a:?}"), format!("B {b:?}"), format!("{accumulators:?} {output:?}")]
        .map(|part| format!("{common:?} {part}"))
}

#[test]
fn every_element_has_one_owner_and_conflicts_are_counted() {
    let cards = fixtures::nvidia_cards().map(|(_, caps)| caps);
    let devices = Caps::wgpu_cards().into_iter().map(|(.., caps)| caps);
    let mut seen = HashSet::new();
    let mut worst: BTreeMap<(Family, u32), Conflicts> = BTreeMap::new();
    for caps in cards.into_iter().chain(devices) {
        for (family, factors) in
            Family::ALL.into_iter().flat_map(|f| Factors::all().map(move |x| (f, x)))
        {
            if family.recipe().style(factors) != Style::Tiled {
                continue;
            }
            let kernels = candidates(family, factors, &caps).unwrap_or_default();
            // The output's width decides the length of a run. The first two forms have most parts.
            let every_form = MAJORS.into_iter().flat_map(|majors| [(majors, F16), (majors, F32)]);
            let forms = [(MAJORS[0], F16), (MAJORS[3], F32)].into_iter().chain(every_form);
            for (kernel, (majors, output)) in
                kernels.into_iter().flat_map(|k| forms.clone().map(move |x| (k, x)))
            {
                let spec = Multiply::plain(kernel, factors, majors, output);
                let tile = spec.tile(&caps).unwrap();
                if parts(&spec, &tile).map(|part| seen.insert(part)) == [false; 3] {
                    continue;
                }
                println!("{kernel} {factors} {majors:?} into {output}");
                let found = audit_kernel(&spec, &tile);
                let known = worst.entry((family, shared_bits(&spec))).or_default();
                known.copies = known.copies.max(found.copies);
                known.reads = known.reads.max(found.reads);
                known.deposits = known.deposits.max(found.deposits);
                known.runs = known.runs.max(found.runs);
            }
        }
    }
    for (&(family, bits), conflicts) in &worst {
        // Four f64 are two accesses, 32 bytes apart from lane to lane.
        let two_way = bits == 64 && family == Family::WgslSimt;
        assert!(conflicts.reads <= 1 + u32::from(two_way), "{family}, {bits} bits: {conflicts:?}");
    }
    let rows =
        worst.iter().map(|((family, bits), found)| format!("{family}, {bits} bits: {found:?}\n"));
    insta::assert_snapshot!("bank_conflicts", rows.collect::<String>());
}
