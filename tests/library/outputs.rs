//! Products that are gated or reduced.

use warptile::{
    Activation, Device, ErrorKind::*, Gemm, Map, Reduce, Reduction, Result, SplitK, Tensor, acc,
    f16, load, previous,
};

use crate::{assert_refused, cpu, on_each_device, tensor, values};

#[test]
fn every_reduction_works_along_both_axes() {
    on_each_device(|device| {
        // D is [[1, 2, 3], [-2, -4, -6]].
        let (a, b) =
            (tensor::<i8>(device, [2, 1], &[1., -2.]), tensor::<i8>(device, [3], &[1., 2., 3.]));
        let [mut rows, mut columns] =
            [2, 3].map(|len| Tensor::<f32>::zeros(device, [len]).unwrap());
        for (reduction, of_rows, of_columns) in [
            (Reduction::Sum, [6., -12.], [-1., -2., -3.]),
            (Reduction::Mean, [2., -4.], [-0.5, -1., -1.5]),
            (Reduction::Max, [3., -2.], [1., 2., 3.]),
            (Reduction::Min, [1., -6.], [-2., -4., -6.]),
        ] {
            Gemm::new(&a, &b).reduce_rows(reduction).run(&mut rows)?;
            Gemm::new(&a, &b).reduce_columns(reduction).run(&mut columns)?;
            let found = [values(&rows), values(&columns)].concat();
            let right = of_rows.iter().chain(&of_columns);
            assert!(found.iter().zip(right).all(|(x, y)| (x - y).abs() < 1e-6), "{found:?}");
        }
        Gemm::new(&a, b.view().columns(..0)?).reduce_rows(Reduction::Sum).run(&mut rows)?;
        assert_eq!(values(&rows), [0., 0.]);
        Ok(())
    });
}

#[test]
fn a_search_never_holds_its_distances() -> Result<()> {
    const SIZES: [usize; 2] = [8192, 65_536];
    for card in ["h100", "a100", "t4", "v100", "nvidia-vulkan", "m2-metal"] {
        let device = Device::options().stand_in(card).open()?;
        let [queries, points] =
            SIZES.map(|count| Tensor::<f16>::zeros(&device, [count, 128]).unwrap());
        let [least, squares] = SIZES.map(|count| Tensor::<f32>::zeros(&device, [count]).unwrap());
        let mut nearest = Tensor::<i32>::zeros(&device, [SIZES[0]])?;
        let gemm = Gemm::new(&queries, points.t()).epilogue(load(&squares) - 2.0 * acc());
        let plan = gemm.reduce_rows(Reduction::Min).indices(&mut nearest).plan(&least)?;
        assert!(plan.source()?[0].text.contains("absorb("), "{plan} on {card}");
        assert!(plan.workspace_bytes() <= SIZES[0] * SIZES[1] / 4, "{plan} on {card}");
    }
    Ok(())
}

#[test]
fn they_can_be_tuned_and_bound_to_other_tensors() -> Result<()> {
    let device = cpu();
    let x = tensor::<f32>(&device, [4, 600], &[1.; 2400]);
    let bias = tensor::<f32>(&device, [4], &[-700., 0., -599., 2.]);
    let (mut y, mut sums) =
        (Tensor::<f32>::zeros(&device, [4, 2])?, Tensor::<f32>::zeros(&device, [4])?);
    let gated = Gemm::new(&x, x.t()).bias(&bias).gated(Activation::Relu);
    gated.tune(&y)?.bind(&gated, &mut y)?.run()?;
    assert_eq!(values(&y), [0., 602.].repeat(4));

    let summed = gated.clone().reduce_rows(Reduction::Sum);
    let plan = summed.tune(&sums)?;
    plan.bind(&summed, &mut sums)?.run()?;
    assert_eq!(values(&sums), [602.; 4]);
    assert_refused(
        plan.bind(gated.reduce_rows(Reduction::Max), &mut sums),
        InvalidProblem,
        "another epilogue",
    );
    Ok(())
}

