//! Built programs: found in memory, else in the persistent cache, else built from source.

use crate::Properties;
use crate::bound::Bound;
use crate::cache::{DeviceCache, Key};
use crate::driver::{Call, Driver, Grid, Kernel, Program};
use crate::lower::Dispatch;
use libtensor_core::{Error, Result, Status, ensure, error};
use opencl_sys::{CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BUILD_OPTIONS};
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::rc::Rc;

/// The most programs kept in memory. A recording keeps its own alive whatever happens here.
const MAX_PROGRAMS: usize = 1024;
const MAX_FAILURE_LOGS: usize = 16;

struct Built {
    program: Program,
    /// The kernels that eager commands share, by entry point.
    kernels: Vec<(&'static str, Rc<Bound>)>,
    /// The entry points that the driver has launched, each with its size of work-group.
    launched: Vec<(&'static str, usize)>,
    /// Its name in the persistent cache, until it is stored there.
    unsaved: Option<Key>,
    used_at: u64,
}

/// What a kernel is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// One run.
    Eager,
    /// Eager commands of other shapes, which may never come.
    Ahead,
    /// A recording, which gets kernel objects of its own so that their arguments stay set.
    Recorded,
    /// Like `Recorded`, but the program is for the command's exact shapes.
    Tuned,
    /// Like `Tuned`, but the program is not worth keeping until it has won.
    Trial,
}

impl Purpose {
    pub(crate) fn is_eager(self) -> bool {
        matches!(self, Self::Eager | Self::Ahead)
    }
}

pub(crate) struct Programs {
    built: HashMap<u64, Built>,
    /// The keys of those that [`save_new`](Self::save_new) is to store.
    new: Vec<u64>,
    /// The keys of those that did not build, oldest first, and why.
    pub failed: Vec<(u64, Error)>,
    /// What the compiler said of the first builds that it refused.
    pub failure_logs: Vec<String>,
    clock: u64,
    pub cache: DeviceCache,
    has_compiler: bool,
    pub builds: u64,
    pub cache_loads: u64,
}

/// Whether a kernel failed in a way that another might not: it did not build, the compiler ran out of
/// resources, or what it built does not fit the device.
pub(crate) fn gives_way(error: &Error) -> bool {
    matches!(error.status(), Status::Build | Status::Memory | Status::Limit)
}

/// Text for the driver, which would stop at a NUL.
pub(crate) fn terminated(text: &str, what: &str) -> Result<CString> {
    CString::new(text).map_err(|_| error!(Argument, "there is a NUL in the kernel's {}", what))
}

impl Programs {
    pub(crate) fn new(cache: DeviceCache, properties: &Properties) -> Self {
        Self {
            built: HashMap::new(),
            new: Vec::new(),
            failed: Vec::new(),
            failure_logs: Vec::new(),
            clock: 0,
            cache,
            has_compiler: properties.has_compiler,
            builds: 0,
            cache_loads: 0,
        }
    }

    /// The kernel for a dispatch. An eager one that was seen before costs one look-up.
    #[inline]
    pub(crate) fn kernel(
        &mut self,
        driver: &Driver,
        dispatch: &Dispatch<'_>,
        purpose: Purpose,
    ) -> Result<Rc<Bound>> {
        self.clock += 1;
        if let (Some(built), true) = (self.built.get_mut(&dispatch.key), purpose.is_eager())
            && let Some((_, kernel)) = built.kernels.iter().find(|(entry, _)| *entry == dispatch.entry)
        {
            built.used_at = self.clock;
            return Ok(kernel.clone());
        }
        self.new_kernel(driver, dispatch, purpose)
    }

    #[cold]
    fn new_kernel(
        &mut self,
        driver: &Driver,
        dispatch: &Dispatch<'_>,
        purpose: Purpose,
    ) -> Result<Rc<Bound>> {
        let mut built = match self.built.remove(&dispatch.key) {
            Some(built) => built,
            None => self.obtain_once(driver, dispatch)?,
        };
        if built.unsaved.is_some() && purpose != Purpose::Trial {
            self.new.push(dispatch.key);
        }
        let kernel: Call<Kernel> = driver.kernel(&built.program, &terminated(dispatch.entry, "name")?);
        let kernel = kernel.and_then(|kernel| Bound::new(driver, kernel)).map(Rc::new);
        let launch = (dispatch.entry, dispatch.local);
        if let Ok(bound) = &kernel
            && purpose != Purpose::Ahead
            && !built.launched.contains(&launch)
            // Whatever is wrong, the first real launch reports it.
            && launch_idle(driver, &bound.kernel, dispatch).is_ok()
        {
            built.launched.push(launch);
        }
        if let (Ok(kernel), true) = (&kernel, purpose.is_eager()) {
            built.kernels.push((dispatch.entry, kernel.clone()));
        }
        if self.built.len() >= MAX_PROGRAMS {
            let oldest = self.built.values().map(|built| built.used_at).min();
            self.built.retain(|_, built| Some(built.used_at) != oldest);
        }
        self.built.insert(dispatch.key, Built { used_at: self.clock, ..built });
        Ok(kernel?)
    }

