//! Attention, where other libraries have gone wrong, and what it refuses. `verify` has the sweep.

use std::collections::HashSet;

use warptile::{
    Attention, Device, ErrorKind::*, Family, Graph, Layout, Map, Result, Scatter, Tensor, bf16,
    column, f16, load, previous, row,
};

use crate::{assert_refused, cpu, on_each_device, tensor, values};

#[track_caller]
fn assert_near<T>(found: &Tensor<T>, expected: &[f64]) {
    let found = values(found);
    let is_near = |(x, y): (&f64, &f64)| x == y || (x - y).abs() < 1e-5;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?}");
}

#[test]
fn causal_queries_are_the_last_unless_they_are_said_to_be_the_first() {
    on_each_device(|device| {
        let (q, v) = (
            Tensor::<f32>::zeros(device, [2, 1])?,
            tensor::<f32>(device, [5, 1], &[0., 1., 2., 3., 4.]),
        );
        let mut out = q.try_clone()?;
        let causal = Attention::new(&q, &v, &v).causal();
        for (attention, expected) in [
            (causal.clone(), [1.5, 2.0]),
            (causal.clone().top_left(), [0.0, 0.5]),
            (causal.window(1, usize::MAX), [2.5, 3.5]),
        ] {
            attention.run(&mut out)?;
            assert_near(&out, &expected);
        }
        Ok(())
    });
}

#[test]
fn any_page_can_be_named_and_a_bad_one_is_hidden() {
    on_each_device(|device| {
        let (q, mut pool) = (
            Tensor::<f16>::zeros(device, [1, 16])?,
            Tensor::<f16>::zeros(device, [65_540, 1, 16, 16])?,
        );
        pool.view_mut().fill(1)?;
        pool.view_mut().slice(0, 65_537..65_538)?.fill(7)?;
        pool.view_mut().slice(0, 4..10)?.fill(f32::NAN)?;
        let mut out = Tensor::<f32>::zeros(device, [1, 16])?;
        for (pages, table, expected) in
            [(65_540, [65_537, -1], 7.0), (4, [0, 9], 1.0), (4, [4, i32::MIN], 0.0)]
        {
            let (own, table) =
                (pool.view().slice(0, ..pages)?, Tensor::from_slice(device, [1, 2], &table)?);
            Attention::new(q.view(), own, own).block_table(&table).run(&mut out)?;
            assert_near(&out, &[expected; 16]);
        }
        Ok(())
    });
}

#[test]
fn starts_in_any_order_stay_within_their_tensors() {
    on_each_device(|device| {
        let mut all = tensor::<f32>(device, [24, 4], &[f64::NAN; 96]);
        all.view_mut().rows(8..16)?.fill(2)?;
        let (x, mut random) = (all.view().rows(8..16)?, fastrand::Rng::with_seed(0));
        for _ in 0..20 {
            let mut starts = || {
                let each = |_| {
                    [random.i32(-3..12), i32::MAX, i32::MIN][random.usize(..6).saturating_sub(3)]
                };
                Tensor::from_slice(device, [5], &[0; 5].map(each))
            };
            let (of_q, of_k, mut out) =
                (starts()?, starts()?, Tensor::<f32>::zeros(device, [24, 4])?);
            let attention = Attention::new(x, x, x).packed_queries(&of_q).packed_keys(&of_k);
            attention.split_keys(1).run(out.view_mut().rows(8..16)?)?;
            let is_sound = |(at, x): (usize, &f64)| {
                *x == 0.0 || ((32..64).contains(&at) && (x - 2.0).abs() < 1e-5)
            };
            assert!(values(&out).iter().enumerate().all(is_sound), "{:?}", values(&out));
        }
        Ok(())
    });
}

