//! `warptile profile`. Nothing here depends on how long anything takes.

use std::collections::HashMap;

use crate::Folder;

/// For each row of `out.csv`, its cells in these columns, joined by spaces.
fn cells(folder: &Folder, columns: &str) -> Vec<String> {
    let bytes = folder.read("out.csv");
    let pick = |row: csv::Result<HashMap<String, String>>| {
        let row = row.unwrap();
        columns.split(' ').map(|column| &row[column][..]).collect::<Vec<_>>().join(" ")
    };
    csv::Reader::from_reader(&bytes[..]).deserialize().map(pick).collect()
}

#[test]
fn the_table_has_cutlass_s_columns_and_formulas() {
    let folder = Folder::new();
    let printed =
        folder.succeeds("profile --m=30 --n=20 --k=10 --batch_count=2 --A=f16:n --output=out.csv");
    let problem = "--m=30 --n=20 --k=10 --batch_count=2 --A=f16:column --B=f16:column --C=f16:row";
    for expected in ["cpu 0: ", problem, "cpu_", " passed ", "FLOP/s"] {
        assert!(printed.out.contains(expected), "{expected:?} is not in: {}", printed.out);
    }
    assert!(folder.read("out.csv").starts_with(b"class,Problem,Provider,Operation,Disposition,"));
    assert_eq!(
        cells(&folder, "Provider Disposition Status A accum batch_count Bytes Flops"),
        ["warptile passed success f16:column f32 2 6800 26400"]
    );
    let number = |column| cells(&folder, column)[0].parse::<f64>().unwrap();
    let rate = 26400.0 / number("Runtime") / 1e6;
    assert!((rate - number("GFLOPs")).abs() <= 1e-3 + rate / 100.0);
}

#[test]
fn lists_make_every_valid_combination_with_m_fastest() {
    let folder = Folder::new();
    folder.succeeds("profile --m=1,2 --n=3 --k=4 --A=u8,f32 --B=s8:row,f32 --output=out.csv");
    let expected = [
        "1 1 u8:row i8:row i32:row",
        "2 2 u8:row i8:row i32:row",
        "3 1 f32:row f32:column f32:row",
        "4 2 f32:row f32:column f32:row",
    ];
    assert_eq!(cells(&folder, "Problem m A B C"), expected);
}

#[test]
fn a_kernel_that_cannot_run_does_not_stop_the_others() {
    let folder = Folder::new();
    let flags = "profile --m=8 --n=8 --k=8 --precision=tf32 --output=out.csv --kernels";
    folder.succeeds(&format!("{flags}=sm80_128x256x32_64x64_3,cpu,all"));
    assert_eq!(cells(&folder, "Disposition accum"), ["not_supported tf32", "passed tf32"]);
    assert_eq!(cells(&folder, "Operation Runtime")[0], "sm80_128x256x32_64x64_3 ");
    folder.fails(&format!("{flags}=sm80_128x256x32_64x64_3"), "nothing that was asked for");
    folder.fails(&format!("{flags}=cpu,warp"), "this device has [cpu_");
}

