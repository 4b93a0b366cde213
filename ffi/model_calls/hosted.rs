//! Models as objects of the engine.

use super::{Place, custom};
use crate::call::{Entered, Outcome, call};
use crate::errors::tensor_status;
use crate::models::{tensor_model, tensor_model_info, tensor_model_options, tensor_model_port};
use crate::pointers::{array, read_struct, span, string};
use crate::types::{tensor_context, tensor_dims, tensor_t};
use core::any::Any;
use core::ffi::c_char;
use core::sync::atomic::Ordering;
use libtensor_core::engine::{Engine, HandleKind};
use libtensor_core::float_mode::DefaultFloatMode;
use libtensor_core::{MAX_RANK, Result, ensure, error};
use libtensor_models::{Axis, Bytes, Door, Model, Options, Port};
use std::ffi::CString;
use std::rc::Rc;

struct Open {
    /// An application holds it too.
    model: Rc<Model>,
    /// For the inputs, and then the outputs.
    names: Vec<Names>,
}

/// A port's names, as C takes them.
struct Names {
    port: CString,
    #[expect(dead_code, reason = "`axis_pointers` leads into it")]
    axes: Vec<CString>,
    axis_pointers: Vec<*const c_char>,
}

/// A name up to any NUL in it.
pub(super) fn c_string(name: &str) -> CString {
    CString::new(name.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

impl Names {
    fn new(port: &Port) -> Self {
        let name = |axis: &Axis| c_string(if let Axis::Free(name) = axis { name } else { "" });
        let axes: Vec<_> = port.shape.iter().flatten().take(MAX_RANK).map(name).collect();
        Self {
            port: c_string(&port.name),
            axis_pointers: axes.iter().map(|name| name.as_ptr()).collect(),
            axes,
        }
    }
}

impl Place {
    pub(super) fn pointer(self) -> *mut tensor_context {
        self.0
    }

    pub(super) fn enter<'a>(self) -> Result<Entered<'a>> {
        // SAFETY: the C type has no size, and the context is not destroyed while a model is being applied.
        Entered::new(unsafe { self.0.as_mut() })
            .map_err(|_| error!(Busy, "the context is in use by another thread"))
    }
}

impl Door for Place {
    fn enter(&self, f: &mut dyn FnMut(&mut Engine<'static>)) -> Result<()> {
        f(&mut Place::enter(*self)?.inner().engine);
        Ok(())
    }
}

/// # Safety
/// `options` is null or the caller's, with as many ops as it counts.
unsafe fn decode(place: Place, options: *const tensor_model_options) -> Result<Options> {
    // SAFETY: the caller's promise.
    unsafe {
        let options = read_struct(options)?;
        let ops = array(options.ops, options.op_count)?
            .iter()
            .map(|op| Ok((string(op.name)?.to_owned(), custom::op(place, op)?)));
        Ok(Options { ops: ops.collect::<Result<_>>()?, allow_unsupported: options.allow_unsupported != 0 })
    }
}

fn insert(engine: &mut Engine<'_>, model: Model) -> Result<tensor_model> {
    fn close(engine: &mut Engine<'_>, open: &mut dyn Any) {
        if let Some(open) = open.downcast_ref::<Open>() {
            // SAFETY: only this engine has a handle of the model.
            unsafe { open.model.close(engine) };
        }
    }
    let names = model.inputs().iter().chain(model.outputs()).map(Names::new).collect();
    engine
        .insert_object(HandleKind::Model, Open { model: Rc::new(model), names }, close)
        .map(|id| tensor_model { id })
}

fn find<'a>(engine: &'a Engine<'_>, model: tensor_model) -> Result<&'a Open> {
    engine.object(HandleKind::Model, model.id)
}

/// # Safety
/// As for `tensor_model_open`.
pub(crate) unsafe fn open(
    engine: &mut Engine<'_>,
    place: Place,
    path: *const c_char,
    options: *const tensor_model_options,
) -> Result<tensor_model> {
    // SAFETY: the caller's promise.
    insert(engine, unsafe {
        libtensor::model::map_unattached(crate::paths::decode(path)?, decode(place, options)?)
    }?)
}

/// # Safety
/// As for `tensor_model_open_bytes`.
pub(crate) unsafe fn open_bytes(
    engine: &mut Engine<'_>,
    place: Place,
    bytes: &'static [u8],
    options: *const tensor_model_options,
) -> Result<tensor_model> {
    // SAFETY: the caller's promise.
    insert(engine, Model::from_bytes(&Bytes::new(bytes), unsafe { decode(place, options) }?)?)
}

pub(crate) fn close(engine: &mut Engine<'_>, model: tensor_model) -> Result<()> {
    ensure!(Rc::strong_count(&find(engine, model)?.model) == 1, Busy, "the model is being applied");
    engine.release_object::<Open>(HandleKind::Model, model.id)
}

pub(crate) fn reset(engine: &mut Engine<'_>, model: tensor_model) -> Result<()> {
    let model = find(engine, model)?.model.clone();
    // SAFETY: only this engine has a handle of the model.
    unsafe { model.reset(engine) }
}

pub(crate) fn describe(engine: &Engine<'_>, model: tensor_model) -> Result<tensor_model_info> {
    let model = &find(engine, model)?.model;
    Ok(tensor_model_info { size: 0, input_count: model.inputs().len(), output_count: model.outputs().len() })
}

pub(crate) fn port(
    engine: &Engine<'_>,
    model: tensor_model,
    is_output: bool,
    index: usize,
) -> Result<tensor_model_port> {
    let Open { model, names } = find(engine, model)?;
    let (ports, first) =
        if is_output { (model.outputs(), model.inputs().len()) } else { (model.inputs(), 0) };
    let port = ports
        .get(index)
        .ok_or_else(|| error!(Argument, "the index is {}, but there are {}", index, ports.len()))?;
    let (names, axes) = (&names[first + index], port.shape.as_deref().filter(|axes| axes.len() <= MAX_RANK));
    let sizes = axes
        .unwrap_or_default()
        .iter()
        .map(|axis| if let Axis::Fixed(size) = axis { *size as isize } else { -1 });
    let quantization = port.quantization.as_ref();
    Ok(tensor_model_port {
        size: 0,
        dtype: port.dtype.map_or(0, |dtype| dtype as u32),
        name: names.port.as_ptr(),
        has_shape: axes.is_some(),
        shape: tensor_dims::of(sizes),
        axis_names: names.axis_pointers.as_ptr(),
        scale_count: quantization.map_or(0, |quantization| quantization.scales.len()),
        scales: quantization.map_or(core::ptr::null(), |quantization| quantization.scales.as_ptr()),
        zero_points: quantization.map_or(core::ptr::null(), |quantization| quantization.zero_points.as_ptr()),
        quantized_axis: quantization.map_or(0, |quantization| quantization.axis),
    })
}

/// # Safety
/// As for `tensor_model_apply`.
pub(crate) unsafe fn apply(
    cx: Option<&mut tensor_context>,
    model: tensor_model,
    (inputs, input_count): (*const tensor_t, usize),
    (outputs, output_count): (*mut tensor_t, usize),
) -> tensor_status {
    let place = Place::of(&cx);
    let mut entered = match Entered::new(cx) {
        Ok(entered) => entered,
        Err(status) => return tensor_status::failure(status),
    };
    let prepare = |engine: &Engine<'_>| {
        // SAFETY: the caller's promise. The inputs are copied first, since the two lists may be one.
        let (inputs, outputs) = unsafe {
            let inputs = array(inputs, input_count)
                .map(|inputs| inputs.iter().map(|input| input.get()).collect::<Vec<_>>());
            let outputs = span(outputs, output_count)?;
            outputs.cast::<tensor_t>().write_bytes(0, output_count);
            (inputs?, outputs.cast::<tensor_t>())
        };
        let model = find(engine, model)?.model.clone();
        // A null input then leaves the error that made it.
        inputs.iter().try_for_each(|&input| engine.layout(input).map(drop))?;
        let wanted = model.outputs().len();
        ensure!(output_count == wanted, Argument, "the model gives {} outputs, not {}", wanted, output_count);
        Ok((model, inputs, outputs))
    };
    let (model, inputs, outputs) = match prepare(&entered.inner().engine) {
        Ok(prepared) => prepared,
        Err(error) => return entered.run(&"model_apply", |_| Err::<(), _>(error)),
    };
    let (shell, _mode) = (entered.0, DefaultFloatMode::enter());
    let was_in_model = shell.in_model.swap(true, Ordering::Relaxed);
    drop(entered);
    // SAFETY: only this context has a handle of the model.
    let results = unsafe { model.apply(Box::new(place), &inputs) };
    // SAFETY: the context is still there, since it was marked as in a model.
    call(unsafe { place.pointer().as_mut() }, &"model_apply", |_| {
        shell.in_model.store(was_in_model, Ordering::Relaxed);
        for (at, id) in results?.into_iter().enumerate() {
            // SAFETY: there is room for each of the model's outputs.
            unsafe { outputs.add(at).write(tensor_t { id: id.0 }) };
        }
        Ok(())
    })
}
