//! The mistakes that kernels are most prone to. The part of the suite that every seed has must
//! catch each one, so that no sample is too small.

use super::{builder::Edit, tests::reports};
use crate::{
    Family::{self, *},
    testing,
    tools::verify::Suite,
};

#[track_caller]
fn assert_caught(family: Family, suite: &Suite, edit: Edit, symptom: &str) {
    for report in reports(family, edit, vec![suite.clone()]) {
        assert!(!report.passed() && report.to_string().contains(symptom), "{report}");
    }
}

#[test]
fn a_wrong_test_of_an_edge() {
    let [edges, _] = &testing::essentials();
    let edit: Edit = |text| text.replace("if (row >= work.end ||", "if (row > work.end ||");
    assert_caught(Sm75, edges, edit, "just over a tile");
    let edit: Edit = |text| text.replace("if row < work.end &&", "if row <= work.end &&");
    assert_caught(WgslSimt, edges, edit, "the kernel ended");
}

#[test]
fn a_dropped_barrier_in_wgsl() {
    let [edges, _] = &testing::essentials();
    let edit: Edit =
        |text| text.replace("        workgroupBarrier();\n    }\n    multiply", "}\nmultiply");
    assert_caught(WgslSimt, edges, edit, "race with");
    let edit: Edit = |text| text.replace("workgroupBarrier();\n        a_stash", "a_stash");
    assert_caught(WgslCoop, edges, edit, "race with");
}

#[test]
fn a_matrix_read_the_wrong_way_round() {
    let [edges, _] = &testing::essentials();
    let edit: Edit = |text| text.replace("coopStoreT(", "coopStore(");
    assert_caught(WgslCoop, edges, edit, "elements are wrong");
}

#[test]
fn reading_c_when_beta_is_zero() {
    let [_, slices] = &testing::essentials();
    let edit: Edit = |text| text.replace("if (tensor.data == nullptr) span.count = 0;", "");
    assert_caught(Sm75, slices, edit, "beta = 0 over poison");
    // On wgpu the read stays within the binding, and shows only where that starts with poison.
    let edit: Edit = |text| text.replace("tensor.used ", "1u ");
    assert_caught(
        WgslTiny,
        &Suite::quick().kernels("sweep/").shard(1, 4),
        edit,
        "beta = 0 over poison",
    );
}

#[test]
fn a_slice_that_runs_past_its_end() {
    let [_, slices] = &testing::essentials();
    let edit: Edit = |text| {
        text.replace("min(params.k - min(k, params.k), params.slice_depth)", "params.slice_depth")
    };
    assert_caught(Sm75, slices, edit, "the kernel ended");
    assert_caught(WgslSkinny, slices, edit, "the kernel ended");
}
