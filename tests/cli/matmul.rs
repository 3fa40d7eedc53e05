//! `warptile matmul`: shapes, the epilogue and types.

use warptile::{Complex, f16};

use crate::Folder;

/// A is 2 × 3, B is 3 × 2, and their product is [[4, -1], [10, -1]].
fn small() -> Folder {
    let folder = Folder::new();
    folder.floats("a.npy", "(2, 3)", &[1., 2., 3., 4., 5., 6.]);
    folder.floats("b.npy", "(3, 2)", &[1., 0., 0., 1., 1., -1.]);
    folder
}

#[test]
fn matrices_and_their_transposes() {
    let folder = small();
    assert!(folder.matmul("").contains("d.npy: (2, 2) f32, by cpu_"));
    assert_eq!(folder.d(), (vec![2, 2], vec![4f32, -1., 10., -1.]));
    folder.succeeds("matmul b.npy a.npy --trans-a --trans-b -o d.npy");
    assert_eq!(folder.d(), (vec![2, 2], vec![4f32, 10., -1., -1.]));
    folder.fails("matmul a.npy a.npy -o d.npy", "3 and 2, differ (transposing B would fit");
}

#[test]
fn the_whole_epilogue() {
    let folder = small();
    folder.floats("c.npy", "(2, 1)", &[10., 20.]);
    folder.npy("bias.npy", "<f8", "(2,)", &[0.5f64, -8.]);
    folder.matmul("--alpha -2 --c c.npy --beta 0.5 --bias bias.npy");
    assert_eq!(folder.d::<f32>().1, [-2.5, -1., -9.5, 4.]);
    folder.matmul("--alpha -2 --c c.npy --bias bias.npy --activation relu");
    assert_eq!(folder.d::<f32>().1, [2.5, 4., 0.5, 14.]);
    folder.matmul("--activation gelu");
    assert!((folder.d::<f32>().1[1] + 0.158_655_25).abs() < 1e-6);

    folder.floats("c.npy", "()", &[f32::NAN]);
    folder.matmul("--c c.npy --beta 0");
    assert_eq!(folder.d::<f32>().1, [4., -1., 10., -1.]);
    folder.matmul_fails("--beta 2", "--c <FILE>");
    folder.matmul_fails("--bias a.npy", "(2, 3), which does not broadcast to D's (2, 2)");
}

#[test]
fn vectors_lose_their_axis_before_the_bias_is_added() {
    let folder = small();
    folder.floats("v.npy", "(3,)", &[1., 10., 100.]);
    folder.floats("bias.npy", "(2,)", &[0.25, 0.5]);
    folder.succeeds("matmul a.npy v.npy --bias bias.npy -o d.npy");
    assert_eq!(folder.d(), (vec![2], vec![321.25f32, 654.5]));
    folder.succeeds("matmul v.npy b.npy --bias bias.npy -o d.npy");
    assert_eq!(folder.d(), (vec![2], vec![101.25f32, -89.5]));
    folder.succeeds("matmul v.npy v.npy -o d.npy");
    assert_eq!(folder.d(), (vec![], vec![10101f32]));
    folder.fails("matmul d.npy v.npy -o d.npy", "a scalar goes in --alpha");
}

#[test]
fn batch_axes_broadcast_in_any_order_of_storage() {
    let folder = Folder::new();
    folder.floats("a.npy", "(2, 1, 1, 2) F", &[1., 3., 2., 4.]);
    folder.floats("b.npy", "(3, 2, 1)", &[1., 0., 0., 1., 10., 10.]);
    folder.floats("c.npy", "(2, 1, 1, 1)", &[100., 200.]);
    folder.matmul("--c c.npy");
    assert_eq!(folder.d(), (vec![2, 3, 1, 1], vec![101f32, 102., 130., 203., 204., 270.]));

    folder.floats("a.npy", "(2, 3, 1, 2)", &[1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12.]);
    folder.succeeds("matmul a.npy a.npy --trans-b -o d.npy");
    assert_eq!(folder.d(), (vec![2, 3, 1, 1], vec![5f32, 25., 61., 113., 181., 265.]));
    folder.floats("b.npy", "(2, 2, 1)", &[0.; 4]);
    folder.matmul_fails("", "batch axes do not broadcast");
}

#[test]
fn empty_axes() {
    let folder = Folder::new();
    folder.floats("a.npy", "(2, 0)", &[]);
    folder.floats("b.npy", "(0, 1)", &[]);
    folder.floats("bias.npy", "(1,)", &[7.]);
    folder.matmul("--bias bias.npy");
    assert_eq!(folder.d(), (vec![2, 1], vec![7f32, 7.]));

    folder.floats("a.npy", "(1000000, 1, 0, 0)", &[]);
    folder.floats("b.npy", "(1000000, 0, 5)", &[]);
    folder.matmul("");
    assert_eq!(folder.d::<f32>(), (vec![1_000_000, 1_000_000, 0, 5], vec![]));
    folder.floats("a.npy", "(1000000, 1, 1000000, 0)", &[]);
    folder.matmul_fails("", "no room for D");
}

