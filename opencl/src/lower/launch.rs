//! The state of one lowering: what the device likes, the memory claimed so far, and launches.

use super::kernel::{Buffers, Words};
use super::{Axes, Dispatch, Kernel, Needs, Request, Sink, Variant};
use crate::family::{Family, Occupancy};
use crate::properties::Subgroups;
use crate::{DeviceKind, Properties};
use core::ops::Deref;
use libtensor_core::{Layout, Result, ensure};

/// The most loop iterations that one work-item may run, all its loops together. llvmpipe ends
/// every loop once a kernel has counted 65,535.
pub(super) const MAX_ITERATIONS: usize = 1 << 15;

/// What moving one element to or from memory costs, in multiply-adds.
pub(super) const ELEMENT_WORK: usize = 16;

/// The least work for which it pays to see whether an entry point's specialised variant applies.
const SPECIALISED_WORK: usize = ELEMENT_WORK << 15;

/// The work-group that the tuner tries beside a family's own.
pub(super) const SMALL_GROUP: usize = 64;

/// PoCL compiles an entry point again for a launch of more work-items than this.
const SMALL_GRID_ITEMS: usize = u16::MAX as usize - 1;

pub(super) const SUBGROUPS: &str = include_str!("../../kernels/subgroups.cl");

/// A CPU's cache line.
pub(super) const LINE_BYTES: usize = 64;

/// The work-groups of a launch, which has one dimension.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    pub groups: usize,
    /// The work-items of each.
    pub local: usize,
    /// About how many multiply-adds one group takes, to keep launches clear of watchdogs.
    pub group_work: usize,
}

impl Grid {
    /// At least `items` work-items, each of `item_work`.
    pub fn linear(items: usize, local: usize, item_work: usize) -> Self {
        Self { groups: items.div_ceil(local), local, group_work: item_work.saturating_mul(local) }
    }

    /// `reducers` neighbouring work-items for each task, in groups of `local`.
    pub fn reductions(tasks: usize, reducers: usize, local: usize, item_work: usize) -> Self {
        Self { groups: tasks.div_ceil(local / reducers), ..Self::linear(0, local, item_work) }
    }
}

/// Whether the device runs a work-item as a thread with vector registers. Such a device wants few
/// work-items with long loops over wide vectors; any other wants many that lie side by side.
pub(super) fn is_vector_cpu(properties: &Properties) -> bool {
    properties.kind == DeviceKind::Cpu && properties.vector_width >= 4 && !is_llvmpipe(properties)
}

pub(super) fn is_llvmpipe(properties: &Properties) -> bool {
    properties.name.starts_with("llvmpipe")
}

/// One command being lowered. It dereferences to the request.
pub(super) struct Lowering<'a, 's> {
    pub request: Request<'a>,
    /// See [`is_vector_cpu`].
    pub cpu: bool,
    pub needs: Needs,
    sink: Option<Sink<'s>>,
}

impl<'a> Deref for Lowering<'a, '_> {
    type Target = Request<'a>;
    fn deref(&self) -> &Request<'a> {
        &self.request
    }
}

impl<'a, 's> Lowering<'a, 's> {
    pub fn new(request: &Request<'a>, sink: Option<Sink<'s>>) -> Self {
        Self { request: *request, cpu: is_vector_cpu(request.properties), needs: Needs::default(), sink }
    }

    /// The largest power of two, up to `wanted`, that a work-group can have.
    pub fn group(&self, wanted: usize) -> usize {
        let limit =
            self.group_limit.min(self.properties.max_work_group).min(self.properties.max_work_items[0]);
        1 << wanted.min(limit).max(1).ilog2()
    }

    /// The local memory that a kernel may use. A CPU's would only cost it barriers, unless it runs
    /// work-items in lanes as a GPU does.
    pub fn any_local_bytes(&self) -> usize {
        let Properties { kind, dedicated_local_memory, subgroups, .. } = *self.properties;
        let suits = kind == DeviceKind::Gpu || dedicated_local_memory || subgroups != Subgroups::None;
        if suits && !self.cpu && self.variant != Variant::WithoutLocalMemory {
            self.properties.local_memory_bytes
        } else {
            0
        }
    }

    /// The local memory worth copying tiles to: none unless it is on the chip.
    pub fn local_bytes(&self) -> usize {
        if self.properties.dedicated_local_memory { self.any_local_bytes() } else { 0 }
    }