#[test]
fn bad_flags_are_named() {
    let folder = Folder::new();
    let many = vec!["1"; 50].join(",");
    for (flags, expected) in [
        ("--m=0", "\"0\" is not a size"),
        ("--m=8:4", "ends before it starts"),
        ("--m=1:8:0", "\"0\" is not a size"),
        ("--m=1:2000000000", "2000000000 problems"),
        ("--m=1:50000 --beta=0,1", "200000 problems"),
        ("--operation=copy --m=1:400 --n=1:400", "160000 problems"),
        ("--m=1:3000 --plot=p.svg", "can draw 2000 shapes"),
        ("--beta=nan", "not a finite number"),
        ("--dist=uniform,mean:0", "uniform has no setting \"mean\""),
        ("--dist=uniform,min:2,max:1", "max is only 1"),
        ("--operation=spgemm", "gemm"),
        ("--tags=M:1", "already a column called M"),
        ("--tags=card", "column:text"),
        ("--accum=f64", "f32 is summed in f32"),
        ("--op_class=tensorop", "no kernel passes the filters"),
        ("--output=x --plot=./x", "would replace the results"),
        ("--from=x.csv --m=1", "cannot be used with"),
        ("--A=f16:diagonal", "not a layout"),
        ("--A=f16 --B=bf16", "A is f16 but B is bf16"),
        (
            "--providers=cublas",
            if cfg!(feature = "cuda") { "needs an NVIDIA card" } else { "`cuda`" },
        ),
        ("--output=missing/out.csv", "cannot write missing/out.csv"),
        ("--m=2000000000 --n=2000000000 --k=2000000000", "2 of 2 results failed"),
        (&format!("--m={many} --n={many} --k={many}"), "125000 problems"),
    ] {
        folder.fails(&format!("profile {flags}"), expected);
    }
}

#[test]
fn shapes_are_read_as_people_save_them() {
    let folder = Folder::new();
    let utf16: Vec<u8> =
        "\u{feff}m\tn\tk\r\n2\t3\t4".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in
        ["\u{feff}My shapes, v2\r\n;;\r\n\r\n K ;N;\"M\"\r\n4.0;3;2\r\n;;\r\n".as_bytes(), &utf16]
    {
        folder.write("shapes.csv", text);
        folder.succeeds("profile --shapes shapes.csv --A=f32:column --output=out.csv");
        assert_eq!(cells(&folder, "m n k batch_count A"), ["2 3 4 1 f32:column"]);
    }
    folder.write("shapes.csv", "class,m,n,k,batch,a,b\n\"=SUM(1,2)\",2,3,4,5,Column,row\n");
    for flag in ["--output", "--plot"] {
        folder
            .fails(&format!("profile --shapes shapes.csv {flag} ./shapes.csv"), "holds the shapes");
    }
    folder.succeeds("profile --shapes shapes.csv --A=bf16:row,bf16:column --output=out.csv");
    assert_eq!(cells(&folder, "class batch_count A B"), ["'=SUM(1,2) 5 bf16:column bf16:row"]);
}

#[test]
fn a_bad_shape_is_named_by_its_line() {
    let folder = Folder::new();
    for (text, expected) in [
        ("title\r\nm,n,k\r\n1,2,3\r\n\r\n\r\n1,x,3\r\n", "line 6: column n: \"x\" is not a size"),
        ("m;n;k\n4.096;1;1", "line 2: column m: \"4.096\""),
        ("m,n,k\n4,096,1,1", "line 2: it has 4 cells"),
        ("m,n,k\n1,2", "line 2: column k is empty"),
        ("m,n,k,M\n1,2,3,4", "line 1: 2 columns are called m"),
        ("m,n,k\n", "no shape follows"),
        ("1,2,3\n", "no line names the columns"),
        ("PK\x03\x04\x14\0\x06\0", "save a workbook as CSV"),
    ] {
        folder.write("shapes.csv", text);
        folder.fails("profile --shapes shapes.csv", expected);
    }
}

#[test]
fn a_total_is_not_a_shape() {
    let folder = Folder::new();
    for text in ["class,m,n,k\ntotal_loss,2,3,4\nTotal,2,3,4\n", "m,n,k\n2,3,4\nGrand total:,3,4"] {
        folder.write("shapes.csv", text);
        let printed =
            folder.succeeds("profile --shapes shapes.csv --A=f32 -o out.csv --mode=trace");
        assert!(printed.err.contains("line 3 is a total"), "{}", printed.err);
        assert_eq!(cells(&folder, "m n k"), ["2 3 4"]);
    }
}

