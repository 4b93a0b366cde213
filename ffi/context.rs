//! Contexts.
//!
//! A context lives in two regions: its *tables*, whose size follows from its limits, and its *pool*,
//! which holds the host's copies of tensors and a few hundred bytes for each device, recording and
//! file. Firmware gives both as static arrays:
//!
//! @code{.c}
//! static uint8_t tables[TENSOR_TABLE_BYTES(16, 16, 8, 2)], pool[16 << 10];
//! tensor_config config = {.tables = tables, .table_bytes = sizeof tables,
//!                         .pool = pool, .pool_bytes = sizeof pool,
//!                         .limits = {.tensors = 16, .storages = 16, .commands = 8, .devices = 2}};
//! @endcode

use crate::call::{Entered, IDLE, Inner, Outcome, Shell, call};
use crate::errors::{TENSOR_OK, tensor_status};
use crate::pointers::{memory, optional_string, read_struct, span};
use crate::types::{tensor_context, tensor_dtype, to_dtype};
use core::cell::UnsafeCell;
use core::ffi::{c_char, c_void};
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use libtensor_core::engine::{Engine, Growth, Limits};
use libtensor_core::{Result, ensure};

/// How much a context can hold, up to 1048576 of each. A full table's message names its limit.
///
/// The defaults are given for tables that the caller provides. Where the library provides them, they
/// grow with use, by default to 65536 tensors, storages and commands (16384 in a 32-bit process), 8 devices and 1024 objects.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tensor_limits {
    /// Tensors alive at once, views included. Default 16.
    pub tensors: u32,
    /// Storages alive at once; until a recording ends, each result in it has one. Default `tensors`.
    pub storages: u32,
    /// Ops in all recordings together; those fused away are given back. Default 0, which allows no recording.
    pub commands: u32,
    /// Devices, the host included; at most 32. Default 2.
    pub devices: u32,
    /// Recordings, custom kernels, open files and models together. Default 8.
    pub objects: u32,
    /// Separate valid ranges tracked in each copy of a storage. The default is the most: 16, or 3 on bare metal.
    pub intervals: u32,
    /// Must be 0.
    pub reserved: [u32; 2],
}

impl tensor_limits {
    #[inline(always)]
    fn decode(&self, defaults: &Limits) -> Limits {
        let or = |given, default| if given == 0 { default } else { given };
        let mut limits = *defaults;
        limits.tensors = or(self.tensors, defaults.tensors);
        limits.storages = or(self.storages, limits.tensors);
        limits.commands = or(self.commands, defaults.commands);
        limits.devices = or(self.devices, defaults.devices);
        limits.objects = or(self.objects, defaults.objects);
        limits.intervals = or(self.intervals, defaults.intervals);
        limits
    }
}

/// How to make a context.
#[repr(C)]
pub struct tensor_config {
    /// `sizeof(tensor_config)`, or 0.
    pub size: u32,
    /// The threads that the host's ops use, the caller's included. Default: the `TENSOR_THREADS`
    /// variable, else one for each core. Bare metal has 1, until tensor_set_parallel(). Starting
    /// a thread uses the heap, so a hosted program that must have none sets 1. If the system refuses
    /// some threads, the others do their work.
    pub threads: u32,
    /// Memory for the tables, at any alignment, until tensor_destroy(). Null lets a hosted library provide it.
    pub tables: *mut c_void,
    /// Its size: tensor_table_bytes(), or at least tensor_small_table_bytes().
    pub table_bytes: usize,
    /// Memory for the pool, at any alignment, until tensor_destroy(). Null lets a hosted library provide it.
    pub pool: *mut c_void,
    /// Its size. Where the library provides it, the default is a pool that starts at 2 MiB, grows up to the
    /// machine's memory, and gives back what is freed.
    pub pool_bytes: usize,
    /// The capacities.
    pub limits: tensor_limits,
}

/// The tables and the pool.
type Regions = [NonNull<[u8]>; 2];

const SMALL: Limits = Limits::new(16, 16, 0);

/// A shell, and the memory that the library reserved for it.
#[repr(C)]
struct Home {
    shell: Shell,
    reserved: ManuallyDrop<platform::Reserved>,
}

const HOME_BYTES: usize = size_of::<Home>() + align_of::<Home>() - 1;