    /// The size of work-group that the variant asks of a kernel that memory bounds, within the device's limit.
    pub fn tuned_group(&self) -> usize {
        self.group(if self.variant.has_small_groups() { SMALL_GROUP } else { self.occupancy().group_items })
    }

    /// A group size, and whether each of its work-items has `item_bytes` of local memory for a
    /// work-group reduction. That pays even where it is ordinary memory, since more work-items share the loads.
    pub fn reduction_group(&self, item_bytes: usize) -> (usize, bool) {
        // Some drivers keep a little for themselves.
        let room = self.any_local_bytes().saturating_sub(64) / item_bytes;
        match self.group(room.min(self.tuned_group())) {
            1 => (if self.cpu { 1 } else { self.group(self.tuned_group() / 4).max(self.group(16)) }, false),
            group => (group, true),
        }
    }

    /// A group size for a kernel that cannot do without `item_bytes` of local memory for each work-item.
    pub fn group_within_local_memory(&self, item_bytes: usize) -> usize {
        self.group(
            self.tuned_group().min(self.properties.local_memory_bytes.saturating_sub(128) / item_bytes),
        )
    }

    /// Whether a work-group reduction can go through subgroups.
    pub fn has_subgroups(&self) -> bool {
        self.properties.subgroups != Subgroups::None
            && self.any_local_bytes() > 0
            && self.variant != Variant::WithoutSubgroups
    }

    /// Gives a kernel with [`SUBGROUPS`] among its files a [`reduction_group`](Self::reduction_group).
    /// Its reduction is `built_in` if it is one that subgroups have a function for.
    pub fn bind_reduction(&self, kernel: &mut Kernel<'_>, group: usize, reduces: bool, built_in: bool) {
        let subgroups = reduces && built_in && self.has_subgroups();
        kernel.needs_newest_c |= subgroups && self.properties.subgroups == Subgroups::Standard;
        kernel.defines([
            ("GROUP_SIZE", group),
            ("GROUP_REDUCES", reduces.into()),
            ("SUBGROUPS", subgroups.into()),
        ]);
    }

    pub fn occupancy(&self) -> Occupancy {
        self.properties.family.occupancy()
    }

    /// Whether it is a small GPU: a work-item has some 64 registers, where a desktop GPU's has 256.
    pub fn has_few_registers(&self) -> bool {
        !self.cpu && self.properties.family != Family::Desktop
    }

    /// About how many work-items keep the device busy.
    pub fn busy_items(&self) -> usize {
        self.properties.compute_units * if self.cpu { 4 } else { self.occupancy().unit_items }
    }

    /// The parts of the device that each run whole work-groups: it takes as many to use them all.
    pub fn cores(&self) -> usize {
        self.properties.compute_units.div_ceil(self.occupancy().core_units)
    }

    /// The width of the vectors that the device computes best on.
    pub fn lanes(&self) -> usize {
        if !self.cpu {
            4
        } else if self.properties.vector_width < 16 {
            8
        } else {
            16
        }
    }

    /// The width for a loop that accumulates: a CPU needs two chains to hide their latency.
    pub fn loop_width(&self) -> usize {
        if self.cpu { 16 } else { 4 }
    }

    /// The width for moving the command's operands: wider if all their elements are narrow.
    pub fn width(&self) -> usize {
        let narrow = self.command.operands.iter().all(|operand| operand.layout.dtype.size_bytes() <= 2);
        if narrow { (2 * self.lanes()).min(16) } else { self.lanes() }
    }

    /// Whether the device is a CPU whose cache cannot hold a view.
    pub fn exceeds_cache(&self, layout: &Layout) -> bool {
        let size_bytes = layout.len() as u64 * layout.dtype.size_bytes() as u64;
        self.cpu && (1..size_bytes).contains(&self.properties.cache_bytes)
    }

    /// Whether a CPU should use non-temporal stores, which go past its cache: the destination is
    /// larger, and each of its runs along `slot` is whole cache lines.
    pub fn non_temporal(&self, axes: &Axes, slot: usize) -> bool {
        let dst = &self.command.operands[0].layout;
        let whole_lines =
            |elements: usize| elements.is_multiple_of((LINE_BYTES / dst.dtype.size_bytes()).max(1));
        let mut others = (0..axes.len()).filter(|&other| other != slot && axes.size(other) > 1);
        self.exceeds_cache(dst)
            && axes.stride(dst, slot) == 1
            && dst.offset_bytes.is_multiple_of(LINE_BYTES)
            && others.all(|other| whole_lines(axes.stride(dst, other).unsigned_abs()))
    }

