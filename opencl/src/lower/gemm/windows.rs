//! How the direct kernels step through a row of `a`: in runs of K that lie evenly spaced.

use super::problem::{Gemm, Strided};

/// Taps whose channels follow each other make one run.
pub(super) struct Runs {
    /// With the strides from one window to the next.
    pub a: Strided,
    /// The k in each, the runs in a row of the window, and the distances down and across. All count the kernel's steps.
    pub len: usize,
    pub across: usize,
    pub steps: [isize; 2],
    /// Whether each starts with an aligned vec4, and has more of them side by side.
    pub are_aligned: bool,
}

impl Runs {
    /// A kernel that `finds_taps` steps by itself.
    pub fn of(gemm: &Gemm, finds_taps: bool) -> Self {
        let (mut a, steps) = if finds_taps { (gemm.a, [0; 2]) } else { gemm.windows() };
        let ([down, mut across], mut len) = (gemm.taps(), gemm.channels);
        if gemm.image.is_some() && !finds_taps {
            if len == 1 {
                a.strides[0] = steps[1];
            }
            if a.strides[0].wrapping_mul(len as isize) == steps[1] {
                (len, across) = (len * across, 1);
            }
        }
        let elements = gemm.arithmetic.elements();
        let is_whole = |size: isize| size % (4 * elements as isize) == 0;
        let are_aligned = a.is_aligned(0, 4 * elements)
            && [down, across]
                .iter()
                .zip(steps)
                .all(|(&runs, step)| runs <= 1 || is_whole(step) && is_whole(len as isize));
        let steps = steps.map(|step| step / elements as isize);
        Self { a, len: (len / elements).max(1), across: across.max(1), steps, are_aligned }
    }
}
