//! Every family has each picture, or says why not.

use std::collections::HashSet;

use super::*;
use crate::ErrorKind;

fn subject(family: Family, ty: ElementType, column_major: [bool; 2]) -> Result<Subject> {
    let (family, precision) = (Some(family), Precision::Full);
    Subject::new(Request { kernel: None, family, ty, precision, column_major })
}

/// The labels of each row of cells, after the row's own number.
fn rows(svg: &str) -> Vec<Vec<&str>> {
    let lines = svg.lines().filter(|line| line.contains("tick end"));
    let labels = lines.map(|line| line.split("</text>").filter_map(|x| x.rsplit('>').next()));
    labels.map(|row| row.skip(1).filter(|label| !label.is_empty()).collect()).collect()
}

#[test]
fn each_picture_is_drawn_or_refused_with_a_reason() -> Result<()> {
    use Family::*;
    for family in Family::ALL.into_iter().filter(|&family| family != Cpu) {
        let ty = if family == Sm89 { ElementType::E4M3 } else { ElementType::F16 };
        let subject = subject(family, ty, [false, true])?;
        let (expected, reason) = match family {
            WgslCoop => ([true, true, false, true], "hides its lanes"),
            Sm90 => ([false, false, true, true], "TMA"),
            WgslSkinny | CudaSkinny => ([false, true, false, false], "Draw `copies` of B"),
            WgslTiny | CudaTiny => ([false; 4], "each thread loads"),
            _ => ([true; 4], ""),
        };
        let drawn = [subject.copies(0), subject.copies(1), subject.fragments(), subject.shared(0)];
        assert_eq!(drawn.each_ref().map(Result::is_ok), expected, "{family}");
        for why in drawn.into_iter().filter_map(Result::err) {
            assert!(why.kind() == ErrorKind::NotSupported && why.to_string().contains(reason));
        }
    }
    Ok(())
}

#[test]
fn hoppers_sums_and_swizzles_are_those_of_the_ptx_manual() -> Result<()> {
    for (ty, by_columns) in [ElementType::F16, ElementType::I8].into_iter().zip([true, false]) {
        let subject = subject(Family::Sm90, ty, [by_columns, true])?;
        let [sums, shared] = [subject.fragments()?, subject.shared(0)?];
        // Each warp has 16 rows, and each lane a pair of columns in every 8 by 8 of them.
        let sums = rows(&sums);
        assert_eq!([sums[0][2], sums[13][5], sums[63][15]], ["T1:0", "T22:3", "T127:7"]);
        for (line, banks) in rows(&shared)[..8].iter().enumerate() {
            let first = 4 * (line ^ 3);
            assert_eq!(banks[3], format!("{first}-{}", first + 3));
        }
    }
    Ok(())
}

#[test]
fn a_skinny_kernels_neighbours_follow_the_contiguous_axis() -> Result<()> {
    for (by_columns, [row, column]) in [(true, [1, 0]), (false, [0, 1])] {
        let subject = subject(Family::CudaSkinny, ElementType::F16, [false, by_columns])?;
        let ([_, n, k], svg) = (subject.spec.kernel.block, subject.copies(1)?);
        let rows = rows(&svg);
        assert_eq!([rows[0][0], rows[row][column]], ["T0:0", "T1:0"]);
        assert_eq!(HashSet::<&str>::from_iter(rows.concat()).len() as u32, n * k / 16);
    }
    Ok(())
}
