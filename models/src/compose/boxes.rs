//! Non-maximum suppression, on values that were read back.

use crate::Result;
use crate::tensor::Builder;

/// The least y and x of a box, and the greatest.
pub type Corners = [f32; 4];

/// Corners from any two that are opposite.
pub fn ordered([y0, x0, y1, x1]: [f32; 4]) -> Corners {
    [y0.min(y1), x0.min(x1), y0.max(y1), x0.max(x1)]
}

pub fn around([y, x, height, width]: [f32; 4]) -> Corners {
    [y - height / 2.0, x - width / 2.0, y + height / 2.0, x + width / 2.0]
}

/// Intersection over union.
fn overlap(a: &Corners, b: &Corners) -> f32 {
    let area = |[y0, x0, y1, x1]: Corners| (y1 - y0).max(0.0) * (x1 - x0).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(*a) + area(*b) - shared) } else { 0.0 }
}

/// Up to `most` of the `candidates`, which are a box's number and its score, best first. None overlaps a
/// better one by more than `threshold`.
pub fn suppress(
    builder: &Builder,
    boxes: &[Corners],
    candidates: impl Iterator<Item = (usize, f32)>,
    most: usize,
    threshold: f32,
) -> Result<Vec<(usize, f32)>> {
    let (mut candidates, mut kept) = (candidates.collect::<Vec<_>>(), Vec::<(usize, f32)>::new());
    candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
    for candidate in candidates {
        if kept.len() == most {
            break;
        }
        builder.step(kept.len() / 256)?;
        if kept.iter().all(|better| overlap(&boxes[better.0], &boxes[candidate.0]) <= threshold) {
            kept.push(candidate);
        }
    }
    Ok(kept)
}
