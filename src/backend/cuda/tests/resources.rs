//! What a compiled kernel takes of a multiprocessor.

use crate::codegen::source::Needs;

/// From the assembler's log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Resources {
    pub registers: u32,
    pub spilled_bytes: u32,
    /// Local memory of any kind, such as an array that is indexed at run time.
    pub stack_bytes: u32,
    pub static_shared_bytes: u32,
}

impl Resources {
    pub fn parse(log: &str) -> Self {
        // Each function that was not inlined has counts of its own.
        let most = |unit: &str| {
            let numbers = log.match_indices(unit).map(|(at, _)| log[..at].rsplit(' ').next());
            numbers.filter_map(|number| number?.parse::<u32>().ok()).max()
        };
        let needed = |unit| most(unit).unwrap_or_else(|| panic!("no{unit} in the log:\n{log}"));
        Self {
            registers: needed(" registers"),
            spilled_bytes: needed(" bytes spill stores").max(needed(" bytes spill loads")),
            stack_bytes: needed(" bytes stack frame"),
            static_shared_bytes: most(" bytes smem").unwrap_or(0),
        }
    }
}

/// The limits of one multiprocessor. Volta's and Turing's have the same register file.
pub(super) struct Processor {
    pub arch: u32,
    pub warps: u32,
    blocks: u32,
    shared_bytes: u32,
}

pub(super) const V100: Processor =
    Processor { arch: 70, warps: 64, blocks: 32, shared_bytes: 96 << 10 };
pub(super) const T4: Processor =
    Processor { arch: 75, warps: 32, blocks: 16, shared_bytes: 64 << 10 };

impl Processor {
    /// How many blocks it holds at once.
    pub fn blocks_of(&self, needs: Needs, registers: u32) -> u32 {
        // Each of four schedulers has 512 registers a lane, and hands them out in eights.
        let warps = self.warps.min(4 * (512 / registers.next_multiple_of(8)));
        let by_memory = self.shared_bytes / needs.shared_bytes.max(1).next_multiple_of(256);
        self.blocks.min(warps / needs.threads.div_ceil(32)).min(by_memory)
    }
}

#[test]
fn the_scarcest_resource_limits_the_blocks() {
    assert_eq!(V100.blocks_of(Needs::new(128, 0), 168), 3);
    assert_eq!(V100.blocks_of(Needs::new(128, 0), 169), 2);
    assert_eq!(V100.blocks_of(Needs::new(128, 32 << 10), 32), 3);
    assert_eq!(T4.blocks_of(Needs::new(256, 0), 32), 4);
    assert_eq!(T4.blocks_of(Needs::new(32, 0), 32), 16);
}