/// Both macros of context.h are bounds on this target, for each table and for none.
const _: () = {
    const fn holds(tensors: usize, storages: usize, commands: usize, devices: usize) -> bool {
        let [fixed, tensor, storage, replica, largest, typical, device] = if cfg!(target_os = "none") {
            [176, 20, 16, 8, 216, 61, 4]
        } else {
            [512, 24, 24, 36, 1152, 256, 6]
        };
        let others = fixed + tensors * tensor + storages * (storage + devices * replica) + devices * device;
        let (words, small_words) = (others + commands * largest, others + largest + commands * typical);
        let mut limits = Limits::new(tensors as u32, storages as u32, commands as u32);
        limits.devices = devices as u32;
        limits.table_bytes() + HOME_BYTES <= words * size_of::<usize>()
            && limits.small_table_bytes() + HOME_BYTES <= small_words * size_of::<usize>()
            && limits.small_table_bytes() <= limits.table_bytes()
    }
    assert!(holds(1, 1, 1, 1) && holds(9999, 1, 1, 1) && holds(1, 9999, 1, 1) && holds(1, 1, 9999, 1));
    assert!(holds(1, 1, 2, 1) && holds(1, 1, 1, 32) && holds(1, 9999, 1, 32));
};

/// And those for the pool hold on bare metal.
#[cfg(target_os = "none")]
const _: () = {
    use libtensor_core::capacities::{POOL_ALIGN_BYTES, QUANTIZED_SCRATCH_BYTES};
    assert!(POOL_ALIGN_BYTES == 4 * size_of::<usize>() && QUANTIZED_SCRATCH_BYTES <= 2048);
    assert!(libtensor_core::ops::DRAFT_BYTES <= 200 * size_of::<usize>());
};

/// The `table_bytes` for these limits, with room for the largest commands; 0 if a limit is out of range.
/// TENSOR_TABLE_BYTES() is a constant bound.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_table_bytes(limits: tensor_limits) -> usize {
    let limits = limits.decode(&SMALL);
    limits.check().map_or(0, |()| limits.table_bytes().saturating_add(HOME_BYTES))
}

/// The least `table_bytes` for these limits, or 0 as above. TENSOR_SMALL_TABLE_BYTES() is a constant bound.
///
/// A recorded command takes the bytes that it uses, and this counts each as a convolution with a bias and
/// a ReLU, which is under a third of the largest. If they are larger on the whole, they take any further
/// bytes of the tables, and then the pool's.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_small_table_bytes(limits: tensor_limits) -> usize {
    let limits = limits.decode(&SMALL);
    limits.check().map_or(0, |()| limits.small_table_bytes().saturating_add(HOME_BYTES))
}

/// Makes a context, and sets `*cx` to it or to null. A null `config` gives roomy defaults, when hosted.
///
/// Errors: ::TENSOR_ERROR_LIMIT if `table_bytes` is too small, ::TENSOR_ERROR_ARGUMENT if a limit
/// is out of range or the `TENSOR_INSTRUCTION_SET` variable names none that this processor has,
/// ::TENSOR_ERROR_MEMORY if the system refuses or the pool is under 256 bytes.
/// tensor_status_name() puts them into words.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_init(
    config: *const tensor_config,
    cx: *mut *mut tensor_context,
) -> tensor_status {
    // SAFETY: the caller passes a config or null, a place for the result, and memory that is ours.
    let made = span(cx, 1).and_then(|_| unsafe {
        cx.write(core::ptr::null_mut());
        make(&read_struct(config)?).map(|home| cx.write(home.cast()))
    });
    made.map_or_else(|error| tensor_status::failure(error.status()), |()| TENSOR_OK)
}

