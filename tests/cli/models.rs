//! Models as they are published: in shards, and with scales beside their weights.

use safetensors::{Dtype, tensor::TensorView};

use crate::Folder;

/// 64 in `e4m3`.
const SIXTY_FOUR: u8 = 0x68;

impl Folder {
    pub fn model(&self, name: &str, tensors: &[(&str, Dtype, &[usize], &[u8])]) {
        let view = |&(name, ty, shape, bytes): &(_, _, &[usize], _)| {
            (name, TensorView::new(ty, shape.into(), bytes).unwrap())
        };
        self.write(
            name,
            safetensors::serialize::<&str, _, _>(tensors.iter().map(view), None).unwrap(),
        );
    }
}

fn sharded() -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.0.path().join("m")).unwrap();
    folder.model("m/1.safetensors", &[("fc.weight", Dtype::F8_E4M3, &[1, 4], &[SIXTY_FOUR; 4])]);
    folder.model("m/2.safetensors", &[("fc.weight_scale", Dtype::F32, &[], &0.5f32.to_le_bytes())]);
    let map = r#""fc.weight": "1.safetensors", "fc.weight_scale": "2.safetensors""#;
    folder
        .write("m/index.json", format!("\u{feff}{{\"meta\":{{}},\r\n\"weight_map\": {{{map}}}}}"));
    folder.floats("a.npy", "(4,)", &[1.; 4]);
    folder
}

#[test]
fn a_tensor_is_found_in_its_shard() {
    let (folder, command) = (sharded(), "matmul a.npy m/index.json:fc.weight --trans-b -o d.npy");
    folder.succeeds(&format!("{command} --dequantize"));
    assert_eq!(folder.d::<f32>().1, [128.]);
    folder.fails("matmul a.npy m/index.json:fc.wieght -o d.npy", r#"nearest are ["fc.weight""#);

    std::fs::remove_file(folder.0.path().join("m/2.safetensors")).unwrap();
    folder.succeeds(command);
    folder.fails(&format!("{command} --dequantize"), r#"in the shard "m/2.safetensors""#);
    folder.write("m/index.json", r#"{"weight_map": {"fc.weight": 1}}"#);
    folder.fails(command, "the index is damaged");
}

#[test]
fn tensors_are_listed_with_their_types_and_shapes() {
    let folder = sharded();
    let listing = |words: &str| folder.succeeds(&format!("tensors {words}")).out;
    let scale = "fc.weight_scale  f32   ()\n";
    assert_eq!(listing("m/index.json"), format!("fc.weight        e4m3  (1, 4)\n{scale}"));
    for words in ["m/2.safetensors", "m/index.json scale", "m/index.json --type f32"] {
        assert_eq!(listing(words), scale);
    }
    assert_eq!(listing("a.npy"), "  f32   (4,)\n");
    folder.model("odd", &[("\x1b[2J\n", Dtype::F8_E8M0, &[1], &[0])]);
    assert_eq!(listing("odd"), "\\u{1b}[2J\\n  F8_E8M0  (1,)\n");
    folder.fails("tensors m/index.json bias", "none of the 2 tensors");
}

#[test]
fn a_scale_is_named_and_applied_on_request() {
    let (folder, command) = (sharded(), "matmul a.npy fc:fc.weight --trans-b -o d.npy");
    for name in ["fc.weight_scale", "fc.weight_scale_inv", "fc.scale_weight", "fc.scale"] {
        let weight = ("fc.weight", Dtype::F8_E4M3, &[1, 4][..], &[SIXTY_FOUR; 4][..]);
        folder.model("fc", &[weight, (name, Dtype::F32, &[1], &(1f32 / 1024.).to_le_bytes())]);
        let notes = folder.succeeds(command).err;
        assert!(notes.contains(&format!("{name:?}: pass --dequantize")), "{notes}");
        assert_eq!(folder.d::<f32>().1, [256.]);
        assert!(!folder.succeeds(&format!("{command} --dequantize")).err.contains("note"));
        assert_eq!(folder.d::<f32>().1, [0.25]);
    }
    assert!(folder.succeeds("matmul a.npy a.npy --dequantize -o d.npy").err.contains("no effect"));
}

#[test]
fn scales_may_be_for_rows_or_for_blocks() {
    let folder = Folder::new();
    folder.floats("a.npy", "(192,)", &[1. / 64.; 192]);
    let run = |shape: &[usize], scales: &[f32], code| {
        let weight = ("w", Dtype::F8_E4M3, &[2, 192][..], &[SIXTY_FOUR; 384][..]);
        folder.model(
            "m",
            &[weight, ("w_scale_inv", Dtype::F32, shape, bytemuck::cast_slice(scales))],
        );
        folder.run("matmul a.npy m:w --trans-b --dequantize -o d.npy", &[code]).err
    };
    for (shape, scales, expected) in [
        (&[2][..], &[1f32, 2.][..], [192f32, 384.]),
        (&[2, 1], &[1., 2.], [192., 384.]),
        // The last block of 128 is cut short.
        (&[1, 2], &[1., 4.], [384., 384.]),
        (&[2, 3], &[1., 2., 3., 0., 0., 1.], [384., 64.]),
    ] {
        run(shape, scales, 0);
        assert_eq!(folder.d::<f32>().1, expected, "{shape:?}");
    }
    assert!(run(&[3, 1], &[1.; 3], 1).contains("does not cut (2, 192) into blocks"));
}
