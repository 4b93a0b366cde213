//! A matmul of any types and strides, with no scratch memory.

use super::blocks::{A, B, LINE, LINE_OF_NEIGHBOURS, ONE, SHORT_LINE, SQUARE};
use super::epilogue::Epilogue;
use super::nest::{Axis, moved, pitch};
use super::parts::{Part, for_parts};
use super::products::{Blocks, Products};
use crate::host::grid::size;
use crate::host::job::{Job, finish_fused};

const BLOCKS: Blocks = Blocks { tiles: &[SQUARE], lines: &[LINE_OF_NEIGHBOURS, LINE, SHORT_LINE, ONE] };

pub(in crate::host) unsafe fn matmul(job: &Job<'_>) {
    let (n, epilogue) = (job.layout(0).rank().wrapping_sub(1), Epilogue::of(job));
    let (axes, k) = ([n, n.wrapping_sub(1), n.wrapping_sub(2)], size(job.layout(1).shape(), n));
    for_parts(job, axes, epilogue.output, finish_fused, k, &|part| {
        let mut products = Products::ONE;
        describe(&mut products, part, &epilogue);
        products.run(&BLOCKS);
    });
    epilogue.finish(job);
}

/// The results' axes are N, M and the innermost of the batch.
#[inline(never)]
fn describe(products: &mut Products, part: &Part<'_>, epilogue: &Epilogue) {
    let job = part.job();
    let (a, b, bias) = (job.layout(1), job.layout(2), epilogue.bias(job).1);
    let (m, n) = (a.rank().wrapping_sub(2), a.rank().wrapping_sub(1));
    products.begin(part, epilogue);
    for k in 0..a.rank().min(3) {
        let strides = [pitch(a, n - k), pitch(b, n - k), part.pitch(n - k), pitch(bias, n - k)];
        products.results[k] = Axis { len: part.len(n - k), strides };
    }
    // K is where A would have N, and where B would have M.
    let [across, down, ..] = &mut products.results;
    let strides = [core::mem::take(&mut across.strides[A]), core::mem::take(&mut down.strides[B])];
    products.terms.axes[0] = Axis { len: size(a.shape(), n), strides };
    products.start[A] = part.offset(products.start[A], a, n);
    products.start[B] = moved(part.offset(products.start[B], b, m), across.strides[B], part.first[n]);
}
