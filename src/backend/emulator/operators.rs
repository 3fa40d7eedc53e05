//! A part of the suite for each operator's own kernels, which runs whatever the seed. Each must pass,
//! and must fail once a mistake is put in.

use super::{builder::Edit, tests::reports};
use crate::{Family, Family::*, tools::verify::Suite};

/// The part is the first of so many `parts` of the quick suite's kernels with that name.
#[track_caller]
fn assert_guarded(family: Family, (name, parts): (&str, usize), mistakes: &[Edit]) {
    let run = |edit| reports(family, edit, vec![Suite::quick().kernels(name).shard(1, parts)]);
    run(str::to_owned).for_each(|report| assert!(report.passed(), "{report}"));
    for (index, &mistake) in mistakes.iter().enumerate() {
        for report in run(mistake) {
            let (text, symptoms) = (report.to_string(), ["elements are wrong", "the kernel ended"]);
            assert!(symptoms.iter().any(|x| text.contains(x)), "mistake {index}: {text}");
        }
    }
}

#[test]
fn attention() {
    let unscrubbed: Edit = |text| text.replace("scrub(own + offset)", "{}");
    let short_window: Edit = |text| text.replace("i32(params.right) + 1", "i32(params.right)");
    assert_guarded(Sm90, ("attention/sm90_128x128x64", 2), &[unscrubbed, short_window]);
    let unmasked: Edit = |text| text.replace("if (!is_needed) return;", "if (is_needed) return;");
    assert_guarded(Sm80, ("attention/sm80_16x128x64", 2), &[unmasked]);
    assert_guarded(WgslCoop, ("attention/wgsl-coop", 4), &[short_window]);
}

#[test]
fn quantized_weights() {
    let first_scales: Edit = |text| text.replace("params.first_k + column}", "params.first_k}");
    assert_guarded(Sm75, ("quantized/sm75", 3), &[first_scales]);
    assert_guarded(Sm90, ("quantized/sm90", 4), &[]);
}

#[test]
fn convolution() {
    let unpadded: Edit = |text| text.replace("if (wanted & inside(i)) copy", "if (wanted) copy");
    assert_guarded(Sm75, ("convolution/sm75", 1), &[unpadded]);
    let same_channels: Edit = |text| text.replace("{first_channel + column.", "{column.");
    assert_guarded(Sm90, ("convolution/sm90", 2), &[same_channels]);
}

#[test]
fn groups() {
    let trusted_ends: Edit =
        |text| text.replace("return end < i32(params.first_row) ? 0 :", "return");
    assert_guarded(Sm90, ("grouped/sm90", 1), &[trusted_ends]);
}

#[test]
fn gathers_and_scatters() {
    let one_row_more: Edit =
        |text| text.replace("? params.own_rows : 0", "? params.own_rows + 1 : 0");
    assert_guarded(CudaSimt, ("maps/", 3), &[one_row_more]);
}

#[test]
fn rows() {
    let no_barrier: Edit = |text| text.replace("32] = own;\n    arch::barrier();", "32] = own;");
    assert_guarded(CudaSimt, ("rows/", 6), &[no_barrier]);
}

#[test]
fn stream_k() {
    let too_soon: Edit = |text| text.replace("arch::await_turn(flag, 1), ", "");
    assert_guarded(Sm75, ("stream-k/", 1), &[too_soon]);
}

#[test]
fn split_f32() {
    let no_low_part: Edit = |text| text.replace("run(partial, high, m, fragments, n);", "");
    assert_guarded(Sm80, ("rewritten/", 1), &[no_low_part]);
}
