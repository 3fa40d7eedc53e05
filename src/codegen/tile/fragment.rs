//! Which lane of a warp holds which element of a multiply instruction's operands.

use super::{
    Major,
    thread_map::{ThreadMap, mode, split},
};

/// A warp-wide multiply-add. Its maps take `(lane, element)`, with elements in register order.
#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    /// M, N and K.
    pub shape: [u32; 3],
    /// To `(m, k)` and to `(n, k)`.
    pub operands: [ThreadMap; 2],
    /// To `(m, n)`.
    pub accumulators: ThreadMap,
    pub volta: bool,
}

impl Instruction {
    /// Any `mma.sync` from Turing on. Its operands are blocks of eight rows by four registers, of
    /// which lane `4g + q` holds register `q` of row `g`.
    pub fn mma(shape @ [m, n, k]: [u32; 3], bits: u32) -> Self {
        let packed = (32 / bits).max(1);
        let operand = |rows: u32| ThreadMap {
            thread: vec![mode(4, [0, packed]), mode(8, [1, 0])],
            value: vec![
                mode(packed, [0, 1]),
                mode(rows / 8, [8, 0]),
                mode(k / (4 * packed), [0, 4 * packed]),
            ],
        };
        let accumulators = ThreadMap {
            thread: vec![mode(4, [0, 2]), mode(8, [1, 0])],
            value: vec![mode(2, [0, 1]), mode(m / 8, [8, 0])],
        };
        Self { shape, operands: [m, n].map(operand), accumulators, volta: false }
    }

    /// Eight of Volta's `m8n8k4`, as one 32 × 32 × 8 step.
    ///
    /// Each multiplies four independent 8 × 8 × 4 tiles, one per quad pair (lanes `4p..4p+4` and
    /// those 16 above). The pairs form a 2 × 2 grid, and 2 × 2 instructions interleave in steps of
    /// four rows and columns, so that a lane's operands are two 16-byte vectors in either layout.
    pub fn volta(majors: [Major; 2], f16_accumulators: bool) -> Self {
        let operand = |major, pairs: [u32; 2]| {
            let (lane, vector, second) = match major {
                Major::K => ([1, 0], [0, 1], [4, 0]),
                Major::Mn => ([0, 1], [1, 0], [0, 4]),
            };
            let pairs = pairs.map(|step| mode(2, [step, 0]));
            ThreadMap {
                thread: vec![mode(4, lane), pairs[0], pairs[1], mode(2, [16, 0])],
                value: vec![mode(8, vector), mode(2, second)],
            }
        };
        let quad = if f16_accumulators {
            ThreadMap { thread: vec![mode(4, [1, 0])], value: vec![mode(4, [0, 1])] }
        } else {
            ThreadMap {
                thread: vec![mode(2, [1, 0]), mode(2, [0, 2])],
                value: vec![mode(2, [0, 1]), mode(2, [2, 0])],
            }
        };
        Self {
            shape: [32, 32, 8],
            operands: [operand(majors[0], [8, 0]), operand(majors[1], [0, 8])],
            accumulators: quad.repeated(
                &[mode(2, [8, 0]), mode(2, [0, 8]), mode(2, [16, 0])],
                &[mode(2, [0, 16]), mode(2, [4, 0]), mode(2, [0, 4])],
            ),
            volta: true,
        }
    }

    /// A 16 × 32 outer product in plain arithmetic. Lanes are 4 tall by 8 wide. Each has four
    /// adjacent rows, and four columns in runs of `width`, so that a row of lanes reads one line.
    pub fn simt(width: u32) -> Self {
        let a = ThreadMap {
            thread: vec![mode(8, [0, 0]), mode(4, [4, 0])],
            value: vec![mode(4, [1, 0])],
        };
        let b = ThreadMap {
            thread: vec![mode(8, [width, 0]), mode(4, [0, 0])],
            value: vec![mode(width, [1, 0]), mode(4 / width, [8 * width, 0])],
        };
        let accumulators = ThreadMap {
            thread: vec![mode(8, [0, width]), mode(4, [4, 0])],
            value: vec![mode(width, [0, 1]), mode(4 / width, [0, 8 * width]), mode(4, [1, 0])],
        };
        Self { shape: [16, 32, 1], operands: [a, b], accumulators, volta: false }
    }

    /// A cooperative matrix hides its lanes, so the whole subgroup counts as one thread.
    pub fn cooperative(size: u32) -> Self {
        let matrix =
            ThreadMap { thread: vec![], value: vec![mode(size, [0, 1]), mode(size, [1, 0])] };
        let operands = [matrix.clone(), matrix.clone()];
        Self { shape: [size; 3], operands, accumulators: matrix, volta: false }
    }
}

/// The 16-byte rows that lanes must name for `ldmatrix.x4` to fill `fragments`, four registers at a
/// time: lane `8j + r` names row `r` of the block that goes to register `j`.
pub(super) fn ldmatrix_rows(fragments: &ThreadMap, major: Major, bits: u32) -> ThreadMap {
    let (_, registers) = split(&fragments.value, 32 / bits);
    let (four, value) = split(&registers, 4);
    let (_, warps) = split(&fragments.thread, 32);
    ThreadMap { thread: [vec![mode(8, major.orient([0, 1]))], four, warps].concat(), value }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(map: &ThreadMap, lane: u32, count: u32) -> Vec<[u32; 2]> {
        let at = |i| map.coordinate().map(|axis| axis.eval(&[("t", lane), ("i", i)]));
        (0..count).map(at).collect()
    }

    #[test]
    fn lane_22_holds_what_the_ptx_manual_says() {
        let turing = Instruction::mma([16, 8, 8], 16);
        assert_eq!(held(&turing.operands[0], 22, 4), [[5, 4], [5, 5], [13, 4], [13, 5]]);
        assert_eq!(held(&turing.operands[1], 22, 2), [[5, 4], [5, 5]]);
        assert_eq!(held(&turing.accumulators, 22, 4), [[5, 4], [5, 5], [13, 4], [13, 5]]);
        let bytes = Instruction::mma([8, 8, 16], 8);
        assert_eq!(held(&bytes.operands[0], 22, 4), [[5, 8], [5, 9], [5, 10], [5, 11]]);
        let tf32 = Instruction::mma([16, 8, 8], 32);
        assert_eq!(held(&tf32.operands[0], 22, 4), [[5, 2], [13, 2], [5, 6], [13, 6]]);

        // Quad pair 1 has its rows 4 and 6 at 24 and 26, and its columns 6 and 7 at 18 and 19.
        let volta = Instruction::volta([Major::K; 2], false);
        let sums = [[24, 2], [24, 3], [26, 2], [26, 3], [24, 18], [24, 19], [26, 18], [26, 19]];
        assert_eq!(held(&volta.accumulators, 22, 8), sums);
        assert_eq!(held(&volta.operands[0], 22, 2), [[26, 0], [26, 1]]);
    }
}