#[test]
fn mixed_types_are_promoted() {
    let folder = Folder::new();
    folder.npy("a.npy", "<f2", "(1, 2)", &[1.5, 2.].map(f16::from_f32));
    folder.npy("b.npy", "|i1", "(2,)", &[2i8, -4]);
    folder.matmul("");
    assert_eq!(folder.d::<f16>().1, [f16::from_f32(-5.)]);
    folder.floats("b.npy", "(2,)", &[4096., 0.25]);
    folder.matmul("");
    assert_eq!(folder.d::<f32>().1, [6144.5]);
    folder.npy("b.npy", "<f8", "(2,)", &[1e100f64, 0.]);
    folder.matmul("");
    assert_eq!(folder.d::<f64>().1, [1.5 * 1e100]);
    assert!(folder.matmul("--type f16").contains("1 of B's 2 values do not fit f16"));
    assert_eq!(folder.d::<f16>().1, [f16::INFINITY]);
}

#[test]
fn bf16_is_rounded_and_then_written_as_f32() {
    let folder = Folder::new();
    folder.floats("a.npy", "(2,)", &[256., 1.001]);
    folder.floats("b.npy", "(2,)", &[1., 1.]);
    folder.matmul("--type bf16");
    assert_eq!(folder.d::<f32>().1, [256.]);
    folder.matmul("--type bf16 --out-type f32");
    assert_eq!(folder.d::<f32>().1, [257.]);
    folder.matmul_fails("--type bf16 --precision tf32", "is for f32");
}

#[test]
fn narrow_integers_are_exact_in_i32() {
    let folder = Folder::new();
    folder.npy("a.npy", "|u1", "(1, 3)", &[255u8, 1, 0]);
    folder.npy("b.npy", "|i1", "(3, 1)", &[-128i8, 3, 1]);
    folder.npy("bias.npy", "<i8", "(1,)", &[2_000_000_000i64]);
    folder.matmul("--bias bias.npy");
    assert_eq!(folder.d::<i32>().1, [1_999_967_363]);
    folder.matmul("--out-type s8");
    assert_eq!(folder.d::<i8>().1, [-128]);
    assert!(folder.matmul("--alpha 0.5").contains("D is rounded to i32"));
    assert_eq!(folder.d::<i32>().1, [-16318]);

    assert!(folder.matmul("--type u4,i4").contains("1 of A's 3 values do not fit u4"));
    assert_eq!(folder.d::<i32>().1, [15 * -8 + 3]);
    folder.matmul("--type i4 --out-type i4");
    assert_eq!(folder.d::<i8>().1, [-8]);
    folder.matmul("--type b1");
    assert_eq!(folder.d::<i32>().1, [2]);
}

#[test]
fn wide_integers_and_bool_go_through_f64() {
    let folder = Folder::new();
    folder.npy("a.npy", "<i8", "(3,)", &[1i64 << 50, -3, 9]);
    folder.npy("b.npy", "|b1", "(3,)", &[true, true, false]);
    assert!(folder.matmul("").contains("A is i64, so the product is computed in f64"));
    assert_eq!(folder.d::<f64>().1, [2f64.powi(50) - 3.]);

    folder.npy("a.npy", "<u8", "(3,)", &[u64::MAX, 0, 0]);
    folder.matmul_fails("", "A holds the u64 18446744073709551615");
    folder.matmul("--type f64");
    assert_eq!(folder.d::<f64>().1, [2f64.powi(64)]);
    folder.npy("c.npy", "<i8", "()", &[(1i64 << 53) + 1]);
    folder.fails("matmul b.npy b.npy --c c.npy -o d.npy", "C holds the i64 9007199254740993");
}

#[test]
fn integer_sums_that_may_not_be_exact_get_a_note() {
    let folder = Folder::new();
    let notes = || folder.succeeds("matmul a.npy a.npy -o d.npy").err;
    folder.npy("a.npy", "<i4", "(2,)", &[1i32 << 26, 1]);
    assert!(!notes().contains("outgrows"));
    folder.npy("a.npy", "<i4", "(2,)", &[1i32 << 27, 1]);
    assert!(notes().contains("outgrows 2^53, it is rounded"));
    folder.npy("a.npy", "|u1", "(40000,)", &[200u8; 40_000]);
    assert!(!notes().contains("outgrows"));
    folder.npy("a.npy", "|u1", "(40000,)", &[255u8; 40_000]);
    assert!(notes().contains("outgrows i32, it wraps"));
}

