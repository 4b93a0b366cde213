//! Builds the programs of `c-examples/` with the `cc` crate, runs them, and checks what they print.
//!
//! Nothing is downloaded. So `classify` runs on weights that its test makes, and `faces` only as far as its models;
//! `make test` runs both on the real ones. The firmware example needs a cross compiler, and is `make firmware`'s.

mod example;

use example::{Device, Example, ROOT};
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

const PHOTO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/c-examples/data/chelsea.png");

#[test]
fn every_example_has_a_test() {
    for entry in fs::read_dir(Path::new(ROOT).join("c-examples")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        if file.ends_with(".c") || file.ends_with(".cpp") {
            assert!(include_str!("main.rs").contains(&format!("build({file:?})")), "{file} has none");
        }
    }
}

#[test]
fn first_multiplies_a_matrix_by_its_transpose() {
    let first = Example::build("first.c");
    for device in [Device::Host, Device::OpenCl] {
        let product: [[f32; 2]; 2] = serde_json::from_str(&first.run(device, &[], 0).stdout).unwrap();
        assert_eq!(product, [[14.0, 32.0], [32.0, 77.0]]);
    }
}

fn collatz_steps(n: u32) -> u32 {
    if n == 1 { 0 } else { 1 + collatz_steps(if n % 2 == 1 { 3 * n + 1 } else { n / 2 }) }
}

#[test]
fn kernel_counts_steps_or_says_that_it_needs_opencl() {
    let kernel = Example::build("kernel.c");
    assert!(kernel.run(Device::Host, &[], 1).stderr.contains("no-such-library.so"));

    let printed = kernel.run(Device::OpenCl, &[], 0).stdout;
    let numbers: Vec<u32> = printed.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
    let expected = [1, 21].map(|first| {
        let steps: Vec<u32> = (first..first + 12).step_by(2).map(collatz_steps).collect();
        [&[first], &steps[..], &[*steps.iter().max().unwrap()]].concat()
    });
    assert_eq!(numbers, expected.concat());
}

#[test]
fn camera_tracks_the_square() {
    let camera = Example::build("camera.cpp");
    let line = |n: i32| format!("frame {n}: red at ({}.5, {}.5)", 131 + 200 * n, 931 - 100 * n);
    for (device, trace) in [(Device::Host, "host.json"), (Device::OpenCl, "opencl.json")] {
        let printed = camera.run(device, &[trace], 0);
        assert_eq!(printed.stderr.contains("device: host"), device == Device::Host);
        assert_eq!(printed.stdout.lines().collect::<Vec<_>>(), (0..8).map(line).collect::<Vec<_>>());
        let trace: Value = serde_json::from_slice(&fs::read(camera.folder.join(trace)).unwrap()).unwrap();
        assert!(trace["traceEvents"].as_array().unwrap().len() >= 8);
    }
}

/// Writes a safetensors file of f32 tensors. Each is zero but for some values from an index on, so the file is sparse.
fn write_safetensors(path: &Path, tensors: &[(String, Vec<usize>)], values: &[(&str, usize, &[f32])]) {
    let (mut header, mut end) = (json!({}), 0);
    for (name, shape) in tensors {
        let start = end;
        end += 4 * shape.iter().product::<usize>();
        header[name] = json!({"dtype": "F32", "shape": shape, "data_offsets": [start, end]});
    }
    let mut text = header.to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    let (file, data) = (fs::File::create(path).unwrap(), 8 + text.len() as u64);
    file.write_all_at(&[&(text.len() as u64).to_le_bytes(), &text[..]].concat(), 0).unwrap();
    file.set_len(data + end as u64).unwrap();
    for &(name, index, values) in values {
        let start = header[name]["data_offsets"][0].as_u64().unwrap() + 4 * index as u64;
        file.write_all_at(bytemuck::cast_slice(values), data + start).unwrap();
    }
}

#[test]
fn convert_casts_a_file_and_lists_it() {
    let convert = Example::build("convert.c");
    write_safetensors(
        &convert.folder.join("in.safetensors"),
        &[("w".into(), vec![2, 2])],
        &[("w", 1, &[7.0, -2.0])],
    );
    convert.run(Device::Host, &["--dtype", "i8", "in.safetensors", "out.npy"], 0);
    assert!(fs::read(convert.folder.join("out.npy")).unwrap().ends_with(&[b'\n', 0, 7, 254, 0]));
    assert_eq!(convert.run(Device::Host, &["out.npy"], 0).stdout, "out\ti8\t[2,2]\n");
}

/// The names and shapes of ResNet-18's weights.
fn resnet18() -> Vec<(String, Vec<usize>)> {
    let mut tensors = vec![("fc.weight".into(), vec![1000, 512]), ("fc.bias".into(), vec![1000])];
    let mut layer = |block: &str, conv: &str, norm: &str, outputs, inputs, side| {
        tensors.push((format!("{block}{conv}.weight"), vec![outputs, inputs, side, side]));
        for field in ["weight", "bias", "running_mean", "running_var"] {
            tensors.push((format!("{block}{norm}.{field}"), vec![outputs]));
        }
    };
    layer("", "conv1", "bn1", 64, 3, 7);
    let mut inputs = 64;
    for at in 0..8 {
        let (block, outputs) = (format!("layer{}.{}.", 1 + at / 2, at % 2), 64 << (at / 2));
        layer(&block, "conv1", "bn1", outputs, inputs, 3);
        layer(&block, "conv2", "bn2", outputs, outputs, 3);
        if outputs != inputs {
            layer(&block, "downsample.0", "downsample.1", outputs, inputs, 1);
        }
        inputs = outputs;
    }
    tensors
}

#[test]
fn classify_ranks_the_classes_of_made_up_weights() {
    let classify = Example::build("classify.c");
    // Every feature is 1, whatever the photo. So class 285 has the logit 2, class 7 has 1, and the others 0.
    let values: [(_, _, &[f32]); 3] =
        [("layer4.1.bn2.bias", 0, &[1.0; 512]), ("fc.weight", 285 * 512, &[0.5; 4]), ("fc.bias", 7, &[1.0])];
    write_safetensors(&classify.folder.join("made.safetensors"), &resnet18(), &values);
    let printed = classify.run(Device::Host, &["--top", "2", "made.safetensors", PHOTO], 0).stdout;

    let numbers: Vec<f64> = printed.split_whitespace().map(|word| word.parse().unwrap()).collect();
    let total = 998.0 + 1f64.exp() + 2f64.exp();
    let expected = [285.0, 2.0, 2f64.exp() / total, 7.0, 1.0, 1f64.exp() / total];
    let is_near = numbers.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5);
    assert!(numbers.len() == 6 && is_near, "{printed}");
}

#[test]
fn faces_reads_a_photo_and_names_the_model_that_is_missing() {
    let faces = Example::build("faces.cpp");
    assert!(faces.run(Device::Host, &[], 2).stderr.starts_with("usage: faces"));
    let printed = faces.run(Device::Host, &["absent.tflite", "absent.tflite", PHOTO, "out.png"], 1).stderr;
    assert!(
        printed.contains("device: host") && printed.contains("absent.tflite: cannot open it"),
        "{printed}"
    );
}
