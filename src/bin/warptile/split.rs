//! The flags' words for a split of K.

use std::fmt;

use warptile::SplitK;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum SplitMode {
    /// Each slice stores its sums, and a second kernel adds them
    #[default]
    Parallel,
    /// The slices take turns to add to one copy of the sums
    Serial,
    /// Stream-K, which takes no number of slices: only the last waves' tiles are cut
    Stream,
}

impl SplitMode {
    pub fn of(split: SplitK) -> Self {
        match split {
            SplitK::Serial(_) => Self::Serial,
            SplitK::Stream => Self::Stream,
            _ => Self::Parallel,
        }
    }

    /// What these flags ask for, if they do not leave it to selection.
    pub fn split(mode: Option<Self>, slices: Option<u32>) -> Option<SplitK> {
        match mode.unwrap_or_default() {
            Self::Parallel => slices.map(SplitK::Parallel),
            Self::Serial => slices.map(SplitK::Serial),
            Self::Stream => Some(SplitK::Stream),
        }
    }

    /// `parallel:4`, `stream` or `none`.
    pub fn describe(split: SplitK) -> String {
        match split.slices() {
            _ if split == SplitK::Stream => Self::Stream.to_string(),
            1 => "none".into(),
            slices => format!("{}:{slices}", Self::of(split)),
        }
    }
}

impl fmt::Display for SplitMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parallel => "parallel",
            Self::Serial => "serial",
            Self::Stream => "stream",
        })
    }
}
