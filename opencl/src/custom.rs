//! The user's own kernels: building them, and checking each launch against their parameters.

use crate::bound::Bound;
use crate::driver::{Driver, Grid, Parameter, Space};
use crate::launch_list::LaunchList;
use crate::lower::Memory;
use crate::programs::terminated;
use crate::state::State;
use crate::user_kernel::UserKernel;
use libtensor_core::command::{Command, KernelArg, Launch, Operand};
use libtensor_core::engine::{KERNEL_PRELUDE, Metadata};
use libtensor_core::{Result, ensure, error};
use opencl_sys::CL_INVALID_ARG_SIZE;
use std::rc::Rc;

/// The size of one of OpenCL C's scalar or vector types.
fn size_of_type(name: &str) -> Option<usize> {
    let scalar = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let bytes = match scalar.strip_prefix("unsigned ").or(scalar.strip_prefix('u')).unwrap_or(scalar) {
        "char" => 1,
        "short" | "half" => 2,
        "int" | "float" => 4,
        "long" | "double" => 8,
        _ => return None,
    };
    match &name[scalar.len()..] {
        "" => Some(bytes),
        lanes @ ("2" | "3" | "4" | "8" | "16") => {
            Some(bytes * lanes.parse::<usize>().ok()?.next_power_of_two())
        }
        _ => None,
    }
}

fn operand(command: &Command, index: u8) -> Result<&Operand> {
    command.operands.get(usize::from(index)).ok_or_else(|| error!(Argument, "an argument names no tensor"))
}

impl State {
    pub(crate) fn build_kernel(
        &mut self,
        source: &str,
        entry: &str,
        options: &str,
        log: &mut dyn FnMut(&str),
    ) -> Result<usize> {
        self.timeline.check()?;
        ensure!(
            !source.is_empty() && !source.contains('\0'),
            Argument,
            "the kernel's source is empty or has a NUL"
        );
        // No key could cover the text of an included file.
        let cacheable = !source.contains("include") && !options.contains("include");
        let source = &format!("{}\n{source}", KERNEL_PRELUDE.trim_end());
        let (driver, entry) = (&self.timeline.driver, terminated(entry, "name")?);
        let options = terminated(&format!("-cl-kernel-arg-info {options}"), "options")?;
        let key = self.programs.cache.key(options.as_bytes(), source.as_bytes());
        let cached = cacheable.then(|| self.programs.load(driver, key, &options)).flatten();
        let cached = cached.map(|program| UserKernel::new(driver, program, &entry)).transpose()?;
        // Some drivers keep no description of the parameters in a binary, and launches need it.
        let described = |kernel: &UserKernel| kernel.parameters.iter().all(Option::is_some);
        let kernel = match cached.filter(|kernel| described(kernel) || !self.properties.has_compiler) {
            Some(kernel) => kernel,
            None => {
                let program = self.programs.compile(driver, source, &options, Some(log))?;
                if cacheable {
                    self.programs.save(driver, &program, key);
                }
                UserKernel::new(driver, program, &entry)?
            }
        };
        Ok(self.user_kernels.insert(kernel) + 1)
    }

    /// Checks a launch, sets every argument but the buffers, and makes `list` of it.
    pub(crate) fn prepare_custom(
        &self,
        list: &mut LaunchList,
        command: &Command,
        launch: &Launch,
        recorded: bool,
    ) -> Result<()> {
        let user = self.user_kernels.get(launch.kernel.wrapping_sub(1));
        let (driver, user) =
            (&self.timeline.driver, user.ok_or_else(|| error!(Handle, "the device has no such kernel"))?);
        let (given, wanted) = (launch.args.len(), user.parameters.len());
        ensure!(given == wanted, Argument, "the kernel takes {} arguments, not {}", wanted, given);
        let grid = self.check_grid(launch, &user.shared)?;
        let kernel = match recorded {
            true => Rc::new(Bound::new(driver, driver.kernel(&user.program, &user.entry)?)?),
            false => user.shared.clone(),
        };
        for (index, (arg, parameter)) in launch.args.iter().zip(&user.parameters).enumerate() {
            if let Some(parameter) = parameter {
                self.check_argument(command, index, arg, parameter)?;
            }
            set_argument(driver, &kernel, command, index, arg)?;
        }
        let buffers = (0..).zip(&launch.args).filter_map(|(index, arg)| match *arg {
            KernelArg::Buffer(operand) => Some((index, Memory::Operand(operand))),
            _ => None,
        });
        list.clear();
        list.push((kernel, grid, false), buffers, &[]);
        let is_constant = |index: &usize| user.is_constant(*index);
        list.constant_parameters = (0..given).filter(is_constant).map(|index| 1 << index).sum();
        Ok(())
    }

