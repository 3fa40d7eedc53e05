//! The headers of the skinny and the tiny kernels, in either language.

use super::{cuda, header::Header, language, wgsl};
use crate::{
    caps::Caps,
    error::Result,
    expr::Language,
    kernel::{Multiply, Needs, Source},
    tile::{Major, SkinnyTile, TinyTile},
};

pub(in crate::kernel) fn skinny(spec: &Multiply, tile: &SkinnyTile, caps: &Caps) -> Result<Source> {
    let (mut header, threads) = (Header::new(language(caps)), tile.patches.threads());
    header.outline(spec, threads, 1);
    header.flag("K_MAJOR", spec.majors[1] == Major::K);
    header.constant("PATCHES", tile.patches.values());
    header.constant("LAYERS", tile.layers);
    header.constant("ROWS_AT_ONCE", tile.rows_at_once);
    header.constant("OUTPUT_STEPS", spec.kernel.block[0] / tile.rows_at_once);
    let [n, k] = tile.patches.coordinate();
    header.function("patch_n", &["t", "i"], &n);
    header.function("patch_k", &["t", "i"], &k);
    header.function("thread_of", &["group", "layer"], &tile.thread);
    assemble(header, spec, [threads, tile.shared_bytes], caps)
}

pub(in crate::kernel) fn tiny(spec: &Multiply, tile: TinyTile, caps: &Caps) -> Result<Source> {
    let mut header = Header::new(language(caps));
    header.interface(&spec.interface, true);
    header.flag("K_MAJOR", spec.majors[1] == Major::K);
    header.constant("THREADS", TinyTile::THREADS);
    header.constant("LAYERS", tile.layers);
    header.constant("SHARES", tile.shares());
    let [own, layer] = tile.member();
    header.function("tile_of", &["block", "t"], &own);
    header.function("layer_of", &["t"], &layer);
    for (name, body) in ["tile_matrix", "tile_row", "tile_column"].into_iter().zip(tile.corner()) {
        header.function(name, &["tile", "tiles_m", "tiles_n"], &body);
    }
    header.function("share_offset", &["t", "row"], &tile.share_offset());
    assemble(header, spec, [TinyTile::THREADS, tile.shared_bytes(spec.sum_bytes())], caps)
}

fn assemble(
    header: Header,
    spec: &Multiply,
    [threads, shared_bytes]: [u32; 2],
    caps: &Caps,
) -> Result<Source> {
    let text = match language(caps) {
        Language::Wgsl => wgsl::streaming(header, spec, caps)?,
        Language::Cuda => cuda::streaming(header, spec),
    };
    Ok(Source {
        name: spec.name(),
        text,
        needs: Needs::new(threads, shared_bytes),
        instruction: None,
    })
}