#[test]
fn a_command_line_of_cutlass_s_runs_and_idle_flags_are_named() {
    let folder = Folder::new();
    let printed = folder.succeeds(
        "profile --function=Gemm --kernels=sgemm --problem-size::m=8:20:8,3 --n=4 --k=5 \
         --A=*:col:8 --epilogue::alpha=0.5 --beta -1.5,0 --split_k_slices=1 --op_class=simt \
         --cta_m=128:256:128 --dist=gaussian,mean:1,stddev:2,scale:3 --seed=7 --providers=cutlass \
         --warmup-iterations=0 --profiling-iterations=1 --sleep-duration=1 --verification-enabled \
         --epsilon=0.01 --save-workspace=never --library-algo-mode=best --output=out.csv",
    );
    let expected = ["-1.5", "0"]
        .map(|beta| [8, 16, 3].map(|m| format!("{m} f32:column 0.5 {beta} passed")))
        .concat();
    assert_eq!(cells(&folder, "m A alpha beta Disposition"), expected);
    let named = ["--epsilon has no", "--library-algo-mode has no", "strides", "--save-workspace"];
    assert_eq!(named.map(|note| printed.err.contains(note)), [true, true, true, false]);
    let printed = folder.succeeds("profile --kernels=auto --cta_m=7 --mode=dry");
    assert!(printed.err.contains("the filters have no effect"), "{}", printed.err);
}

#[test]
fn scales_are_checked_in_every_kind_of_arithmetic() {
    let folder = Folder::new();
    folder.succeeds(
        "profile --m=9 --n=7 --k=5 --A=f16,f64,s8,b1 --C=*:n --alpha=0,2,0.3 --beta=-1,0.7 \
         --profiling-enabled=false -o out.csv",
    );
    assert_eq!(cells(&folder, "Disposition Runtime"), ["passed "; 24]);
}

#[test]
fn layers_splits_and_the_rarer_types_are_checked() {
    let folder = Folder::new();
    let flags = "profile --m=9 --n=7 --k=600 --profiling-enabled=false -o out.csv";
    folder.succeeds(&format!("{flags} --A=e4m3,e5m2,cf32,cf64 --beta=2"));
    let expected = ["bf16", "bf16", "cf32", "cf64"].map(|ty| format!("{ty}:row passed"));
    assert_eq!(cells(&folder, "C Disposition"), expected);

    let layer = "--epilogue=bias-gelu-residual";
    let split = "--split-k=2 --split_k_mode=parallel,serial";
    let printed = folder.succeeds(&format!("{flags} --A=f16 {layer} {split}"));
    assert!(printed.out.contains("split-K serial:2"), "{}", printed.out);
    let expected = ["parallel", "serial"].map(|mode| format!("bias-gelu-residual {mode}:2 passed"));
    assert_eq!(cells(&folder, "epilogue split_k_used Disposition"), expected);
    folder.fails(&format!("{flags} --A=i8 {layer}"), "nothing that was asked for");
}

#[test]
fn copies_are_checked() {
    let folder = Folder::new();
    let flags = "profile --operation=copy --m=33 --n=5 --profiling-enabled=false";
    let printed = folder.succeeds(&format!("{flags} --A=f32,i4,cf32 --C=*,f16"));
    assert_eq!(printed.out.matches(" passed").count(), 6, "{}", printed.out);
    assert!(!printed.err.contains("no effect"), "{}", printed.err);
    let notes = folder.succeeds(&format!("{flags} --k=3 --beta=1 --stages=2")).err;
    assert_eq!(notes.matches("has no effect on a copy").count(), 3, "{notes}");
    folder.fails(&format!("{flags} -o out.csv"), "only printed");
}

