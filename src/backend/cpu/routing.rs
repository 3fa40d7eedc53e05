//! Sorting tokens by their experts, and cutting groups into bands.

use super::{
    Cpu,
    epilogue::{Addends, Epilogue},
    memory::{Locked, Scratch},
};
use crate::{
    base::error::{Result, try_vec},
    codegen::interface::{Named, Role, Word::*},
    ops::routing::{RoutingKernel, RoutingKind::*},
};

impl Cpu {
    pub(super) fn route(&self, spec: &RoutingKernel, locked: &Locked) -> Result<()> {
        let words = &locked.dispatch.params.words;
        let [m, n, k, groups, first_group, first_row, height] =
            words.get([M, N, K, Batches, FirstGroup, FirstRow, Height]);
        let source = Epilogue::named(self.simd, Named::Indices, &spec.interface, locked);
        let store = |role, values: &[u32], pitch| {
            let to =
                locked.matrix(role).window([0; 3], [values.len() / usize::max(pitch, 1), pitch]);
            // SAFETY: it is held for writing, and there is no other thread.
            unsafe { to.store(self.simd, values, pitch) };
        };
        Scratch::with(|Scratch { sums, registers, .. }| {
            let extents = if spec.kind == Sort { [m, k] } else { [1, first_group + groups] };
            // SAFETY: it saves nothing.
            let given = unsafe { source.evaluate::<i32>([0; 3], extents, sums, registers) }?;
            let ends =
                given.iter().map(|end| (*end.max(&0) as usize).saturating_sub(first_row).min(m));
            match spec.kind {
                Sort => {
                    let [ends, tokens, rows] = sort(given, k, n)?;
                    store(Role::Ends, &ends, n);
                    store(Role::D, &tokens, m * k);
                    store(Role::Indices, &rows, k);
                }
                Bands => store(Role::D, bands(ends, first_group, height).as_flattened(), 4),
                Rest => {
                    let (first, matrix) = (ends.max().unwrap_or(0), locked.matrix(Role::D));
                    let none = Addends { matrix, origin: [0; 3], count: 0, below: 0 };
                    let epilogue = Epilogue::new(self.simd, &spec.interface, locked);
                    if first < m {
                        // SAFETY: there is no other thread.
                        unsafe { epilogue.finish(none, [0, first, 0], [m - first, n], registers) }?;
                    }
                }
            }
            Ok(())
        })
    }
}

/// The ends, each row's token, and each choice's row.
fn sort(choices: &[i32], each: usize, experts: usize) -> Result<[Vec<u32>; 3]> {
    let expert_of = |choice: &i32| usize::try_from(*choice).ok().filter(|&own| own < experts);
    let mut next = vec![0; experts + 1];
    choices.iter().filter_map(expert_of).for_each(|expert| next[expert + 1] += 1);
    (0..experts).for_each(|expert| next[expert + 1] += next[expert]);
    let [mut tokens, mut rows] = [try_vec(choices.len())?, try_vec(choices.len())?];
    [&mut tokens, &mut rows].into_iter().for_each(|all| all.fill(u32::MAX));
    for (index, choice) in choices.iter().enumerate() {
        let Some(expert) = expert_of(choice) else { continue };
        (tokens[next[expert] as usize], rows[index]) = ((index / each) as u32, next[expert]);
        next[expert] += 1;
    }
    next.pop();
    Ok([next, tokens, rows])
}

/// Their count, and then each one's group, first row and end.
fn bands(ends: impl Iterator<Item = usize>, first_group: usize, height: usize) -> Vec<[u32; 4]> {
    let (mut bands, mut start) = (vec![[0; 4]], 0);
    for (group, end) in ends.enumerate() {
        if let Some(group) = group.checked_sub(first_group) {
            bands.extend(
                (start..end).step_by(height).map(|row| [group, row, end, 0].map(|x| x as u32)),
            );
        }
        start = start.max(end);
    }
    bands[0][0] = bands.len() as u32 - 1;
    bands
}