#[test]
fn the_lowest_float_is_added_and_only_minus_infinity_hides() {
    on_each_device(|device| {
        let (q, v) =
            (Tensor::<f32>::zeros(device, [3, 1])?, tensor::<f32>(device, [2, 1], &[1., 3.]));
        let [lowest, hidden] = [f32::MIN.into(), f64::NEG_INFINITY];
        let mask = tensor::<f32>(device, [3, 2], &[lowest, lowest, hidden, hidden, lowest, 0.0]);
        let (mut out, mut sums) = (q.try_clone()?, Tensor::<f32>::zeros(device, [3])?);
        Attention::new(&q, &v, &v).mask(&mask).log_sum_exp(&mut sums).run(&mut out)?;
        assert_near(&out, &[2., 0., 3.]);
        assert_near(&sums, &[lowest, hidden, 0.0]);
        Ok(())
    });
}

#[test]
fn a_mask_may_be_an_expression_and_operands_may_lie_in_any_way() {
    on_each_device(|device| {
        let q = Tensor::<bf16>::zeros(device, [1])?;
        let stored = tensor::<bf16>(device, [4], &[0., 10., 4., 14.]);
        let v = stored.view_as(Layout::column_major_interleaved([2, 2], 2)?)?;
        let slopes = tensor::<f32>(device, [2, 1, 1], &[0.0, 100.0]);
        let mut out = Tensor::<f32>::zeros(device, [2, 2, 1, 2])?;
        Attention::new(q.view().broadcast([2, 2, 1, 2])?, v, v)
            .mask(load(&slopes) * (column() - row()))
            .run(&mut out)?;
        assert_near(&out, &[2., 12., 4., 14.].repeat(2));
        Ok(())
    });
}

#[test]
fn one_graph_serves_every_token() {
    on_each_device(|device| {
        let (q, mut cache) = (
            Tensor::<f32>::zeros(device, [1, 1])?,
            tensor::<f32>(device, [600, 1], &[f64::NAN; 600]),
        );
        let (mut length, mut out) = (Tensor::<i32>::zeros(device, [1])?, q.try_clone()?);
        let step = Graph::new(
            device,
            [
                Scatter::new(&length, &length).bind(&mut cache)?,
                Map::new(previous() + 1).bind(&mut length)?,
                Attention::new(&q, &cache, &cache)
                    .causal()
                    .key_lengths(&length)
                    .split_keys(2)
                    .bind(&mut out)?,
            ],
        )?;
        for token in 0..40 {
            step.run()?;
            assert_near(&out, &[f64::from(token) / 2.0]);
        }
        Ok(())
    });
}

/// Causal, in `f16`.
fn plan(device: &Device, [batch, queries, keys]: [usize; 3]) -> Result<warptile::Plan<()>> {
    let (q, k) = (
        Tensor::<f16>::zeros(device, [batch, 32, queries, 128])?,
        Tensor::zeros(device, [batch, 8, keys, 128])?,
    );
    Attention::new(&q, &k, &k).causal().plan(&q)
}

#[test]
fn selection_splits_keys_only_to_fill_the_device() -> Result<()> {
    for (card, many, few) in [
        ("h100", "sm90_128x128x128", "sm90_16x"),
        ("a100", "sm80_128x64x128", "sm80_16x"),
        ("t4", "sm75_128x64x128", "sm75_16x"),
        ("v100", "sm70_128x64x128", "sm70_16x"),
        ("nvidia-vulkan", "wgsl-coop_64x64", "wgsl-coop_16x"),
        ("webgpu", "wgsl-simt_16x64", "wgsl-simt_4x"),
    ] {
        let device = Device::options().stand_in(card).open()?;
        for (sizes, kernel, merges) in [([2, 2048, 2048], many, false), ([1, 1, 16384], few, true)]
        {
            let plan = plan(&device, sizes)?.to_string();
            assert!(plan.contains(kernel) && plan.contains("merge") == merges, "{card}: {plan}");
        }
        let mut sources = HashSet::new();
        for (batch, keys) in (1..60).map(|step| (1 + step % 3, step * step)) {
            sources.extend(plan(&device, [batch, 1, keys])?.source()?.into_iter().map(|x| x.text));
        }
        assert!(sources.len() <= 5, "{card}: {} kernels", sources.len());
    }
    Ok(())
}

