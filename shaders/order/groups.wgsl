// Each matrix of the batch has its own group of the rows. `routing/bands` has cut those into bands
// of the right height, and listed them behind their count. The list is bound read-only, so what is
// read from it is uniform.

fn band_count() -> u32 { return bands_read(0u)[0]; }

fn nth_band(matrix: u32, index: u32) -> Band {
    let entry = bands_read(1u + index);
    return Band(entry[0], entry[1], entry[2]);
}
