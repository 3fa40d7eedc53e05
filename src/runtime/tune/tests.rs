use std::{
    collections::HashSet,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::*;
use crate::{
    BackendKind, Gemm, Layout, Tensor, acc, api::device::Device, backend::Dispatch,
    base::caps::Caps, codegen::interface::Word, f16, ops::gemm::Constraints, testing::need,
    tools::verify::altered::altered,
};

#[test]
fn the_shortlist_starts_with_the_pick_and_is_varied() -> Result<()> {
    let device = Device::options().stand_in("h100").open()?;
    let x = Tensor::<f16>::zeros(&device, [128, 65536])?;
    let d = Tensor::<f16>::zeros(&device, [128, 128])?;
    let problem = Gemm::new(&x, x.t()).problem(d.view().erased())?;
    let ranked = device.runtime.rank(&problem, Constraints::default())?;
    let pick = ranked[ranked.len() - 1];

    let ways = shortlist(pick, &ranked);
    assert_eq!((ways.len(), ways[0], ways[1]), (CANDIDATES, pick, ranked[0]));
    assert!(ways.iter().map(|way| way.kernel).collect::<HashSet<_>>().len() >= KERNELS);
    assert!((1..ways.len()).all(|i| !ways[..i].contains(&ways[i])));
    Ok(())
}

#[test]
fn a_winner_gains_more_than_noise() {
    let laps = |micros: [u64; 4]| Laps::new(micros.map(Duration::from_micros).into());
    let pick = laps([990, 1000, 1000, 1010]);
    assert!(beats(&laps([970, 970, 980, 5000]), &pick));
    assert!(!beats(&laps([995; 4]), &pick), "too little");
    assert!(!beats(&laps([800, 900, 1020, 1030]), &pick), "too scattered");
}

#[test]
fn a_wrong_result_never_wins_however_fast() -> Result<()> {
    static SPOILED: AtomicUsize = AtomicUsize::new(0);
    let cpu = Device::options().backend(BackendKind::Cpu).open()?;
    let plan = |device: &Device, tunes: bool| {
        let x = Tensor::<f32>::zeros(device, [32, 4096])?;
        let (gemm, d) = (Gemm::new(&x, x.t()), Tensor::<f32>::zeros(device, [32, 32])?);
        if tunes { gemm.tune(&d) } else { gemm.plan(&d) }
    };
    let picked = plan(&altered(&cpu, Caps::cpu(4), Box::new(|_| Ok(()))), false)?.split_k();
    // Every other split does no work at all.
    let spoil = move |dispatches: &mut Vec<Dispatch>| {
        if dispatches[0].params.words[Word::Slices] != picked.slices() {
            SPOILED.fetch_add(1, Relaxed);
            dispatches.clear();
        }
        Ok(())
    };
    assert_eq!(plan(&altered(&cpu, Caps::cpu(4), Box::new(spoil)), true)?.split_k(), picked);
    assert!(SPOILED.load(Relaxed) > 0);
    Ok(())
}

/// Other tuners have reused a kernel on sizes that their key rounded together, and it could not do.
/// Timing would take a software GPU too long, so a winner of each family is planted.
#[test]
fn any_winner_is_right_on_the_sizes_around_its_own() -> Result<()> {
    let options = Device::options().backend(BackendKind::Wgpu).cooperative_matrices(false);
    let Some(device) = need("lavapipe", "tuned kernels on wgpu", options.open()) else {
        return Ok(());
    };
    let ones = Tensor::from_slice(&device, [1 << 15], &[1f32; 1 << 15])?;
    let square = |k, lda| ([1, 128, 128, k], lda);
    for problems in [
        vec![square(128, 128), square(126, 126), square(124, 124), square(128, 129), square(7, 7)],
        [64].into_iter().chain(33..64).map(|k| ([8, 1, 256, k], k)).collect(),
        vec![([1, 4, 1, 3], 3), ([1, 1, 4, 3], 3), ([1, 4, 1, 3], 5)],
    ] {
        let product = |([batch, m, n, k], lda): ([usize; 4], usize)| -> Result<_> {
            let a = ones.view_as(Layout::strided([batch, m, k], [m * lda, lda, 1]))?;
            let gemm = Gemm::new(a, ones.view_as(Layout::column_major([k, n]))?);
            Ok((gemm.epilogue(acc() + acc()), Tensor::<f32>::zeros(&device, [batch, m, n])?))
        };
        let (gemm, d) = product(problems[0])?;
        let (problem, constraints) = (gemm.problem(d.view().erased())?, Constraints::default());
        let (mut winners, mut families) =
            (device.runtime.rank(&problem, constraints)?, HashSet::new());
        winners.retain(|way| families.insert(way.kernel.family));
        for way in winners {
            device.runtime.remember(device.runtime.class(&problem, constraints).unwrap(), way);
            let mut served = 0;
            for &sizes @ ([.., k], _) in &problems {
                let (gemm, mut d) = product(sizes)?;
                served += usize::from(gemm.plan(&d)?.to_string().contains("tuned"));
                gemm.run(&mut d)?;
                assert!(d.to_vec()?.iter().all(|&sum| sum == 2.0 * k as f32), "{way:?} {sizes:?}");
            }
            assert!((2..problems.len()).contains(&served), "{way:?} served {served}");
        }
    }
    Ok(())
}
