//! The file of shapes of `--operation=convolution`.

use std::path::Path;

use anyhow::Result;
use warptile::{__cli::ConvolutionCase, ElementType};

use super::{
    sheet::{self, Row},
    values::{count, extent},
};

const COLUMNS: [&str; 5] = ["height", "width", "channels", "filters", "size"];

/// Each row's case, in `f16`.
pub fn read(path: &Path) -> Result<Vec<ConvolutionCase>> {
    sheet::read_cases(path, &COLUMNS, case)
}

fn case(row: Row<'_>) -> Result<ConvolutionCase> {
    let [height, width, channels, filters, size] = COLUMNS.map(|name| row.needed(name, extent));
    let [batch, stride, groups] = ["batch", "stride", "groups"]
        .map(|name| row.optional(name, extent).map(|x| x.unwrap_or(1)));
    Ok(ConvolutionCase {
        image: [batch?, height?, width?, channels?],
        filters: [filters?, size?],
        settings: [stride?, row.optional("pad", count)?.unwrap_or(0), groups?],
        ty: ElementType::F16,
        split: None,
    })
}