/// # Safety
/// The config's memory is null or the context's alone, until it is destroyed.
#[inline(always)]
unsafe fn make(config: &tensor_config) -> Result<*mut Home> {
    let roomy = cfg!(feature = "hosted") && config.tables.is_null();
    let limits = config.limits.decode(if roomy { &Limits::ROOMY } else { &SMALL });
    limits.check()?;
    ensure!(config.limits.reserved == [0; 2], Argument, "limits.reserved is not 0");
    // SAFETY: `reserved` is dropped after the engine, here and in `tensor_destroy`.
    let (reserved, [tables, pool], growth, seed) = unsafe { platform::memory(config, &limits) }?;
    ensure!(tables.len() >= HOME_BYTES, Limit, "table_bytes is too small");
    let start = tables.cast::<u8>().as_ptr();
    // SAFETY: the tables hold `HOME_BYTES` for an aligned `Home`, and the engine gets the rest.
    unsafe {
        let home = start.add(start.addr().wrapping_neg() % align_of::<Home>()).cast::<Home>();
        let bytes =
            |first: *mut u8, len| core::slice::from_raw_parts_mut(first.cast::<MaybeUninit<u8>>(), len);
        let tables = bytes(start.add(HOME_BYTES), tables.len() - HOME_BYTES);
        let mut engine =
            Engine::growing(tables, bytes(pool.cast().as_ptr(), pool.len()), &limits, seed, growth)?;
        platform::set_up_host(&mut engine, config.threads)?;
        let inner = UnsafeCell::new(Inner { engine, error: None, failed_call: None });
        let (state, refused) = (AtomicU32::new(IDLE), AtomicBool::new(false));
        let shell =
            Shell { state, refused, in_model: AtomicBool::new(false), exports: Default::default(), inner };
        home.write(Home { shell, reserved: ManuallyDrop::new(reserved) });
        home.expose_provenance();
        Ok(home)
    }
}

#[cfg(feature = "hosted")]
mod platform {
    use super::*;

    use std::hash::{BuildHasher, RandomState};

    pub type Reserved = Option<libtensor::Memory>;

    /// The tables and the pool, how they grow, and a seed that no earlier context at this address had.
    ///
    /// # Safety
    /// What is reserved outlives every use of the rest.
    pub unsafe fn memory(
        config: &tensor_config,
        limits: &Limits,
    ) -> Result<(Reserved, Regions, Growth<'static>, u32)> {
        let reserved =
            (config.tables.is_null() || config.pool.is_null()).then(libtensor::Memory::new).transpose()?;
        let mut growth = Growth::default();
        let tables = match &reserved {
            // SAFETY: the caller's promise, and a context serves one call at a time.
            Some(reserved) if config.tables.is_null() => unsafe {
                reserved.tables(limits, HOME_BYTES, &mut growth)
            },
            _ => super::memory(config.tables, config.table_bytes),
        }?;
        let pool = match &reserved {
            // SAFETY: as above.
            Some(reserved) if config.pool.is_null() => unsafe {
                reserved.pool(config.pool_bytes, &mut growth)
            },
            _ => super::memory(config.pool, config.pool_bytes),
        }?;
        Ok((reserved, [tables, pool], growth, RandomState::new().hash_one(0) as u32))
    }

    pub fn set_up_host(engine: &mut Engine<'_>, threads: u32) -> Result<()> {
        engine.set_instruction_set(libtensor::instruction_set()?)?;
        engine.set_workers(libtensor::workers(threads as usize)?)
    }
}

#[cfg(not(feature = "hosted"))]
mod platform {
    use super::*;

    pub type Reserved = Option<core::convert::Infallible>;

    #[inline(always)]
    pub unsafe fn memory(
        config: &tensor_config,
        _: &Limits,
    ) -> Result<(Reserved, Regions, Growth<'static>, u32)> {
        Ok((
            None,
            [
                super::memory(config.tables, config.table_bytes)?,
                super::memory(config.pool, config.pool_bytes)?,
            ],
            Growth::default(),
            0,
        ))
    }

    pub fn set_up_host(_: &mut Engine<'_>, _: u32) -> Result<()> {
        Ok(())
    }
}

/// Waits for the devices, and frees everything that the context holds. Null is ignored.
/// While a tensor is exported by tensor_to_dlpack(): ::TENSOR_ERROR_BUSY.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_destroy(cx: Option<&mut tensor_context>) -> tensor_status {
    if cx.is_none() {
        return TENSOR_OK;
    }
    let shell = match Entered::new(cx) {
        Ok(entered) if cfg!(feature = "hosted") && entered.0.in_model.load(Ordering::Relaxed) => {
            return entered
                .run(&"destroy", |_| Err(libtensor_core::error!(Busy, "a model is being applied")));
        }
        Ok(entered) => match entered.0.exports.check_none() {
            Ok(()) => ManuallyDrop::new(entered).0,
            refusal => return entered.run(&"destroy", |_| refusal),
        },
        Err(status) => return tensor_status::failure(status),
    };
    let home = core::ptr::with_exposed_provenance_mut::<Home>(core::ptr::from_ref(shell).addr());
    // SAFETY: the context stays busy while its engine is dropped, so callbacks cannot enter; then
    // it is no context. The shell begins a `Home`, whose memory goes last.
    unsafe {
        shell.inner.get().drop_in_place();
        shell.state.store(0, Ordering::Release);
        let _reserved = ManuallyDrop::take(&mut (*home).reserved);
    }
    TENSOR_OK
}

