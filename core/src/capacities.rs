//! What a build has room for: the limits and buffer sizes that differ between firmware and a hosted program.
//!
//! Bare metal has the firmware's. The feature `firmware-capacities` gives them to any target, so that
//! unit tests and sanitizers can run the code that they select.

/// Whether there is an operating system, and so memory to ask for, drivers and forks. The feature does not change it.
pub const HOSTED: bool = cfg!(not(target_os = "none"));

const FIRMWARE: bool = !HOSTED || cfg!(feature = "firmware-capacities");

/// One of two values, for the build at hand.
const fn choose<T: Copy>(hosted: T, firmware: T) -> T {
    if FIRMWARE { firmware } else { hosted }
}

/// Whether there is flash for code that only saves time.
pub const FAST_PATHS: bool = choose(true, false);
/// Whether the stack has room for a whole command beside a kernel's frames. Else it lies in the pool.
pub const COMMANDS_ON_STACK: bool = choose(true, false);

/// The most operands of one command, its destination included.
pub const MAX_OPERANDS: usize = choose(16, 6);
/// The most nodes in one expression.
pub const MAX_NODES: usize = choose(48, 12);
/// The most arguments of one custom kernel.
pub const MAX_KERNEL_ARGS: usize = choose(24, 1);
/// Whether a recording keeps operands in a fifth of the bytes, and takes longer to read them.
pub const COMPACT_OPERANDS: bool = choose(false, true);
/// The block that a recorded command's nodes and operands take, if it is a convolution with a bias and a ReLU.
pub const TYPICAL_BODY_BYTES: usize = choose(96, 28) * size_of::<usize>();

/// The most valid ranges that one copy of a storage tracks.
pub const MAX_INTERVALS: usize = choose(16, 3);
/// A read of at most this many distant slabs, such as a crop of a planar image, fetches each alone.
pub const MAX_SLABS: usize = choose(4, 1);
/// How many copies a storage remembers as ready, which spares the next command a look at all of them.
pub const READY_COPIES: usize = choose(1, 0);
/// The zeros that a backend is sent at a time, if it cannot make them itself.
pub const ZERO_BYTES: usize = choose(1024, 32);

/// The alignment of every block of the pool, and the room that its header takes.
pub const POOL_ALIGN_BYTES: usize = choose(64, 4 * size_of::<usize>());
/// The pool's lists of free blocks, one for each power of two.
pub const POOL_LISTS: usize = choose(32, 1);
/// How many earlier writes of a tensor a recording looks through, to shorten its first replay.
pub const RECENT_WRITERS: usize = choose(64, 0);
/// Scratch memory of this size is given back when no recording needs it.
pub const MOST_KEPT_SCRATCH_BYTES: Option<usize> = choose(Some(16 << 20), None);

/// The bytes that saving a file gathers on the stack before it hands them on.
pub const WRITE_BATCH_BYTES: usize = choose(4096, 64);

/// The 32-bit lanes that the host's evaluator has for the values of all nodes together.
pub const EVALUATOR_LANES: usize = choose(6144, 3 * MAX_NODES);
/// Likewise for a map in firmware, which has no kernel's frames on the stack beside them.
pub const MAP_LANES: usize = 128;
/// How many of its nodes can keep a broadcast value from one tile to the next; at most 64.
pub const REMEMBERED_NODES: usize = choose(48, 0);
/// How many runs of memory it prefetches while it computes.
pub const PREFETCHED_RUNS: usize = choose(4, 0);
/// The lanes in a tile of results of a host kernel that has no scratch memory.
pub const RESULT_TILE_LANES: usize = choose(2048, 16);
/// The lanes of a softmax's or a norm's buffer. A longer row is read again for each pass over it.
pub const ROW_BUFFER_LANES: usize = choose(4096, 16);
/// The most results of a reduction that one pass over the reduced axes works on.
pub const REDUCTION_STATES: usize = choose(1024, 1);
/// How many columns of a resize have their taps worked out at once.
pub const RESIZE_COLUMNS: usize = choose(256, 2);
/// How many pixels of a warp, a grid sample or an ROI align have their taps worked out at once.
pub const SAMPLED_PIXELS: usize = choose(128, 2);

/// The scratch memory that firmware's quantized convolution and matmul take from the pool, whatever the shapes.
pub const QUANTIZED_SCRATCH_BYTES: usize = 2048;