    /// Like [`obtain`](Self::obtain), but a program that the compiler gave up on is not built again.
    fn obtain_once(&mut self, driver: &Driver, dispatch: &Dispatch<'_>) -> Result<Built> {
        if let Some(&(_, error)) = self.failed.iter().find(|&&(key, _)| key == dispatch.key) {
            return Err(error);
        }
        self.obtain(driver, &dispatch.source(), &dispatch.build_options()).inspect_err(|error| {
            if gives_way(error) {
                if self.failed.len() == MAX_PROGRAMS {
                    self.failed.remove(0);
                }
                self.failed.push((dispatch.key, *error));
            }
        })
    }

    fn obtain(&mut self, driver: &Driver, source: &str, options: &str) -> Result<Built> {
        let options = terminated(options, "options")?;
        let key = self.cache.key(options.as_bytes(), source.as_bytes());
        let (program, unsaved) = match self.load(driver, key, &options) {
            Some(program) => (program, None),
            None => match self.compile(driver, source, &options, None) {
                // PoCL fails a build now and then if another process is building the same text.
                Err(error) if error.status() == Status::Build => {
                    (self.compile(driver, source, &options, None)?, Some(key))
                }
                program => (program?, Some(key)),
            },
        };
        Ok(Built { program, kernels: Vec::new(), launched: Vec::new(), unsaved, used_at: 0 })
    }

    /// Stores the programs that a command has just built. That waits until the command has all its
    /// kernels, so that the binaries hold what their first launches compiled.
    #[inline]
    pub(crate) fn save_new(&mut self, driver: &Driver) {
        while let Some(key) = self.new.pop() {
            if let Some(name) = self.built.get_mut(&key).and_then(|built| built.unsaved.take()) {
                self.save(driver, &self.built[&key].program, name);
            }
        }
    }

    /// Drops the programs of trials that did not win.
    pub(crate) fn drop_trials(&mut self) {
        self.built.retain(|_, built| built.unsaved.is_none());
    }

    /// A program from the persistent cache, if it is there and the driver takes it.
    pub(crate) fn load(&mut self, driver: &Driver, key: Key, options: &CStr) -> Option<Program> {
        let program = driver.program_from_binary(&self.cache.load(key)?).ok()?;
        driver.build(&program, options).ok()?;
        self.cache_loads += 1;
        Some(program)
    }

    pub(crate) fn save(&self, driver: &Driver, program: &Program, key: Key) {
        if let Some(Ok(binary)) = self.cache.is_on().then(|| driver.binary(program)) {
            self.cache.store(key, &binary);
        }
    }

    /// Builds a program from source, and gives the compiler's words to `log` if there are any.
    pub(crate) fn compile(
        &mut self,
        driver: &Driver,
        source: &str,
        options: &CStr,
        log: Option<&mut dyn FnMut(&str)>,
    ) -> Result<Program> {
        ensure!(self.has_compiler, Build, "the device has no compiler, and the kernel is not in the cache");
        let program = driver.program_from_source(source)?;
        let outcome = driver.build(&program, options);
        let wanted = outcome.is_err() || log.is_some();
        let words = if wanted { driver.build_log(&program).unwrap_or_default() } else { String::new() };
        if let Some(log) = log.filter(|_| !words.is_empty()) {
            log(&words);
        }
        if let Some(fault) = outcome.err().filter(|_| self.failure_logs.len() < MAX_FAILURE_LOGS) {
            self.failure_logs.push(format!("{}\n{words}", Error::from(fault)));
        }
        match outcome {
            Ok(()) => self.builds += 1,
            Err(fault) if fault.code == CL_BUILD_PROGRAM_FAILURE => {
                return Err(error!(Build, "the kernel did not compile: {}", &*first_complaint(&words)));
            }
            Err(fault) if fault.code == CL_INVALID_BUILD_OPTIONS => {
                return Err(error!(
                    Build,
                    "the compiler refused the options {}",
                    &*options.to_string_lossy()
                ));
            }
            Err(fault) => return Err(fault.into()),
        }
        Ok(program)
    }
}

/// Has the driver compile now what it would leave for a kernel's first launch. The queue is a new one,
/// so that this waits for no other work.
fn launch_idle(driver: &Driver, kernel: &Kernel, dispatch: &Dispatch<'_>) -> Call {
    let Some(bytes) = dispatch.idle_bytes() else { return Ok(()) };
    (0..dispatch.buffers.len()).try_for_each(|index| driver.set_buffer(kernel, index, None))?;
    driver.set_value(kernel, dispatch.buffers.len(), &bytes)?;
    let (queue, group) = (driver.queue(false)?, [dispatch.local, 1, 1]);
    driver.launch(
        &queue,
        kernel,
        &Grid { dimensions: 1, global: group, local: group, is_piece: false },
        false,
    )?;
    driver.finish(&queue)
}

/// The first error in a compiler's log, without the name of the driver's temporary file.
fn first_complaint(log: &str) -> String {
    let line = log.lines().find(|line| line.contains("error")).or(log.lines().next()).unwrap_or("no log");
    let words = line.split_whitespace().filter(|word| *word != "error:");
    let without_path = |word: &'_ str| match word.split_once(':') {
        Some((path, place)) if path.contains(['/', '<']) => format!("line {place}"),
        _ => word.to_owned(),
    };
    words.map(without_path).collect::<Vec<_>>().join(" ")
}