    /// Refuses loops that the driver would cut short.
    pub fn check_iterations(&self, iterations: usize) -> Result<()> {
        let fits = iterations <= MAX_ITERATIONS || !is_llvmpipe(self.properties);
        ensure!(
            fits,
            Unsupported,
            "a loop of {} turns is above this driver's limit of {}",
            iterations,
            MAX_ITERATIONS
        );
        Ok(())
    }

    /// Claims scratch memory for `words` 4-byte elements, and returns the index of the first.
    pub fn scratch(&mut self, words: usize) -> usize {
        claim(&mut self.needs.scratch_bytes, words)
    }

    /// Likewise for packed memory, which only a recorded command has.
    pub fn packed(&mut self, words: usize) -> usize {
        claim(&mut self.needs.packed_bytes, words)
    }

    /// Launches an entry point in each run, in as many pieces as the watchdog needs.
    pub fn launch(&mut self, kernel: &mut Kernel<'_>, entry: &'static str, grid: Grid) -> Result<()> {
        self.dispatch(kernel, entry, grid, false)
    }

    /// Launches an entry point once, to fill the packed memory from constant operands.
    pub fn pack(&mut self, kernel: &mut Kernel<'_>, entry: &'static str, grid: Grid) -> Result<()> {
        self.dispatch(kernel, entry, grid, true)
    }

    /// The groups of each piece, where a launch is cut into equal pieces that are safe to run at once.
    fn piece(&self, grid: &Grid) -> usize {
        let unit_work: u64 = if self.properties.unified_memory && !self.cpu { 1 << 28 } else { 1 << 32 };
        let units = self.properties.compute_units;
        let groups = unit_work.saturating_mul(units as u64) / grid.group_work.max(1) as u64;
        let most = usize::try_from(groups).unwrap_or(usize::MAX).max(self.cores());
        let most = most.min(if self.cpu && self.recorded { SMALL_GRID_ITEMS } else { 1 << 30 } / grid.local);
        grid.groups.div_ceil(grid.groups.div_ceil(most))
    }

    fn dispatch(
        &mut self,
        kernel: &mut Kernel<'_>,
        entry: &'static str,
        grid: Grid,
        packs: bool,
    ) -> Result<()> {
        ensure!(!kernel.overflowed, Limit, "the kernel {} has too many parameters", entry);
        if self.sink.is_none() || grid.groups == 0 {
            return Ok(());
        }
        let (mut buffers, mut words) = (Buffers::new(), Words::new());
        let key = loop {
            words.extend([0]);
            let key = kernel.pack(&mut buffers, &mut words);
            // Room for what a CPU's entry point tells its work-item.
            words.extend([0; 2].into_iter().filter(|_| self.cpu));
            let bytes = buffers.len() * (self.properties.address_bits / 8) + words.len() * 4;
            if bytes <= self.properties.max_parameter_bytes {
                break key;
            }
            // Constants take no room among the arguments.
            ensure!(!kernel.request.is_exact(), Limit, "the kernel {} has too many arguments", entry);
            (kernel.request.recorded, kernel.request.exact) = (true, true);
            buffers.clear();
            words.clear();
        };
        let work = grid.group_work.saturating_mul(grid.groups);
        let specialised = kernel.eager_specialisation().filter(|specialisation| {
            work >= SPECIALISED_WORK && specialisation.entry == entry && specialisation.holds(kernel)
        });
        let entry = specialised.map_or(entry, |specialisation| specialisation.specialised);
        let (piece, local) = (self.piece(&grid), grid.local);
        let Some(sink) = &mut self.sink else { return Ok(()) };
        (0..grid.groups).step_by(piece).try_for_each(|first| {
            words[0] = first as u32;
            let global = piece.min(grid.groups - first) * local;
            let (buffers, bytes) = (&buffers, bytemuck::cast_slice(&words));
            sink(&Dispatch {
                packs,
                key,
                entry,
                buffers,
                bytes,
                global,
                local,
                is_piece: piece < grid.groups,
                kernel,
            })
        })
    }
}

/// Claims start on 128-byte boundaries.
fn claim(total_bytes: &mut usize, words: usize) -> usize {
    let start = total_bytes.div_ceil(128).saturating_mul(128);
    *total_bytes = start.saturating_add(words.saturating_mul(4));
    start / 4
}
