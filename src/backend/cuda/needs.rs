//! What launching a kernel takes, as a line of text. A precompiled kernel carries its own, as a later
//! release's may need something else.

use std::fmt;

use crate::codegen::source::{BoxShape, HopperLaunch, Needs};

impl Needs {
    /// The reverse of printing.
    pub(super) fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split(' ').collect();
        let ["threads", threads, "shared", bytes, ref rest @ ..] = words[..] else { return None };
        let hopper = match *rest {
            [] => None,
            ["cluster", blocks, "boxes", a, b, d] => Some(HopperLaunch {
                cluster: blocks.parse().ok().filter(|&blocks| blocks > 0)?,
                boxes: [parse_box(a)?, parse_box(b)?, parse_box(d)?],
            }),
            _ => return None,
        };
        let needs =
            Self { threads: threads.parse().ok()?, shared_bytes: bytes.parse().ok()?, hopper };
        // A later release may write a flag that we do not know.
        (needs.to_string() == line).then_some(needs)
    }
}

const BOX_FLAGS: [&str; 6] =
    ["transposed", "shrinks", "rounds", "im2col1d", "im2col2d", "im2col3d"];

fn parse_box(word: &str) -> Option<Option<BoxShape>> {
    if word == "none" {
        return Some(None);
    }
    let (along, across) = word.split(',').next()?.split_once('x')?;
    let [transposed, shrinks, rounds, images @ ..] =
        BOX_FLAGS.map(|flag| word.split(',').any(|x| x == flag));
    let extents = [along.parse().ok()?, across.parse().ok()?];
    let im2col = (1..).zip(images).find(|flag| flag.1).map(|flag| flag.0);
    Some(Some(BoxShape { transposed, extents, shrinks, rounds, im2col }))
}

fn print_box(shape: Option<BoxShape>) -> String {
    let Some(BoxShape { transposed, extents: [along, across], shrinks, rounds, im2col }) = shape
    else {
        return "none".into();
    };
    let set =
        [[transposed, shrinks, rounds], [1, 2, 3].map(|count| im2col == Some(count))].concat();
    let flags = BOX_FLAGS.into_iter().zip(set).filter(|(_, set)| *set);
    flags.fold(format!("{along}x{across}"), |word, (flag, _)| format!("{word},{flag}"))
}

impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "threads {} shared {}", self.threads, self.shared_bytes)?;
        self.hopper.map_or(Ok(()), |HopperLaunch { cluster, boxes }| {
            write!(f, " cluster {cluster} boxes {}", boxes.map(print_box).join(" "))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_whole_or_not_at_all() {
        let line = "threads 384 shared 9 cluster 2 boxes 64x8,transposed,im2col2d 32x16,shrinks,rounds none";
        let a =
            BoxShape { transposed: true, extents: [64, 8], im2col: Some(2), ..BoxShape::default() };
        let b = BoxShape { extents: [32, 16], shrinks: true, rounds: true, ..BoxShape::default() };
        let hopper = Some(HopperLaunch { cluster: 2, boxes: [Some(a), Some(b), None] });
        let needs = Needs { threads: 384, shared_bytes: 9, hopper };
        assert_eq!((Needs::parse(line), &*needs.to_string()), (Some(needs), line));

        let starts = (0..line.len()).filter_map(|end| Needs::parse(&line[..end]));
        assert!(starts.eq([Needs { hopper: None, ..needs }]));
        assert_eq!(Needs::parse(&line.replace("cluster 2", "cluster 0")), None);
        assert_eq!(Needs::parse(&line.replace("rounds", "rounds,new")), None);
    }
}