#[test]
fn a_tuned_choice_is_kept_and_tuning_writes_no_output() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tuning");
    let open = || Device::options().backend(warptile::BackendKind::Cpu).tuning_file(&file).open();
    let (first, ones) = (open()?, [1.0; 2048 * 8]);
    let (k, out) = (tensor::<f32>(&first, [2048, 8], &ones), Tensor::<f32>::zeros(&first, [1, 8])?);
    Attention::new(k.view().rows(..1)?, k.view(), k.view()).tune(&out)?;
    assert_eq!(values(&out), [0.0; 8]);

    let text = std::fs::read_to_string(&file).unwrap();
    let (before, _) = text.trim_end().rsplit_once('\t').expect(&text);
    assert!(before.contains("attention 1x1x1x1x2048 8x8"), "{text}");
    for slices in [1, 7] {
        std::fs::write(&file, format!("{before}\tparallel:{slices}\n")).unwrap();
        let (k, device) =
            open().and_then(|device| Ok((Tensor::<f32>::zeros(&device, [2048, 8])?, device)))?;
        let plan =
            Attention::new(k.view().rows(..1)?, k.view(), k.view()).plan(k.view().rows(..1)?)?;
        assert_eq!(plan.workspace_bytes() > 0, slices > 1, "{plan} on {device:?}");
    }
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused() -> Result<()> {
    let device = cpu();
    let zeros = |shape: [usize; 4]| Tensor::<f32>::zeros(&device, shape);
    let (q, k, indices) =
        (zeros([2, 6, 3, 8])?, zeros([2, 2, 5, 8])?, Tensor::<i32>::zeros(&device, [3])?);
    let plain = || Attention::new(&q, &k, &k);
    for (shape, text) in [
        ([2, 4, 5, 8], "Q's 6 heads must be a multiple of K's 4"),
        ([2, 2, 5, 9], "equally wide"),
        ([3, 2, 5, 8], "K's batch must be that or 1"),
    ] {
        let other = zeros(shape)?;
        assert_refused(Attention::new(&q, &other, &other).plan(&q), InvalidProblem, text);
    }
    let mut sums = Tensor::<f16>::zeros(&device, [2, 6, 3])?;
    for (attention, text) in [
        (Attention::new(&q, &k, &q), "V may differ from K only in its width"),
        (plain().key_lengths(&indices), "the tensor of lengths must be 1x2, not 1x3"),
        (plain().key_lengths(&k), "must hold integers"),
        (plain().packed_queries(&indices), "Q is packed"),
        (plain().block_table(&indices), "the block table must be 2x3"),
        (plain().block_table(&indices).packed_keys(&indices), "both packed and paged"),
        (plain().sinks(&indices), "there are 6 heads"),
        (plain().mask(&indices), "the mask is 1x3"),
        (plain().log_sum_exp(&mut sums), "the log-sum-exp must be"),
        (plain().scale(f64::NAN), "finite"),
        (plain().soft_cap(-1.0), "positive"),
        (plain().split_keys(0), "0 slices"),
    ] {
        assert_refused(attention.plan(&q), InvalidProblem, text);
    }
    assert_refused(plain().plan(&k), InvalidProblem, "the output must be 2x6x3x8");
    assert_refused(
        Attention::new(&indices, &indices, &indices).plan(&indices),
        NotSupported,
        "f16, bf16 or f32, not i32",
    );
    assert_refused(plain().run(&mut q.share()), InvalidLayout, "Q overlaps the output");
    let (wide, long) = (zeros([1, 1, 1, 257])?, k.view().rows(..1)?.broadcast([2, 2, 1 << 30, 8])?);
    assert_refused(Attention::new(&wide, &wide, &wide).plan(&wide), NotSupported, "from 1 to 256");
    assert_refused(Attention::new(q.view(), long, long).plan(&q), NotSupported, "the most keys");
    assert_refused(
        plain().kernel("cpu_1x1x1_1x1_1".parse()?).plan(&q),
        NotSupported,
        "only cpu_64x256",
    );

    let turing = Device::options().stand_in("t4").family(Family::Sm75).open()?;
    let x = Tensor::<bf16>::zeros(&turing, [4, 8])?;
    assert_refused(Attention::new(&x, &x, &x).plan(&x), NotSupported, "no attention for bf16");
    Ok(())
}