#[test]
fn scales_and_terms_never_overflow_d_in_silence() {
    let folder = Folder::new();
    folder.npy("a.npy", "|i1", "(1, 1)", &[100i8]);
    folder.npy("b.npy", "|i1", "(1,)", &[100i8]);
    folder.npy("wide.npy", "<i8", "()", &[-1i64 << 40]);
    folder.npy("full.npy", "<i4", "()", &[i32::MAX]);
    for (flags, expected) in [
        ("--bias wide.npy", 1e4 - 2f64.powi(40)),
        ("--bias full.npy", 1e4 + f64::from(i32::MAX)),
        ("--c b.npy --beta -1e9", 1e4 - 1e11),
        ("--alpha 1e6 --type i8", 1e10),
    ] {
        assert!(folder.matmul(flags).contains("so D is f64"), "{flags}");
        assert_eq!(folder.d::<f64>().1, [expected], "{flags}");
        assert!(folder.matmul(&format!("{flags} --out-type i32")).contains("could outgrow i32"));
    }
    assert!(!folder.matmul("--alpha 2e5 --c full.npy --beta 0").contains("note"));
    assert_eq!(folder.d::<i32>().1, [2_000_000_000]);

    folder.floats("bias.npy", "()", &[1e5]);
    assert!(folder.matmul("--type f16 --bias bias.npy").contains("too large for f16"));
    folder.floats("bias.npy", "()", &[f32::NEG_INFINITY]);
    assert!(!folder.matmul("--type f16 --bias bias.npy").contains("note"));
}

#[test]
fn complex_factors_scales_and_terms() {
    let (folder, z) = (Folder::new(), Complex::<f32>::new);
    folder.npy("a.npy", "<c8", "(2,)", &[z(1., 2.), z(0., -1.)]);
    folder.npy("b.npy", ">c8", "(2,)", &[3f32, 1., 2., 0.].map(f32::to_be_bytes));
    for (flags, expected) in [
        ("", z(1., 5.)),
        ("--conj-a", z(5., -3.)),
        ("--conj-b --alpha -1j", z(3., -5.)),
        ("--conj-a --conj-b --alpha (2+1j)", z(7., -9.)),
    ] {
        folder.matmul(flags);
        assert_eq!(folder.d::<Complex<f32>>().1, [expected], "{flags}");
    }
    folder.matmul_fails("--type f32", "f32 would lose its imaginary parts");
    folder.matmul_fails("--out-type f32", "D is complex");
    folder.matmul_fails("--activation relu", "is for real numbers");
    folder.matmul_fails("--alpha 1+", "not a number like");

    folder.npy("b.npy", "<f8", "(2,)", &[1e100f64, 0.]);
    folder.matmul("");
    assert_eq!(folder.d::<Complex<f64>>().1, [Complex::new(1e100, 2e100)]);
    folder.floats("a.npy", "(2,)", &[0., 0.]);
    folder.floats("c.npy", "()", &[2.]);
    folder.succeeds("matmul a.npy a.npy --c c.npy --beta 1-3i -o d.npy");
    assert_eq!(folder.d::<Complex<f32>>().1, [z(2., -6.)]);
}

#[test]
fn fp8_saturates_and_is_written_as_f32() {
    let folder = Folder::new();
    folder.floats("a.npy", "(2,)", &[1000., 17.5]);
    folder.floats("b.npy", "(2,)", &[0.25, 1.]);
    assert!(folder.matmul("--type e4m3,e5m2").contains("1 of A's 2 values do not fit e4m3"));
    assert_eq!(folder.d::<f32>().1, [112. + 18.]);
    folder.matmul("--type e4m3 --out-type e5m2");
    assert_eq!(folder.d::<f32>().1, [128.]);
}

#[test]
fn the_split_and_the_kernel_can_be_forced() {
    let folder = Folder::new();
    folder.floats("a.npy", "(3000,)", &[1.; 3000]);
    folder.floats("b.npy", "(3000,)", &[2.; 3000]);
    for mode in ["parallel", "serial"] {
        let notes = folder.matmul(&format!("--split-k 3 --split-k-mode {mode} --activation relu"));
        assert!(notes.contains(&format!("(split-K {mode}:3)")), "{notes}");
        assert_eq!(folder.d::<f32>().1, [6000.]);
    }
    folder.matmul_fails("--split-k 0", "0 is not in 1..");
    folder.matmul_fails("--split-k-mode serial", "--split-k <N>");
    folder.matmul_fails("--kernel sm80_64x64x32_32x32_3", "runs on cuda, not on cpu");
}
