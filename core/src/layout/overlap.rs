//! Whether two views of one storage share a byte.
//!
//! Count one view's bytes up from its lowest, and the other's down from its highest. They meet if
//! some steps along the axes of both add up to the distance between those two bytes.

use super::{Layout, MAX_RANK};

/// The multiples of `step_bytes` from 0 to `reach_bytes`.
#[derive(Clone, Copy, Default)]
struct Term {
    step_bytes: usize,
    reach_bytes: usize,
}

/// One for each axis of both views, and one for the bytes within their elements.
const MAX_TERMS: usize = 2 * MAX_RANK + 1;

#[doc(hidden)]
impl Layout {
    /// Whether two views of one storage share no byte, though they may interleave as two columns of
    /// a matrix do. It says no if finding out would cost more than visiting their elements.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.span(), other.span());
        if ours.is_empty() || theirs.is_empty() || ours.end <= theirs.start || theirs.end <= ours.start {
            return true;
        }
        let mut terms = [Term::default(); MAX_TERMS];
        let count = find_terms([self, other], &mut terms);
        let tries = self.len().saturating_add(other.len()).max(1024);
        !may_add_up(&terms[..count], theirs.end - 1 - ours.start, tries)
    }
}

/// Lists the terms by rising step, joins those that leave no hole between them, and counts the rest.
fn find_terms(views: [&Layout; 2], terms: &mut [Term; MAX_TERMS]) -> usize {
    let mut count = 1;
    terms[0].step_bytes = 1;
    for view in views {
        let unit_bytes = view.dtype.size_bytes();
        terms[0].reach_bytes += unit_bytes - 1;
        for (size, stride) in view.axes() {
            // Along blocks, a stride of one element is less than the unit.
            let step_bytes = view.distance_bytes(stride).unsigned_abs().max(unit_bytes);
            let reach_bytes = view.distance_bytes(stride.wrapping_mul(size as isize - 1)).unsigned_abs();
            let mut at = count;
            while terms[at - 1].step_bytes > step_bytes {
                terms[at] = terms[at - 1];
                at -= 1;
            }
            terms[at] = Term { step_bytes, reach_bytes };
            count += 1;
        }
    }
    let mut last = 0;
    for at in 1..count {
        let (finer, next) = (terms[last], terms[at]);
        let continues = next.step_bytes % finer.step_bytes == 0
            && next.step_bytes - finer.step_bytes <= finer.reach_bytes;
        if continues || next.reach_bytes == 0 {
            terms[last].reach_bytes += next.reach_bytes;
        } else {
            last += 1;
            terms[last] = next;
        }
    }
    last + 1
}

/// Searches depth first from the coarsest term, each taking as much as it can, and then less.
fn may_add_up(terms: &[Term], mut rest_bytes: usize, tries: usize) -> bool {
    let (mut taken_bytes, mut at) = ([0; MAX_TERMS], terms.len());
    // What the terms before `at` can add.
    let mut finer_bytes: usize = terms.iter().map(|term| term.reach_bytes).sum();
    for _ in 0..tries {
        if rest_bytes <= finer_bytes {
            let Some(finer) = at.checked_sub(1) else { break };
            let Term { step_bytes, reach_bytes } = terms[finer];
            taken_bytes[finer] = rest_bytes.min(reach_bytes) / step_bytes * step_bytes;
            (at, rest_bytes, finer_bytes) =
                (finer, rest_bytes - taken_bytes[finer], finer_bytes - reach_bytes);
            continue;
        }
        // Taking less of this term would only leave more. So give it up, and take less of a coarser one.
        loop {
            let Some(term) = terms.get(at) else { return false };
            (rest_bytes, finer_bytes) = (rest_bytes + taken_bytes[at], finer_bytes + term.reach_bytes);
            at += 1;
            if let Some(coarser) = terms.get(at).filter(|_| taken_bytes[at] > 0) {
                taken_bytes[at] -= coarser.step_bytes;
                rest_bytes += coarser.step_bytes;
                break;
            }
        }
    }
    true
}
