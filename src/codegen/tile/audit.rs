//! Replays a block's data movement on the host, through the expressions that its kernel runs.

use std::collections::{HashMap, HashSet};

use super::{BlockTile, Instruction, Major, OperandTile, Read, thread_map::ThreadMap};
use crate::codegen::index::Index;

/// The worst bank conflict in each kind of shared access: 1 is none, 2 takes twice as long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Conflicts {
    pub copies: u32,
    pub reads: u32,
    pub deposits: u32,
    pub runs: u32,
}

/// Panics unless every element has one owner at each stage and arrives where it belongs.
/// An element of shared memory is `bits` wide, and a sum is `sum_bytes`.
pub(crate) fn audit(
    tile: &BlockTile,
    instruction: &Instruction,
    bits: u32,
    sum_bytes: u32,
) -> Conflicts {
    let [a, b] = [0, 1].map(|x| audit_operand(tile, instruction, x, bits));
    let [deposits, runs] = audit_output(tile, sum_bytes);
    Conflicts { copies: a[0].max(b[0]), reads: a[1].max(b[1]), deposits, runs }
}

fn eval(index: &Index, t: u32, i: u32) -> u32 {
    index.eval(&[("t", t), ("i", i)])
}

fn pairs(map: &ThreadMap) -> impl Iterator<Item = (u32, u32)> + use<> {
    let values = map.values();
    (0..map.threads()).flat_map(move |t| (0..values).map(move |i| (t, i)))
}

/// Accesses of `bytes` each are served 128 bytes' worth of lanes at a time.
fn conflict(map: &ThreadMap, bytes: u32, address: impl Fn(u32, u32) -> u32) -> u32 {
    let bytes = bytes.clamp(4, 16);
    let mut words: HashMap<_, HashSet<u32>> = HashMap::new();
    for (t, i) in pairs(map) {
        assert!(address(t, i).is_multiple_of(bytes), "a misaligned access");
        for word in address(t, i) / 4..(address(t, i) + bytes) / 4 {
            words.entry((i, t / (128 / bytes), word % 32)).or_default().insert(word);
        }
    }
    words.values().map(|words| words.len() as u32).max().unwrap()
}

