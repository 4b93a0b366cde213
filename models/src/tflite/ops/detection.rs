//! Picking boxes. Each output has a fixed size, and zeros after the last box.

use super::quantized::with_real_inputs;
use crate::Result;
use crate::call::Call;
use crate::error::ensure;
use crate::graph::Attribute;
use crate::limits::{element_count, size};
use crate::tensor::{Reduction, Tensor};
use libtensor_core::DType;
use libtensor_core::ops::BoxFormat;

/// What a value is above if it is at least `bound`. It is no subnormal number, which a device may take for 0.
fn just_below(bound: f32) -> f32 {
    bound.next_down().min(bound - f32::MIN_POSITIVE)
}

/// `values` where `is_found`, and zeros elsewhere and up to `len` along the last axis.
fn padded(values: &Tensor, is_found: &Tensor, len: usize) -> Result<Tensor> {
    values.or_else(is_found, 0)?.pad(&[0], &[len - values.size(-1)?], 0.0)
}

/// Its fifth version takes a sixth input, and gives the scores too.
pub fn non_max_suppression(node: &Call) -> Result<Vec<Tensor>> {
    let (boxes, scores, most) = (node.x()?, node.input(1)?, size(node.input(2)?.integer()?)?);
    let [count] = scores.dims()?;
    ensure!(boxes.shape() == [count, 4], Shape, "the boxes are {:?}, not [{count}, 4]", boxes.shape());
    let sigma = node.optional(5).map_or(Ok(0.0), Tensor::value)?;
    ensure!(sigma == 0.0, Unsupported, "soft suppression is unsupported");
    let (iou, least) = (node.input(3)?.value()? as f32, node.input(4)?.value()? as f32);
    // Here an IoU that equals the threshold is too much. So at 0, the best box drops all others.
    let results = most.min(if iou > 0.0 { count } else { count.min(1) });
    let iou = just_below(iou).clamp(0.0, 1.0);
    let kept = boxes.non_max_suppression(scores, results, iou, least, BoxFormat::Corners)?;
    let is_found = kept.greater_equal(0)?;
    let mut outputs = vec![padded(&kept, &is_found, most)?];
    if node.optional(5).is_some() {
        outputs.push(padded(&scores.gather(&kept, 0)?, &is_found, most)?);
    }
    outputs.push(is_found.cast(DType::I32)?.sum(&[0], false)?);
    Ok(outputs)
}

/// An option, which a converter may have written as an integer or as a float.
fn number(node: &Call, name: &str, default: f32) -> Result<f32> {
    match node.node.attribute(name) {
        Some(Attribute::Integers(_)) => Ok(node.integer(name, 0)? as f32),
        _ => Ok(node.float(name, default)? as f32),
    }
}

fn count_of(node: &Call, name: &str, default: f32) -> Result<usize> {
    size(number(node, name, default)? as i64)
}

/// The corners of an SSD's boxes, from offsets against its anchors, which are a centre and a size.
fn decode(node: &Call, count: usize) -> Result<Tensor> {
    let offsets = node.x()?.reshape_inferring(&[count as i64, -1])?;
    let anchors = node.input(2)?.reshape(&[count, 4])?;
    let scaled = |first, [down, across]: [&str; 2]| {
        let scales = [number(node, down, 1.0)?, number(node, across, 1.0)?];
        offsets.narrow(1, first, 2)?.div(node.builder().floats(&scales)?)
    };
    let (anchor_centres, anchor_sizes) = (anchors.narrow(1, 0, 2)?, anchors.narrow(1, 2, 2)?);
    let centres = scaled(0, ["y_scale", "x_scale"])?.mul(&anchor_sizes)?.add(anchor_centres)?;
    let sizes = scaled(2, ["h_scale", "w_scale"])?.exp()?.mul(anchor_sizes)?;
    let to_corners = node.builder().floats(&[-0.5, 0.5])?.unsqueeze(1)?;
    sizes.unsqueeze(1)?.mul(to_corners)?.add(centres.unsqueeze(1)?)?.reshape(&[count, 4])
}

