//! The nearest of many points to each query, with no distance ever stored.
//!
//! |q − p|² = |q|² + |p|² − 2·q·p, and the first term is the same for all points.

use warptile::{Device, Gemm, Graph, Map, Reduce, Reduction, Tensor, acc, f16, load, previous};

const POINTS: usize = 3000;
const QUERIES: usize = 100;
const WIDTH: usize = 32;

fn main() -> warptile::Result<()> {
    let device = Device::open()?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut cloud =
        |count| (0..count * WIDTH).map(|_| f16::from_f32(random.f32())).collect::<Vec<_>>();
    let (ps, qs) = (cloud(POINTS), cloud(QUERIES));
    let points = Tensor::from_slice(&device, [POINTS, WIDTH], &ps)?;
    let queries = Tensor::from_slice(&device, [QUERIES, WIDTH], &qs)?;
    let mut squares = Tensor::<f32>::zeros(&device, [POINTS])?;
    let mut distances = Tensor::<f32>::zeros(&device, [QUERIES])?;
    let mut own = distances.try_clone()?;
    let mut nearest = Tensor::<i32>::zeros(&device, [QUERIES])?;

    let squared = |x| load::<f16>(x) * x;
    Reduce::sum(squared(&points)).run(&mut squares)?;
    let search = Gemm::new(&queries, points.t()).epilogue(load(&squares) - 2.0 * acc());
    let launches = [
        search.reduce_rows(Reduction::Min).indices(&mut nearest).bind(&mut distances)?,
        Reduce::sum(squared(&queries)).bind(&mut own)?,
        Map::new((previous() + &own).max(0.0).sqrt()).bind(&mut distances)?,
    ];
    Graph::new(&device, launches)?.run()?;

    let found = nearest.to_vec()?.into_iter().zip(distances.to_vec()?);
    for (query, (index, distance)) in qs.chunks(WIDTH).zip(found) {
        let from_query = |point: &[f16]| {
            let gaps = query.iter().zip(point).map(|(q, p)| q.to_f32() - p.to_f32());
            gaps.map(|gap| gap * gap).sum::<f32>().sqrt()
        };
        let all: Vec<f32> = ps.chunks(WIDTH).map(from_query).collect();
        assert!((all[index as usize] - distance).abs() < 1e-4);
        assert!(all.iter().all(|&other| other > distance - 1e-4));
    }
    println!("all {QUERIES} neighbours are right on {}", device.info().name);
    Ok(())
}
