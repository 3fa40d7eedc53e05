//! Arrays of `ndarray`.

use ndarray::{Array, Array1, Array2, Array3, ArrayD, Ix1, Ix6, ShapeBuilder, arr0, s};
use warptile::{
    ErrorKind, Result,
    interop::ndarray::{read_into, to_array, to_tensor},
};

use crate::devices;

#[test]
fn any_strides_go_up_and_come_back() -> Result<()> {
    let x = Array3::from_shape_fn((3, 4, 6), |(b, r, c)| (100 * b + 10 * r + c) as f32);
    let row = x.slice(s![1, 2, ..]);
    let views = [
        x.view(),
        x.t(),
        x.view().permuted_axes([1, 0, 2]),
        x.slice(s![..;-1, 1.., ..;-2]),
        x.slice(s![.., ..;-1, ..]),
        x.slice(s![.., 2..2, ..]),
        row.broadcast((2, 5, 6)).unwrap(),
    ];
    for device in devices("ndarray's conversions") {
        for view in &views {
            let tensor = to_tensor(&device, view)?;
            assert_eq!(to_array::<_, ndarray::Ix3>(&tensor)?, view);

            let (batch, rows, columns) = view.dim();
            let mut larger = Array3::from_elem((batch, 2 * rows, columns).f(), -1f32);
            read_into(&tensor, &mut larger.slice_mut(s![..;-1, ..;2, ..]))?;
            assert_eq!(larger.slice(s![..;-1, ..;2, ..]), view);
            assert_eq!(larger.iter().filter(|&&x| x == -1.0).count(), view.len());
        }
    }
    Ok(())
}

#[test]
fn a_large_fortran_array_is_turned_on_the_device() -> Result<()> {
    let x = Array2::from_shape_fn((1030, 1021).f(), |(r, c)| (r * 2000 + c) as i32);
    for device in devices("turning a Fortran array") {
        let mut back = Array2::zeros(x.dim());
        read_into(&to_tensor(&device, &x)?, &mut back)?;
        assert_eq!(back, x);
    }
    Ok(())
}

#[test]
fn ranks_are_kept_or_refused() -> Result<()> {
    let device = devices("ndarray's ranks").pop().unwrap();
    let vector = to_tensor(&device, &Array1::from(vec![1u8, 2]))?;
    assert_eq!(to_array::<_, Ix1>(&vector)?.to_vec(), [1, 2]);
    let dynamic: ArrayD<u8> = to_array(&vector)?;
    assert_eq!(dynamic.shape(), [1, 1, 2]);
    assert_eq!(to_tensor(&device, &arr0(5u8))?.to_vec()?, [5]);

    let errors = [
        to_tensor(&device, &Array::<u8, _>::zeros((1, 2, 3, 4, 5, 6))).unwrap_err(),
        to_array::<_, Ix1>(vector.t()).unwrap_err(),
        to_array::<_, Ix6>(&vector).unwrap_err(),
        read_into(&vector, &mut Array2::zeros((2, 1))).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::InvalidLayout), "{errors:?}");
    Ok(())
}