#[test]
fn rows_and_searches_are_checked() {
    let folder = Folder::new();
    let flags = "--m=3,41 --n=130 --profiling-enabled=false";
    let rows = folder.succeeds(&format!("profile --operation=rows {flags} --type=f16,f64"));
    assert_eq!(rows.out.matches(" passed").count(), 20, "{}", rows.out);
    assert!(rows.out.contains("top8 41x130 f64") && rows.err.is_empty(), "{}", rows.err);
    let search = folder.succeeds(&format!("profile --operation=nearest {flags} --k=24 --type=f16"));
    assert_eq!(search.out.matches("passed").count(), 2, "{}", search.out);
    for operation in ["rows", "nearest"] {
        folder
            .fails(&format!("profile --operation={operation} {flags} -o out.csv"), "only printed");
    }
}

#[test]
fn listing_modes_allocate_and_write_nothing() {
    let folder = Folder::new();
    let flags = "profile --m=1000000,2000000 --n=1000000 --accum=f16 -o out.csv --mode";
    let dry = folder.succeeds(&format!("{flags}=dry_run"));
    assert_eq!(dry.out.matches("--precision=f16-accumulation\n  cpu_").count(), 2, "{}", dry.out);
    let listed = folder.succeeds(&format!("{flags}=enumerate"));
    assert_eq!(listed.out.matches("cutlass_simt_hgemm_").count(), 1, "{}", listed.out);
    assert!(listed.err.contains("--output has no effect"));
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn rows_are_appended_only_under_the_same_columns() {
    let folder = Folder::new();
    let flags = "profile --m=2 --n=2 --k=2 --A=f32 --mode=trace";
    folder.succeeds(&format!("{flags} -o out.csv --append --tags=run:one"));
    folder.succeeds(&format!("{flags} -o out.csv --append=true --tags=run:@two"));
    folder.fails(&format!("{flags} -o out.csv --append"), "other columns");
    assert_eq!(cells(&folder, "run Disposition"), ["one not_verified", "'@two not_verified"]);
    folder.succeeds(&format!("{flags} -o out.csv --append=false"));
    let quiet = folder.succeeds(&format!("{flags} --verbose=false"));
    assert_eq!(quiet.out.as_bytes(), folder.read("out.csv"));
}

#[test]
fn a_saved_run_gives_the_same_plot_and_text_stays_text() {
    let folder = Folder::new();
    folder.write("shapes.csv", "class,m,n,k\n=<b>&\u{1},8,8,8\nragged,9,9,9\n");
    let live = folder.succeeds(
        "profile --shapes shapes.csv --A=f32 --profiling-duration=1 --tags=run:<i> \
         -o out.csv --plot live.svg",
    );
    let saved = folder.succeeds("profile --from out.csv --plot saved.svg");
    assert!(saved.out.contains("all but ragged") && live.out.ends_with(&saved.out), "{}", live.out);
    let svg = String::from_utf8(folder.read("live.svg")).unwrap();
    assert_eq!(svg.as_bytes(), folder.read("saved.svg"));
    assert!(svg.contains("\n=&lt;b&gt;&amp;\n") && svg.contains("&lt;i&gt; f32"), "{svg}");
}

#[test]
fn means_take_each_shape_s_best_checked_kernel() {
    let folder = Folder::new();
    folder.write(
        "cuda.csv",
        "class,Problem,Provider,Disposition,m,n,k,A,B,C,Runtime
         square,1,warptile,passed,8,8,8,f16,f16,f16,4
         square,1,warptile,passed,8,8,8,f16,f16,f16,2
         square,1,warptile,incorrect,8,8,8,f16,f16,f16,0.1
         square,1,cublas,passed,8,8,8,f16,f16,f16,1
         square,2,warptile,not_verified,16,8,8,f16,f16,f16,1
         square,2,cublas,passed,16,8,8,f16,f16,f16,9
         ragged,3,warptile,passed,9,9,9,f16,f16,f16,1
         ragged,3,cublas,passed,9,9,9,f16,f16,f16,8",
    );
    folder.write("vulkan.csv", folder.read("cuda.csv"));
    let printed = folder.succeeds("profile --from cuda.csv vulkan.csv --plot both.svg").out;
    let means = "square 0.500x cuBLAS, from 1 of 2 shapes ragged 8.000x cuBLAS, from 1 of 1 shapes \
        all 2.000x cuBLAS, from 2 of 3 shapes all but ragged 0.500x cuBLAS, from 1 of 2 shapes";
    assert_eq!(
        printed.split_whitespace().collect::<Vec<_>>().join(" "),
        format!("geometric means for cuda f16 {means} geometric means for vulkan f16 {means}")
    );
    let svg = String::from_utf8(folder.read("both.svg")).unwrap();
    assert!(
        ["relative to cuBLAS", "cuda f16", "vulkan f16", "9×9×9"].iter().all(|x| svg.contains(x))
    );
}

#[test]
fn one_saved_shape_has_a_summary_whatever_the_order_of_the_columns() {
    let folder = Folder::new();
    for text in [
        "card,Problem,Provider,Disposition,m,n,k,A,B,C,Runtime\nT4,1,warptile,passed,100,100,100,f16,f16,f16,4",
        "Runtime,k,n,m,C,B,A,card,Disposition,Provider,Problem\n4,100,100,100,f16,f16,f16,T4,passed,warptile,1",
    ] {
        folder.write("saved.csv", text);
        let printed = folder.succeeds("profile --from saved.csv").out;
        let words = printed.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(words, "geometric means for T4 f16 all 500.00 MOP/s, from 1 of 1 shapes");
    }
}

#[test]
fn an_honest_overflow_is_not_called_incorrect() {
    let folder = Folder::new();
    let flags = "profile --m=9 --n=7 --k=600 --profiling-enabled=false -o out.csv";
    for more in ["--type f32,cf32", "--type bf16,f16 --epilogue=bias-gelu-residual"] {
        let notes =
            folder.succeeds(&format!("{flags} {more} --dist=uniform,min:-1e30,max:1e30")).err;
        assert!(notes.contains("could overflow f32"), "{notes}");
        assert_eq!(cells(&folder, "Disposition"), ["not_verified"; 2]);
    }
    assert!(!folder.succeeds(flags).err.contains("overflow"));
}

#[test]
fn attention_is_checked_and_timed_from_its_own_shapes() {
    let (folder, command) =
        (Folder::new(), "profile --operation=attention --profiling-iterations=1");
    folder.write(
        "shapes.csv",
        "Heads;kv_heads;queries;keys;width;causal\n4;2;70;300;24;1\n1;;9;3;8;0\n",
    );
    let out =
        folder.succeeds(&format!("{command} --shapes=shapes.csv --type=bf16 --split-k=1,2")).out;
    assert_eq!([out.matches("passed").count(), out.matches("merge").count()], [4, 1], "{out}");
    assert!(out.contains("1 x 4/2 heads, 70 queries, 300 keys, width 24, bf16, causal"), "{out}");
    folder.write("shapes.csv", "heads,queries,keys,width\n1,1,0,8\n");
    folder.fails(&format!("{command} --shapes=shapes.csv"), "line 2: column keys");
    assert!(
        folder.succeeds("emit --card v100 --attention 80").out.contains("attention_sm70_128x64x96")
    );
}

#[test]
fn convolutions_are_checked_and_timed_from_their_own_shapes() {
    let (folder, command) =
        (Folder::new(), "profile --operation=convolution --profiling-iterations=1");
    let header = "height,width,channels,filters,size,stride,pad,groups";
    folder.write("shapes.csv", format!("{header}\n9,7,3,8,3,2,1,\n6,6,8,8,3,,,8\n"));
    let out = folder.succeeds(&format!("{command} --shapes=shapes.csv")).out;
    assert_eq!(out.matches("passed").count(), 2, "{out}");
    folder.write("shapes.csv", format!("{header}\n9,7,3,8,3,0,1,\n"));
    folder.fails(&format!("{command} --shapes=shapes.csv"), "line 2: column stride");
    assert!(folder.succeeds("emit --card h100 --convolution 3").out.contains(".im2col"));
}
