//! Picking boxes. It is done on the host, on values that are read back.

use super::quantized::with_real_inputs;
use crate::Result;
use crate::call::Call;
use crate::compose::boxes::{Corners, around, ordered, suppress};
use crate::error::ensure;
use crate::graph::Attribute;
use crate::limits::size;
use crate::tensor::Tensor;
use libtensor_core::DType;

/// A list as a tensor of `len` values, with zeros after it.
fn padded(list: Tensor, len: usize) -> Result<Tensor> {
    list.pad(&[0], &[len.saturating_sub(list.len())], 0.0)
}

/// Its fifth version takes a sixth input, and gives the scores too.
pub fn non_max_suppression(node: &Call) -> Result<Vec<Tensor>> {
    let (builder, scores, most) =
        (node.builder(), node.input(1)?.floats()?, size(node.input(2)?.integer()?)?);
    ensure!(
        node.x()?.shape() == [scores.len(), 4],
        Shape,
        "the boxes are {:?}, not [{}, 4]",
        node.x()?.shape(),
        scores.len()
    );
    ensure!(
        node.optional(5).map_or(Ok(0.0), Tensor::value)? == 0.0,
        Unsupported,
        "soft suppression is unsupported"
    );
    let boxes: Vec<_> = node.x()?.floats()?.as_chunks().0.iter().copied().map(ordered).collect();
    let (overlap, least) = (node.input(3)?.value()? as f32, node.input(4)?.value()? as f32);
    let candidates = scores.into_iter().enumerate().filter(|(_, score)| *score > least);
    // Here an overlap that equals the threshold is too much.
    let (numbers, scores): (Vec<_>, Vec<_>) =
        suppress(builder, &boxes, candidates, most, overlap.next_down())?.into_iter().unzip();
    let mut outputs = vec![padded(builder.sizes(&numbers)?.cast(DType::I32)?, most)?];
    if node.optional(5).is_some() {
        outputs.push(padded(builder.floats(&scores)?, most)?);
    }
    outputs.push(builder.scalar(DType::I32, numbers.len() as f64)?);
    Ok(outputs)
}

/// An option, which a converter may have written as an integer or as a float.
fn number(node: &Call, name: &str, default: f32) -> Result<f32> {
    match node.node.attribute(name) {
        Some(Attribute::Integers(_)) => Ok(node.integer(name, 0)? as f32),
        _ => Ok(node.float(name, default)? as f32),
    }
}

/// The boxes of an SSD, from offsets against its anchors, which are a centre and a size.
fn decode(node: &Call, count: usize) -> Result<Vec<Corners>> {
    let (offsets, anchors) = (
        node.x()?.reshape_inferring(&[count as i64, -1])?.narrow(1, 0, 4)?,
        node.input(2)?.reshape(&[count, 4])?,
    );
    let scales = [
        number(node, "y_scale", 1.0)?,
        number(node, "x_scale", 1.0)?,
        number(node, "h_scale", 1.0)?,
        number(node, "w_scale", 1.0)?,
    ];
    let (offsets, anchors) = (offsets.floats()?, anchors.floats()?);
    let boxes = offsets.as_chunks::<4>().0.iter().zip(anchors.as_chunks().0).map(
        |(offset, &[y, x, height, width])| {
            let [down, across, taller, wider] = std::array::from_fn(|at| offset[at] / scales[at]);
            around([down * height + y, across * width + x, taller.exp() * height, wider.exp() * width])
        },
    );
    Ok(boxes.collect())
}

pub fn post_process(node: &Call) -> Result<Vec<Tensor>> {
    let (node, builder) = (&with_real_inputs(node)?, node.builder());
    let count_of = |name, default| size(number(node, name, default)? as i64);
    let (most, each, classes) = (
        count_of("max_detections", 0.0)?,
        count_of("max_classes_per_detection", 1.0)?,
        count_of("num_classes", 0.0)?,
    );
    let [batch, count, columns] = node.input(1)?.dims()?;
    let fits = batch == 1 && count > 0 && (1..=columns).contains(&classes) && each > 0;
    ensure!(
        fits,
        Shape,
        "the scores are {:?}, not one image's for {classes} classes",
        node.input(1)?.shape()
    );
    // The columns before the classes are the background's.
    let (boxes, scores) =
        (decode(node, count)?, node.input(1)?.narrow(2, columns - classes, classes)?.floats()?);
    let (overlap, least) =
        (number(node, "nms_iou_threshold", 0.0)?, number(node, "nms_score_threshold", 0.0)?);
    let pick = |scores: &mut dyn Iterator<Item = f32>, most| {
        suppress(builder, &boxes, scores.enumerate().filter(|(_, score)| *score >= least), most, overlap)
    };
    let score = |&(number, class): &(usize, usize)| scores[number * classes + class];
    let best_first = |mut found: Vec<(usize, usize)>, most| {
        found.sort_by(|a, b| score(b).total_cmp(&score(a)));
        found.truncate(most);
        found
    };

    // Each is a box's number and a class.
    let (mut found, mut detections) = (Vec::new(), 0);
    if number(node, "use_regular_nms", 0.0)? != 0.0 {
        for class in 0..classes {
            let kept = pick(
                &mut (0..count).map(|number| score(&(number, class))),
                count_of("detections_per_class", 100.0)?,
            )?;
            found.extend(kept.into_iter().map(|(number, _)| (number, class)));
        }
        found = best_first(found, most);
        detections = found.len();
    } else {
        let mut best =
            scores.chunks(classes).map(|row| row.iter().copied().fold(f32::NEG_INFINITY, f32::max));
        for (number, _) in pick(&mut best, most)? {
            found.extend(best_first((0..classes).map(|class| (number, class)).collect(), each));
            detections += 1;
        }
    }
    let places = most.saturating_mul(each);
    let list = |values: Vec<f32>, width: usize| {
        padded(builder.floats(&values)?, places.saturating_mul(width))?.unsqueeze(0)
    };
    Ok(vec![
        list(found.iter().flat_map(|&(number, _)| boxes[number]).collect(), 4)?.reshape(&[1, places, 4])?,
        list(found.iter().map(|&(_, class)| class as f32).collect(), 1)?,
        list(found.iter().map(score).collect(), 1)?,
        builder.floats(&[detections as f32])?,
    ])
}