#[test]
fn what_makes_no_sense_is_refused_with_its_cause() -> Result<()> {
    let device = cpu();
    let zeros = |shape: [usize; 2]| Tensor::<f32>::zeros(&device, shape).unwrap();
    let (x, mut d, mut sums) = (zeros([4, 3]), zeros([4, 2]), zeros([4, 1]));
    let (gemm, mut indices) = (|| Gemm::new(&x, x.t()), Tensor::<i32>::zeros(&device, [4])?);
    let bytes = Tensor::<i8>::zeros(&device, [4, 4])?;

    assert_refused(
        Gemm::new(x.t(), &x).gated(Activation::Silu).run(&mut d),
        InvalidProblem,
        "in pairs",
    );
    assert_refused(
        gemm().gated(Activation::Silu).run(&mut zeros([4, 4])),
        InvalidProblem,
        "must be 4x2",
    );
    assert_refused(gemm().gated(Activation::Silu).beta(1).run(&mut d), NotSupported, "takes no C");
    assert_refused(
        Gemm::new(&bytes, &bytes).gated(Activation::Silu).run(&mut d),
        NotSupported,
        "real floats",
    );
    assert_refused(gemm().indices(&mut indices).run(&mut d), InvalidProblem, "only a reduction");
    let summed = gemm().reduce_rows(Reduction::Sum);
    assert_refused(summed.run(&mut d), InvalidProblem, "must be 4x1");
    assert_refused(
        summed.clone().epilogue(previous()).run(&mut sums),
        InvalidProblem,
        "no previous value",
    );
    assert_refused(
        summed.indices(&mut indices).run(&mut sums),
        InvalidProblem,
        "a Sum has no index",
    );
    Ok(())
}

#[test]
fn a_shared_tensor_may_be_written_only_where_it_is_not_read() {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, [2, 4], &[1f32; 8])?;
        let (left, mut other) = (x.view().columns(..2)?, x.share());
        Gemm::new(left, left).run(other.view_mut().columns(2..)?)?;
        Map::new(load(&x) + 1).run(&mut other)?;
        assert_eq!(x.to_vec()?, [2., 2., 3., 3., 2., 2., 3., 3.]);
        let error = Gemm::new(left, left).run(other.view_mut().columns(1..3)?).unwrap_err();
        assert_eq!(error.kind(), InvalidLayout);
        Ok(())
    });
}

#[test]
fn a_workspace_comes_from_the_callers_allocator() {
    on_each_device(|device| {
        let x = Tensor::from_slice(device, [1, 1 << 16], &[1f32; 1 << 16])?;
        let mut sum = Tensor::<f32>::zeros(device, [1, 1])?;
        let mut asked = vec![];
        let mut allocate = |bytes| {
            asked.push(bytes);
            Tensor::from_slice(device, [bytes], &vec![0xff; bytes])
        };
        let (gemm, reduce) = (Gemm::new(&x, x.t()).split_k(SplitK::Parallel(4)), Reduce::sum(&x));
        let launches = [
            gemm.bind_allocating(&mut sum, &mut allocate)?,
            reduce.bind_allocating(&mut sum, &mut allocate)?,
        ];
        assert_eq!(
            asked,
            [gemm.plan(&sum)?.workspace_bytes(), reduce.plan(&sum)?.workspace_bytes()]
        );
        for launch in launches {
            sum.view_mut().fill(0).and_then(|()| launch.run())?;
            assert_eq!(sum.to_vec()?, [65536.]);
        }
        let short = gemm.bind_allocating(&mut sum, |_| Tensor::zeros(device, [1]));
        assert_eq!(short.unwrap_err().kind(), WorkspaceMissing);
        Ok(())
    });
}

#[test]
fn hopper_reduces_many_rows_in_its_widest_warps() -> Result<()> {
    let device = Device::options().stand_in("h100").open()?;
    for [m, n, k] in [[8192, 65536, 128], [4096, 100_000, 96]] {
        let (a, b) =
            (Tensor::<f16>::zeros(&device, [m, k])?, Tensor::<f16>::zeros(&device, [n, k])?);
        let (squares, least) =
            (Tensor::<f32>::zeros(&device, [1, n])?, Tensor::<f32>::zeros(&device, [m])?);
        let distances = Gemm::new(&a, b.t()).epilogue(load(&squares) - 2.0 * acc());
        let plan = distances.reduce_rows(Reduction::Min).plan(&least)?;
        assert!(plan.kernel().to_string().starts_with("sm90_128x256x64_64x256"), "{plan}");
    }
    Ok(())
}