fn audit_operand(tile: &BlockTile, instruction: &Instruction, x: usize, bits: u32) -> [u32; 2] {
    let OperandTile { major, vector, copies, shared, read, reads } = &tile.operands[x];
    let [rows, depth] = tile.shapes.extents(x);
    // Offsets count elements in WGSL and in plain arithmetic, and otherwise bytes.
    let unit = if *read == Read::Cooperative || tile.instruction[2] == 1 { bits } else { 8 };
    let transposes = *major != shared.major;

    // Which element lies at each bit of shared memory. The layout must be a bijection.
    let mut memory = HashMap::new();
    let (starts, address) = (copies.coordinate(), shared.address(copies));
    for (t, i) in pairs(copies) {
        let (start, offset) =
            (starts.each_ref().map(|axis| eval(axis, t, i)), eval(&address, t, i));
        assert_eq!(shared.offset(start.map(Index::from)), offset.into());
        assert!(!transposes || eval(&address, 0, i).is_multiple_of(4), "see `set_cell`");
        for j in 0..*vector {
            let [mn, k] = major.orient([j, 0]);
            let place = offset * unit + j * if transposes { shared.pitch() * unit } else { bits };
            let element = [start[0] + mn, start[1] + k];
            assert!(element[0] < rows && element[1] < depth && place < shared.size() * unit);
            assert_eq!(memory.insert(place, element), None, "two elements share a place");
        }
    }
    let elements: HashSet<_> = memory.values().collect();
    assert_eq!([elements.len(), memory.len()], [(rows * depth) as usize; 2]);
    assert_eq!(copies.threads(), tile.threads);

    // Each register must receive the element that the instruction expects in it.
    let fragments = tile.shapes.fragments(instruction, x);
    let (expected, read_address) = (fragments.coordinate(), shared.address(reads));
    let per_read = fragments.values() / reads.values();
    // Narrow elements travel in whole words, so the first of each stands for the rest.
    let sampled = pairs(&fragments).filter(|(_, value)| bits >= 16 || value % (32 / bits) == 0);
    for (t, value) in sampled {
        let (i, j) = (value / per_read, value % per_read);
        let start = |t| eval(&read_address, t, i) * unit;
        let place = match read {
            Read::Vector(_) => start(t) + j * bits,
            Read::Cooperative => {
                let size = tile.instruction[0];
                let [along, across] = major.orient([j / size, j % size]);
                start(t) + (along + across * shared.pitch()) * bits
            }
            Read::Ldmatrix => {
                let (block, bit) = (j * bits / 32, j * bits % 32);
                let (rows, g, q) = (t / 32 * 32 + 8 * block, t % 32 / 4, t % 4);
                match major {
                    Major::K => start(rows + g) + 32 * q + bit,
                    Major::Mn => start(rows + 2 * q + bit / 16) + 16 * g,
                }
            }
        };
        assert_eq!(memory[&place], expected.each_ref().map(|axis| eval(axis, t, value)));
    }

    let bytes = |address: &Index, t, i| eval(address, t, i) * unit / 8;
    let copy_bytes = if transposes { bits } else { vector * bits } / 8;
    let read_conflict = match read {
        Read::Vector(width) => conflict(reads, width * bits / 8, |t, i| bytes(&read_address, t, i)),
        Read::Ldmatrix => conflict(reads, 16, |t, i| bytes(&read_address, t, i)),
        // The driver hides which lane reads what.
        Read::Cooperative => 0,
    };
    [conflict(copies, copy_bytes, |t, i| bytes(&address, t, i)), read_conflict]
}

fn audit_output(tile: &BlockTile, sum_bytes: u32) -> [u32; 2] {
    let output = &tile.output;
    let cooperative = tile.operands[0].read == Read::Cooperative;
    let width = if cooperative { tile.instruction[1] } else { output.deposit_width };
    let (held, first, stored_at) =
        (tile.accumulators.coordinate(), output.accumulator(), output.coordinate());
    let [deposit_at, run_at] = [&output.deposits, &output.runs].map(|map| output.address(map));

    let mut stored = HashSet::new();
    for step in 0..output.steps() {
        let in_step = |index: &Index, t, i| index.eval(&[("step", step), ("t", t), ("i", i)]);
        let mut slab = HashMap::new();
        for (t, i) in pairs(&output.deposits) {
            for j in 0..output.deposit_width {
                let place = eval(&deposit_at, t, i) + j / width * output.pitch + j % width;
                let element = held.each_ref().map(|axis| eval(axis, t, in_step(&first, t, i) + j));
                assert!(place < output.size() && slab.insert(place, element).is_none());
            }
        }
        for (t, i) in pairs(&output.runs) {
            let [row, column] = stored_at.each_ref().map(|axis| in_step(axis, t, i));
            assert!(column.is_multiple_of(output.run));
            for j in 0..output.run {
                for layer in 0..output.layers {
                    let place = layer * output.layer_size() + eval(&run_at, t, i) + j;
                    assert_eq!(slab[&place], [row, column + j]);
                }
                assert!(row < tile.shapes.block[0] && column + j < tile.shapes.block[1]);
                assert!(stored.insert([row, column + j]), "an output has two owners");
            }
        }
    }
    assert_eq!(stored.len() as u32, tile.shapes.block[0] * tile.shapes.block[1]);

    let count =
        |map, at, width: u32| conflict(map, width * sum_bytes, |t, i| eval(at, t, i) * sum_bytes);
    let deposits = if cooperative { 0 } else { count(&output.deposits, &deposit_at, width) };
    [deposits, count(&output.runs, &run_at, output.run)]
}
