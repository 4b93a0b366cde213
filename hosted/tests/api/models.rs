//! Models, and ops of the caller's.

use crate::{counting, on_each_device, refusal};
use libtensor::model::{self, Attribute, Axis, Format, Options};
use libtensor::{DType, Result, Status};

/// A protobuf field of bytes, or of the fields of a message.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let bytes = parts.concat();
    assert!(bytes.len() < 128);
    [&[number << 3 | 2, bytes.len() as u8], &bytes[..]].concat()
}

/// The ONNX model `y = Scale(x + x, by=3)`, where `x` is f32 `[batch,2]` and no runtime knows `Scale`.
fn file() -> Vec<u8> {
    let text = |number, text: &str| field(number, &[text.as_bytes()]);
    let add = field(1, &[&text(1, "x"), &text(1, "x"), &text(2, "sum"), &text(4, "Add")]);
    let by = field(5, &[&text(1, "by"), &[3 << 3, 3]]);
    let scale = field(1, &[&text(1, "sum"), &text(2, "y"), &text(4, "Scale"), &by]);
    let shape = field(2, &[&field(1, &[&text(2, "batch")]), &field(1, &[&[1 << 3, 2]])]);
    let input = field(11, &[&text(1, "x"), &field(2, &[&field(1, &[&[1 << 3, 1], &shape])])]);
    let graph = field(7, &[&add, &scale, &input, &field(12, &[&text(1, "y")])]);
    [&[1 << 3, 8], &graph[..], &field(8, &[&[2 << 3, 17]])].concat()
}

fn with_scale() -> Options {
    Options::default().op("Scale", |_, node, inputs| {
        let Some(("by", Attribute::Integers(by))) = node.attributes().next() else { panic!("no attribute") };
        Ok(vec![inputs[0].as_ref().unwrap().mul(by[0] as f32)?])
    })
}

#[test]
fn a_model_is_described_though_an_op_is_missing() -> Result<()> {
    let (cx, mut options) = (libtensor::context()?, Options::default());
    let error = model::open_bytes(&cx, file(), Options::default()).unwrap_err();
    assert!(error.to_string().contains("unsupported ops: Scale (1 node)"), "{error}");
    options.allow_unsupported = true;
    let net = model::open_bytes(&cx, file(), options)?;
    let (input, summary) = (&net.inputs()[0], net.summary());
    assert_eq!((input.name.as_str(), input.dtype), ("x", Some(DType::F32)));
    assert_eq!(input.shape, Some(vec![Axis::Free("batch".into()), Axis::Fixed(2)]));
    assert_eq!((summary.format, summary.ops.len(), summary.unsupported["Scale"]), (Format::Onnx, 2, 1));
    assert_eq!(refusal(net.apply(&[counting(&cx, &[1, 2])?.as_dyn()])), Status::Unsupported);
    Ok(())
}

#[test]
fn a_model_runs_eagerly_and_in_a_recording_that_outlives_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scale.onnx");
    std::fs::write(&path, file()).unwrap();
    on_each_device(|cx| {
        let (net, x) = (model::open(cx, &path, with_scale())?, counting(cx, &[2, 2])?);
        assert_eq!(net.apply(&[x.as_dyn()])?[0].cast::<f32>()?.to_array()?, [0.0, 6.0, 12.0, 18.0]);
        assert_eq!(refusal(net.apply(&[])), Status::Argument);
        let (step, y) = cx.record(|| net.apply(&[x.neg()?.as_dyn()])?[0].cast::<f32>()?.add(1.0))?;
        drop(net);
        step.replay()?;
        assert_eq!((y.to_array()?, step.summary()?.launches), ([1.0, -5.0, -11.0, -17.0], 1));
        Ok(())
    });
}

#[test]
fn a_supplied_op_that_gives_too_few_outputs_is_named() {
    on_each_device(|cx| {
        let net = model::open_bytes(cx, file(), Options::default().op("Scale", |_, _, _| Ok(Vec::new())))?;
        let error = net.apply(&[counting(cx, &[1, 2])?.as_dyn()]).unwrap_err().to_string();
        assert!(error.contains("(Scale)") && error.contains("gave 0 outputs, not 1"), "{error}");
        Ok(())
    });
}
