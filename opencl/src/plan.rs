//! Planning: which variant of a command runs, and its launch list.

use crate::driver::Grid;
use crate::launch_list::LaunchList;
use crate::lower::{self, Dispatch, Occasion, Request, Variant};
use crate::programs::{Purpose, gives_way};
use crate::state::State;
use libtensor_core::backend::Packing;
use libtensor_core::command::{Command, OpKind};
use libtensor_core::{Result, Status, ensure, error};

impl State {
    /// Makes `list` of a command. One that is `recorded` runs the tuner's winner, or else prefers the formats
    /// in which its constants are `packed` already.
    pub(crate) fn plan(
        &mut self,
        list: &mut LaunchList,
        command: &Command,
        recorded: bool,
        packed: &[Packing],
    ) -> Result<()> {
        let planned = match &command.kind {
            OpKind::Custom(launch) => self.prepare_custom(list, command, launch, recorded),
            _ if !recorded && command.operands[0].constant => self.plan_folded(list, command),
            _ if !recorded => self.plan_eager(list, command),
            _ => match self.winner(command) {
                Some(winner) => self.prepare_or_default(list, command, Purpose::Tuned, winner),
                None => match lower::sharing_variant(command, &self.properties, packed) {
                    Variant::Default => self.prepare_default(list, command, Purpose::Recorded),
                    variant => self.prepare_or_default(list, command, Purpose::Recorded, variant),
                },
            },
        };
        // A lost device fails to build, too, and that is the better thing to report.
        if planned.is_err_and(|error| matches!(error.status(), Status::Device | Status::Memory)) {
            self.timeline.finish()?;
        }
        planned
    }

    /// Prepares a recorded command's variant, or else its default in shared programs.
    pub(crate) fn prepare_or_default(
        &mut self,
        list: &mut LaunchList,
        command: &Command,
        purpose: Purpose,
        variant: Variant,
    ) -> Result<()> {
        if self.prepare(list, command, purpose, variant).is_ok() {
            return Ok(());
        }
        self.prepare_default(list, command, Purpose::Recorded)
    }

    /// A command that a recording folds takes shared programs, which build far more quickly than those for any shape.
    fn plan_folded(&mut self, list: &mut LaunchList, command: &Command) -> Result<()> {
        match self.lower(list, command, Purpose::Eager, true, Variant::Default) {
            Ok(()) if list.needs.packed_bytes == 0 => Ok(()),
            _ => self.plan_eager(list, command),
        }
    }

    /// A new program comes with those that other shapes of the command would need.
    fn plan_eager(&mut self, list: &mut LaunchList, command: &Command) -> Result<()> {
        let programs = |state: &Self| state.programs.builds + state.programs.cache_loads;
        let before = programs(self);
        self.prepare_default(list, command, Purpose::Eager)?;
        if programs(self) == before {
            return Ok(());
        }
        lower::variants(command, &self.properties, Occasion::BuildingAhead).into_iter().try_for_each(
            |variant| {
                match self.prepare(&mut LaunchList::default(), command, Purpose::Ahead, variant) {
                    // This shape may be past a limit of a kernel that it does not use, and
                    // shapes that need a kernel which does not build have their fallbacks.
                    Err(error) if error.status() == Status::Unsupported || gives_way(&error) => Ok(()),
                    result => result,
                }
            },
        )
    }

    /// Makes `list` of exactly this variant of a command.
    pub(crate) fn prepare(
        &mut self,
        list: &mut LaunchList,
        command: &Command,
        purpose: Purpose,
        variant: Variant,
    ) -> Result<()> {
        self.lower(list, command, purpose, !purpose.is_eager(), variant)
    }

    /// Makes `list` of a command's default variant, or else of the first fallback that builds and
    /// fits. After its own, a recorded command has the programs of an eager one.
    pub(crate) fn prepare_default(
        &mut self,
        list: &mut LaunchList,
        command: &Command,
        purpose: Purpose,
    ) -> Result<()> {
        let failed_before = self.programs.failed.len();
        let error = match self.prepare(list, command, purpose, Variant::Default) {
            Err(error) if gives_way(&error) => error,
            result => return result,
        };
        let recorded = if purpose.is_eager() { &[false][..] } else { &[true, false] };
        for &recorded in recorded {
            for fallback in lower::variants(command, &self.properties, Occasion::Fallback) {
                if self.lower(list, command, purpose, recorded, fallback).is_ok() {
                    return Ok(());
                }
            }
        }
        // When nothing builds, the cause may pass, as a full disk does. The next call tries afresh.
        self.programs.failed.truncate(failed_before);
        Err(error)
    }

    /// Lowers a command into `list`, building what is missing. If a kernel turns out to take
    /// smaller work-groups than the lowering assumed, lowers again under that limit.
    fn lower(
        &mut self,
        list: &mut LaunchList,
        command: &Command,
        purpose: Purpose,
        recorded: bool,
        variant: Variant,
    ) -> Result<()> {
        let properties = &self.properties;
        let exact = matches!(purpose, Purpose::Tuned | Purpose::Trial);
        let mut request = Request { exact, ..Request::new(command, properties, recorded, variant) };
        loop {
            list.clear();
            let mut group_limit = request.group_limit;
            let mut sink = |dispatch: &Dispatch<'_>| {
                let kernel = self.programs.kernel(&self.timeline.driver, dispatch, purpose)?;
                let (entry, global, local) = (dispatch.entry, dispatch.global, dispatch.local);
                if local > kernel.group_limit {
                    group_limit = group_limit.min(kernel.group_limit);
                    return Err(error!(
                        Limit,
                        "the kernel {} takes at most {} work-items", entry, group_limit
                    ));
                }
                let (bytes, limit) = (kernel.local_bytes as usize, properties.local_memory_bytes);
                ensure!(
                    bytes <= limit,
                    Limit,
                    "the kernel {} needs {} bytes of local memory, of {}",
                    entry,
                    bytes,
                    limit
                );
                let grid = Grid {
                    dimensions: 1,
                    global: [global, 1, 1],
                    local: [local, 1, 1],
                    is_piece: dispatch.is_piece,
                };
                let launch = (kernel, grid, dispatch.packs);
                list.push(launch, (0..).zip(dispatch.buffers.iter().copied()), dispatch.bytes);
                Ok(())
            };
            let needs = lower::lower(&request, Some(&mut sink));
            self.programs.save_new(&self.timeline.driver);
            match needs {
                Err(_) if group_limit < request.group_limit => request.group_limit = group_limit,
                needs => return needs.map(|needs| list.needs = needs),
            }
        }
    }
}
