//! Kernels of one's own, and plans for cards that are not there.

use warptile::{
    Device, E4M3, ErrorKind::*, Family, Gemm, Kernel, Layout, Result, SplitK, Tensor, f16,
};

use crate::{cpu, errors::assert_refused};

#[test]
fn can_implement_gives_the_reasons_of_cutlass() -> Result<()> {
    let device = Device::options().stand_in("a100").open()?;
    let (x, d) =
        (Tensor::<i8>::zeros(&device, [65, 64])?, Tensor::<i32>::zeros(&device, [64, 64])?);
    let kernel: Kernel = "sm80_64x64x128_32x32_4".parse()?;
    let ask = |a: Layout, b: Layout, kernel| {
        Gemm::new(x.view_as(a)?, x.view_as(b)?).can_implement(kernel, &d)
    };
    let (rows, columns) = (Layout::row_major([64, 64]), Layout::column_major([64, 64]));

    ask(rows, columns, kernel)?;
    assert_refused(ask(rows.with_offset(8), columns, kernel), MisalignedOperand, "A's offset");
    assert_refused(ask(rows, rows, kernel), InvalidLayout, "B is not contiguous along K");
    let grouped = Layout::column_major_interleaved([64, 64], 32)?;
    assert_refused(ask(grouped, columns, kernel), InvalidLayout, "A is not contiguous");
    assert_refused(
        ask(Layout::row_major([64, 32]), columns, kernel),
        InvalidProblem,
        "inner sizes",
    );
    for (name, why) in [
        ("sm80_256x256x128_64x64_8", "shared memory"),
        ("sm80_64x64x128_32x32_4_i16x8x8", "not [16, 8, 8]"),
        ("sm80_64x64x128_128x32_4", "must fit in its block"),
        ("sm70_64x64x32_32x32_2", "no i8 instruction"),
        ("wgsl-simt_32x32x32_16x32_2", "runs on wgpu"),
    ] {
        assert_refused(ask(rows, columns, name.parse()?), NotSupported, why);
    }
    let zero = Kernel::new(Family::Sm80, [64, 64, 128], [32, 0, 128], 4);
    assert_refused(ask(rows, columns, zero), NotSupported, "from 1 to");
    let bytes = Tensor::<E4M3>::zeros(&device, [64, 64])?;
    let halves = "sm80_64x64x64_32x32_4".parse()?;
    assert_refused(
        Gemm::new(&bytes, bytes.t()).can_implement(halves, &d),
        NotSupported,
        "multiplies f16",
    );

    // Neither reason of layout stops the product.
    let plan =
        Gemm::new(x.view_as(rows.with_offset(8))?, x.view_as(rows)?).kernel(kernel).plan(&d)?;
    assert_eq!(plan.workspace_bytes(), 2 * 64 * 64);
    Ok(())
}

#[test]
fn can_implement_sees_what_the_output_needs() -> Result<()> {
    let device = Device::options().stand_in("h100").open()?;
    let x = Tensor::<f16>::zeros(&device, [256, 256])?;
    let (gemm, kernel) = (Gemm::new(&x, x.t()), "sm90_128x160x64_128x160_6".parse()?);
    gemm.can_implement(kernel, &x)?;
    let wide = Tensor::<f32>::zeros(&device, [256, 256])?;
    assert_refused(gemm.can_implement(kernel, &wide), NotSupported, "shared memory");
    Ok(())
}

#[test]
fn a_stand_in_prints_every_kernel_of_a_plan_and_runs_none() -> Result<()> {
    for card in ["t4", "m2-metal"] {
        let device = Device::options().stand_in(card).open()?;
        let (x, mut d) =
            (Tensor::<f16>::zeros(&device, [64, 512])?, Tensor::<f16>::zeros(&device, [64, 64])?);
        let gemm = Gemm::new(&x, x.t()).split_k(SplitK::Parallel(2));
        let plan = gemm.plan(&d)?;
        let [product, sum] = &plan.source()?[..] else { panic!("{plan}") };
        assert!(
            product.name.starts_with(&plan.kernel().to_string()) && sum.name == "reduce_f32_f16"
        );
        // Only the second kernel has the epilogue.
        let activated = gemm.clone().activation(warptile::Activation::Silu).plan(&d)?.source()?;
        assert!(activated[0] == *product && activated[1].text != sum.text);
        assert_refused(gemm.run(&mut d), Unavailable, "cannot run");
    }
    let x = Tensor::<f32>::zeros(&cpu(), [1])?;
    assert_refused(Gemm::new(&x, &x).plan(&x)?.source(), NotSupported, "no kernel source");
    assert_refused(Device::options().stand_in("voodoo").open(), Unavailable, "h100");
    Ok(())
}

#[test]
fn a_kernel_is_parsed_from_its_name() -> Result<()> {
    let plain = Kernel::new(Family::WgslCoop, [128, 96, 64], [32, 48, 64], 3);
    let sliced = Kernel::new(Family::Sm80, [64, 32, 64], [32, 32, 16], 2);
    for (kernel, name) in [
        (plain, "wgsl-coop_128x96x64_32x48_3"),
        (plain.with_band(4096), "wgsl-coop_128x96x64_32x48_3_b4096"),
        (sliced, "sm80_64x32x64_32x32x16_2"),
        (sliced.with_instruction([16, 8, 8]).with_band(1), "sm80_64x32x64_32x32x16_2_i16x8x8_b1"),
    ] {
        assert_eq!((kernel.to_string(), name.parse::<Kernel>()?), (name.into(), kernel));
    }
    for end in ["_", "_b0", "_i16x8", "_z3", "_é"] {
        assert_refused(
            format!("{sliced}{end}").parse::<Kernel>(),
            InvalidProblem,
            "not a kernel name",
        );
    }
    Ok(())
}