/// In strict mode, an op, replay, map or write that would move bytes between devices fails with
/// ::TENSOR_ERROR_TRANSFER. Calls that ask for bytes, such as tensor_sync() and tensor_read(), still move them.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_set_strict(cx: Option<&mut tensor_context>, strict: bool) -> tensor_status {
    call(cx, &"set_strict", |engine| {
        engine.set_strict(strict);
        Ok(())
    })
}

/// Lets an op that the current device lacks run on the host, in place of ::TENSOR_ERROR_UNSUPPORTED.
/// tensor_counters::fallbacks counts them.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_set_fallback(cx: Option<&mut tensor_context>, allowed: bool) -> tensor_status {
    call(cx, &"set_fallback", |engine| {
        engine.set_fallback(allowed);
        Ok(())
    })
}

/// Lets the convolutions that are recorded from now on use Winograd's algorithm, as at first, or not.
///
/// It is faster for many 3x3 layers of stride 1 with constant weights. But it errs by up to 3e-5 of the largest
/// output, and spreads a NaN or an infinity over the 2x2 or 4x4 block of outputs around it.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_set_winograd(cx: Option<&mut tensor_context>, allowed: bool) -> tensor_status {
    call(cx, &"set_winograd", |engine| {
        engine.set_winograd(allowed);
        Ok(())
    })
}

/// Trades speed for memory in the recordings that end or are tuned from now on; it is off at first.
///
/// A recording keeps a rearranged copy of constant weights. With `compact`, it keeps none that is larger than the
/// original, but for 64 bytes of alignment: there is no Winograd's algorithm, and f16, bf16 and block types are
/// widened anew in each replay. Bare metal ignores it.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_set_compact_weights(
    cx: Option<&mut tensor_context>,
    compact: bool,
) -> tensor_status {
    call(cx, &"set_compact_weights", |engine| {
        engine.set_compact_weights(compact);
        Ok(())
    })
}

/// Chooses ::TENSOR_F32, as at first, or ::TENSOR_F16 for what is issued from now on. A recording keeps the
/// precision that each op was issued at. Bare metal ignores it.
///
/// At f16, a matmul, a convolution or an attention of f16 tensors may multiply in f16, and add short runs of products
/// in f16 too, where the device can. Ops on other types do not change. A model that is applied keeps its f32 weights
/// and activations as f16, on any device; its inputs and outputs keep their types. docs/models.md has the rules.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_set_precision(
    cx: Option<&mut tensor_context>,
    precision: tensor_dtype,
) -> tensor_status {
    call(cx, &"set_precision", |engine| engine.set_precision(to_dtype(precision)?))
}

/// Names the ops that follow, until it is called again; null or "" ends that. The name is UTF-8, and is copied.
/// One of more than 255 bytes keeps its end. Bare metal ignores it.
///
/// It shows in the messages of calls that fail meanwhile, in profiles and in launch events. A recording keeps each
/// command's name, for those and for tensor_format_recording(). A fused command has the name of the op that it is
/// listed as: the convolution's, not that of the ReLU after it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_set_layer(
    cx: Option<&mut tensor_context>,
    name: *const c_char,
) -> tensor_status {
    // SAFETY: the caller passes a string or null.
    call(cx, &"set_layer", |engine| engine.set_layer(unsafe { optional_string(name) }?))
}

/// The library's version, in the form of ::TENSOR_VERSION.
#[unsafe(no_mangle)]
pub extern "C" fn tensor_version() -> u32 {
    const fn number(digits: &str) -> u32 {
        match u32::from_str_radix(digits, 10) {
            Ok(number) => number,
            Err(_) => 0,
        }
    }
    const {
        number(env!("CARGO_PKG_VERSION_MAJOR")) * 10000
            + number(env!("CARGO_PKG_VERSION_MINOR")) * 100
            + number(env!("CARGO_PKG_VERSION_PATCH"))
    }
}