    fn check_grid(&self, launch: &Launch, kernel: &Bound) -> Result<Grid> {
        let (rank, limits) = (usize::from(launch.dimensions), &self.properties);
        ensure!((1..=3).contains(&rank), Argument, "a launch has 1 to 3 dimensions, not {}", rank);
        let (global, local) = (&launch.global[..rank], &launch.local[..rank]);
        let most = usize::MAX >> usize::BITS.saturating_sub(limits.address_bits.max(32) as u32);
        let items = global.iter().try_fold(1usize, |items, &size| items.checked_mul(size));
        let fits = items.is_some_and(|items| (1..=most).contains(&items));
        ensure!(fits, Argument, "the device cannot launch {} work-items: at most {} in all", global, most);
        let chosen = local.iter().any(|&size| size > 0);
        if chosen {
            let divides = global.iter().zip(local).all(|(&all, &group)| all.is_multiple_of(group));
            ensure!(divides, Argument, "work-groups of {} do not divide {} work-items", local, global);
            let (limit, sides) = (kernel.group_limit, &limits.max_work_items[..rank]);
            let fits = local.iter().product::<usize>() <= limit
                && local.iter().zip(sides).all(|(size, most)| size <= most);
            ensure!(
                fits,
                Limit,
                "work-groups of {} are too large: at most {} items, within {}",
                local,
                limit,
                sides
            );
        }
        let asked =
            launch.args.iter().map(|arg| if let KernelArg::Local(bytes) = *arg { bytes.into() } else { 0 });
        let (bytes, limit) = (kernel.local_bytes.saturating_add(asked.sum()), limits.local_memory_bytes);
        let shown = bytes.try_into().unwrap_or(usize::MAX);
        ensure!(
            bytes <= limit as u64,
            Limit,
            "the launch needs {} bytes of local memory, of {}",
            shown,
            limit
        );
        Ok(Grid {
            is_piece: false,
            dimensions: rank as u32,
            global: launch.global,
            local: if chosen { launch.local } else { [0; 3] },
        })
    }

    /// A value in the place of a pointer crashes most drivers, so none gets that far.
    fn check_argument(
        &self,
        command: &Command,
        index: usize,
        arg: &KernelArg,
        parameter: &Parameter,
    ) -> Result<()> {
        let (space, declared) = (parameter.space, &*parameter.type_name);
        let (fits, given, size_bytes) = match *arg {
            KernelArg::Buffer(_) => (matches!(space, Space::Global | Space::Constant), "a tensor", None),
            KernelArg::Local(bytes) => {
                (space == Space::Local && bytes > 0, "local memory", Some(bytes as usize))
            }
            KernelArg::Metadata(_) => {
                (space == Space::Value && size_of_type(declared).is_none(), "a tensor's metadata", None)
            }
            KernelArg::Scalar(_, len) => {
                let sized = size_of_type(declared).is_none_or(|bytes| bytes == usize::from(len));
                (space == Space::Value && sized, "a scalar", Some(len.into()))
            }
        };
        if !fits {
            let given =
                size_bytes.map_or_else(|| given.to_owned(), |bytes| format!("{given} of {bytes} bytes"));
            return Err(error!(
                Argument,
                "argument {} is {}, but the kernel declares {}", index, &*given, declared
            ));
        }
        if let KernelArg::Buffer(tensor) = *arg {
            let operand = operand(command, tensor)?;
            let read_only = parameter.is_const || space == Space::Constant;
            let fits = !(read_only && operand.access.writes());
            ensure!(fits, ReadOnly, "argument {} is an output, but the kernel only reads it", index);
        }
        Ok(())
    }
}

fn set_argument(
    driver: &Driver,
    bound: &Bound,
    command: &Command,
    index: usize,
    arg: &KernelArg,
) -> Result<()> {
    let set = match arg {
        KernelArg::Buffer(_) => Ok(()),
        KernelArg::Local(bytes) => driver.set_local(&bound.kernel, index, *bytes as usize),
        KernelArg::Scalar(bytes, len) => {
            driver.set_value(&bound.kernel, index, bytes.get(..usize::from(*len)).unwrap_or(bytes))
        }
        KernelArg::Metadata(tensor) => {
            let Metadata { shape, strides, offset, rank, count, .. } =
                Metadata::of(&operand(command, *tensor)?.layout)?;
            let mut words = [0; size_of::<Metadata>() / 4];
            words
                .iter_mut()
                .zip(shape.into_iter().chain(strides).chain([offset, rank, count]))
                .for_each(|(to, word)| *to = word);
            driver.set_value(&bound.kernel, index, bytemuck::bytes_of(&words))
        }
    };
    set.map_err(|fault| match fault.code {
        CL_INVALID_ARG_SIZE => {
            error!(Argument, "argument {} has not the size that the kernel declares", index)
        }
        _ => fault.into(),
    })
}
