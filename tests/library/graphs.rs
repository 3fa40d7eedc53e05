//! Launches of every kind, joined and replayed.

use warptile::{
    ErrorKind::InvalidProblem, Gather, Gemm, Graph, Launch, Map, Reduce, Scatter, SplitK, Tensor,
    previous,
};

use crate::{assert_refused, cpu, on_each_device};

/// A model that writes its own text: each token is followed by the next of five.
#[test]
fn a_loop_runs_with_no_host_work_between_its_steps() {
    on_each_device(|device| {
        let one_hot =
            |shift| (0..5 * 80).map(move |i| f32::from(i % 80 == (i / 80 + shift) % 5 * 16));
        let table = Tensor::from_slice(device, [5, 80], &one_hot(0).collect::<Vec<_>>())?;
        let head = Tensor::from_slice(device, [5, 80], &one_hot(4).collect::<Vec<_>>())?;
        let mut token = Tensor::from_slice(device, [1], &[3])?;
        let mut position = Tensor::<i32>::zeros(device, [1])?;
        let mut text = Tensor::<i32>::zeros(device, [4, 1])?;
        let mut x = Tensor::<f32>::zeros(device, [1, 80])?;
        let mut logits = Tensor::<f32>::zeros(device, [1, 5])?;

        let step = [
            Gather::new(&table, &token).bind(&mut x)?,
            Gemm::new(&x, head.t()).split_k(SplitK::Parallel(2)).bind(&mut logits)?,
            Reduce::argmax(&logits).bind(&mut token)?,
            Scatter::new(&token, &position).bind(&mut text)?,
            Map::new(previous() + 1).bind(&mut position)?,
        ];
        let step = Graph::new(device, &step)?;
        let thrice = Graph::new(device, [&*step; 3])?;
        drop((table, head, x, logits));
        assert_eq!(position.to_vec()?, [0], "making a graph runs nothing");
        thrice.run()?;
        assert_eq!(text.to_vec()?, [4, 0, 1, 0]);
        // The last two steps fall off the end of the text.
        thrice.run()?;
        assert_eq!((text.to_vec()?, position.to_vec()?), (vec![4, 0, 1, 2], vec![6]));
        Ok(())
    });
}

#[test]
fn copies_and_fills_keep_their_places() {
    on_each_device(|device| {
        let [mut x, mut y] = [(); 2].map(|()| Tensor::<f32>::zeros(device, [2]).unwrap());
        let launches = [
            x.view_mut().bind_fill(3)?,
            y.view_mut().bind_copy(&x)?,
            x.view_mut().columns(1..)?.bind_fill(5)?,
        ];
        Graph::new(device, launches)?.run()?;
        assert_eq!([x.to_vec()?, y.to_vec()?], [[3., 5.], [3., 3.]]);
        Graph::new(device, Vec::<Launch>::new())?.run()
    });
}

#[test]
fn another_device_s_launch_is_refused() {
    let launch = Tensor::<f32>::zeros(&cpu(), [1]).unwrap().view_mut().bind_fill(1).unwrap();
    assert_refused(Graph::new(&cpu(), [launch]), InvalidProblem, "launch 0 is on");
}