/// Lists of one length: each result's box, or -1, and its class and score.
struct Detections {
    boxes: Tensor,
    classes: Tensor,
    scores: Tensor,
}

fn suppress(node: &Call, boxes: &Tensor, scores: &Tensor, most: usize) -> Result<Tensor> {
    let (iou, least) = (number(node, "nms_iou_threshold", 0.0)?, number(node, "nms_score_threshold", 0.0)?);
    boxes.non_max_suppression(scores, most.min(scores.size(-1)?), iou, just_below(least), BoxFormat::Corners)
}

/// The regular form: each class keeps its own boxes, and the best `most` of all those remain.
fn within_classes(node: &Call, boxes: &Tensor, scores: &Tensor, most: usize) -> Result<Detections> {
    let (by_class, each) = (scores.transpose(0, 1)?, count_of(node, "detections_per_class", 100.0)?);
    let kept = suppress(node, boxes, &by_class, each.min(most))?;
    let scores =
        by_class.gather_along(&kept, 1)?.or_else(&kept.greater_equal(0)?, f64::NEG_INFINITY)?.flatten()?;
    let best = scores.arg_top_k(most.min(scores.len()), 0, true)?;
    Ok(Detections {
        boxes: kept.flatten()?.gather(&best, 0)?,
        classes: best.div(kept.size(1)?)?,
        scores: scores.gather(&best, 0)?,
    })
}

/// The fast form: boxes compete by their best scores, and each that is kept has `places` for its best classes.
fn across_classes(
    node: &Call,
    boxes: &Tensor,
    scores: &Tensor,
    most: usize,
    places: usize,
) -> Result<Detections> {
    let kept = suppress(node, boxes, &scores.reduce(Reduction::Max, &[1], false)?, most)?;
    let (scores, filled) = (scores.gather(&kept, 0)?, places.min(scores.size(1)?));
    let classes = scores.arg_top_k(filled, 1, true)?;
    let list = |values: &Tensor, rest| values.pad(&[0], &[places - filled], rest)?.flatten();
    Ok(Detections {
        boxes: list(&kept.unsqueeze(1)?.broadcast_to(classes.shape())?, -1.0)?,
        classes: list(&classes, 0.0)?,
        scores: list(&scores.gather_along(&classes, 1)?, 0.0)?,
    })
}

pub fn post_process(node: &Call) -> Result<Vec<Tensor>> {
    let node = &with_real_inputs(node)?;
    let (most, each) =
        (count_of(node, "max_detections", 0.0)?, count_of(node, "max_classes_per_detection", 1.0)?);
    let (scores, classes) = (node.input(1)?, count_of(node, "num_classes", 0.0)?);
    let [batch, count, columns] = scores.dims()?;
    let fits = batch == 1 && count > 0 && (1..=columns).contains(&classes) && each > 0;
    ensure!(fits, Shape, "the scores are {:?}, not one image's for {classes} classes", scores.shape());
    let places = element_count(&[most, each])?;
    // The columns before the classes are the background's.
    let (boxes, scores) = (decode(node, count)?, scores.squeeze(0)?.narrow(1, columns - classes, classes)?);
    let (found, places_per_box) = match number(node, "use_regular_nms", 0.0)? {
        0.0 => (across_classes(node, &boxes, &scores, most, each)?, each),
        _ => (within_classes(node, &boxes, &scores, most)?, 1),
    };
    let is_found = found.boxes.greater_equal(0)?;
    let list = |values: Tensor| padded(&values, &is_found, places)?.unsqueeze(0);
    let first_places = is_found.slice(0, 0, i64::MAX, places_per_box as i64)?;
    Ok(vec![
        list(boxes.gather(&found.boxes, 0)?.transpose(0, 1)?)?.transpose(1, 2)?,
        list(found.classes.cast(DType::F32)?)?,
        list(found.scores)?,
        first_places.cast(DType::F32)?.sum(&[0], true)?,
    ])
}
