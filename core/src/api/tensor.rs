//! The tensor: owning a handle, and what is known of it without its values.

use super::{Context, Dyn, ElementType, Name};
use crate::engine::{Engine, TensorId};
use crate::{DType, Layout, Result, ensure};
use core::fmt;
use core::hash::{Hash, Hasher};
use core::marker::PhantomData;

/// A view of a storage, with elements of `T`. Dropping it releases the view, and the last view the
/// storage.
///
/// Views share their storage as `Cell`s do, so writing needs only `&self`. `Clone` makes another
/// view, `Eq` and `Hash` compare storage and layout, `Debug` shows the layout and `Display` the values.
#[repr(transparent)]
pub struct Tensor<'c, T = Dyn> {
    handle: Handle<'c>,
    element: PhantomData<fn() -> T>,
}

struct Handle<'c> {
    context: &'c Context,
    id: TensorId,
    storage: u32,
    layout: Layout,
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        if self.id != NULL {
            let _ = self.context.call(&"release", |engine| engine.release(self.id));
        }
    }
}

const NULL: TensorId = TensorId(0);

impl<'c> Handle<'c> {
    /// Takes over a handle, and releases it if it has another type than `required`.
    fn new(
        context: &'c Context,
        engine: &mut Engine<'_>,
        id: TensorId,
        required: Option<DType>,
    ) -> Result<Self> {
        let operand = engine.input(id)?;
        engine.keep_if(id, |_| check_type(operand.layout.dtype, required))?;
        Ok(Self { context, id, storage: operand.storage, layout: operand.layout })
    }
}

fn check_type(dtype: DType, required: Option<DType>) -> Result<()> {
    let required = required.unwrap_or(dtype);
    ensure!(dtype == required, DType, "the tensor is {}, not {}", dtype, required);
    Ok(())
}

impl Context {
    /// Takes over a handle of the engine beneath, for extensions.
    ///
    /// # Safety
    /// Nothing else releases it.
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn tensor_from_engine(&self, name: &'static &'static str, id: TensorId) -> Result<Tensor<'_>> {
        self.make(name, |_| Ok(id))
    }

    /// [`call`](Self::call), for an `f` that makes a tensor.
    #[inline]
    pub(crate) fn make<T: ElementType>(
        &self,
        name: Name,
        f: impl FnOnce(&mut Engine<'static>) -> Result<TensorId>,
    ) -> Result<Tensor<'_, T>> {
        let handle =
            self.call(name, |engine| f(engine).and_then(|id| Handle::new(self, engine, id, T::REQUIRED)));
        Ok(Tensor { handle: handle?, element: PhantomData })
    }
}

impl<'c, T: ElementType> Tensor<'c, T> {
    /// [`Context::call`], with this tensor's handle.
    #[inline]
    pub(crate) fn call<R>(
        &self,
        name: Name,
        f: impl FnOnce(&mut Engine<'static>, TensorId) -> Result<R>,
    ) -> Result<R> {
        self.context().call(name, |engine| f(engine, self.id()))
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &'c Context {
        self.handle.context
    }

    /// Its handle in the engine, which it goes on owning.
    #[doc(hidden)]
    pub fn id(&self) -> TensorId {
        self.handle.id
    }

    /// Its element type, shape, strides and offset; `Display` describes them.
    pub fn layout(&self) -> &Layout {
        &self.handle.layout
    }

    /// The element type; [`DType::name`] names it.
    pub fn dtype(&self) -> DType {
        self.layout().dtype
    }

    /// The size of each axis, outermost first.
    pub fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    /// The stride of each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.layout().strides()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout().len()
    }

    /// Whether some axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.layout().is_empty()
    }

    /// The bytes that the elements take when packed.
    pub fn size_bytes(&self) -> usize {
        self.layout().size_bytes()
    }

    /// Fails unless the tensor has this shape, in which [`ANY`](super::ANY) stands for any size.
    pub fn check_shape(&self, shape: &[usize]) -> Result<()> {
        self.check_shapes(&[shape])
    }

    /// Fails unless [`check_shape`](Self::check_shape) accepts one of `shapes`.
    pub fn check_shapes(&self, shapes: &[&[usize]]) -> Result<()> {
        let signed = shapes.iter().map(|shape| Ok(bytemuck::cast_slice(shape)));
        self.call(&"check_shape", |_, _| self.layout().check_shape(signed))
    }

    /// Gives the tensor a new shape of any size; it becomes contiguous and unwritten.
    ///
    /// If nothing else uses its storage and the size fits, it keeps the memory on every device.
    /// Else it gets a new storage, and other views and recordings keep the old one and its contents.
    pub fn resize_storage(&mut self, shape: &[usize]) -> Result<()> {
        let operand = self
            .call(&"resize_storage", |engine, id| engine.resize(id, shape).and_then(|()| engine.input(id)))?;
        (self.handle.storage, self.handle.layout) = (operand.storage, operand.layout);
        Ok(())
    }

    /// The same tensor as one of `U`; it fails if that is not its element type.
    pub fn typed<U: ElementType>(self) -> Result<Tensor<'c, U>> {
        self.call(&"typed", |_, _| check_type(self.dtype(), U::REQUIRED))?;
        Ok(Tensor { handle: self.handle, element: PhantomData })
    }

    /// The same tensor, with its element type left to run time.
    pub fn into_dyn(self) -> Tensor<'c> {
        Tensor { handle: self.handle, element: PhantomData }
    }

    /// [`into_dyn`](Self::into_dyn), by reference.
    #[allow(unsafe_code)]
    pub fn as_dyn(&self) -> &Tensor<'c> {
        // SAFETY: both are transparent wrappers of a `Handle`.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }

    /// Another handle of the same view; it fails when the table of tensors is full.
    pub fn alias(&self) -> Result<Self> {
        self.context().make(&"alias", |engine| engine.view(self.id(), |layout| Ok(*layout)))
    }

    fn identity(&self) -> (*const Context, u32, &Layout) {
        (self.handle.context, self.handle.storage, self.layout())
    }
}

/// Where [`Tensor::alias`] fails, the clone has a null handle, and every call on it fails.
impl<T: ElementType> Clone for Tensor<'_, T> {
    fn clone(&self) -> Self {
        let null =
            |_| Self { handle: Handle { id: NULL, storage: u32::MAX, ..self.handle }, element: PhantomData };
        self.alias().unwrap_or_else(null)
    }
}

impl<T: ElementType> PartialEq for Tensor<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl<T: ElementType> Eq for Tensor<'_, T> {}

impl<T: ElementType> Hash for Tensor<'_, T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl<T: ElementType> fmt::Debug for Tensor<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.layout())
    }
}

/// The values as NumPy shows them, elided above 1000, or the reason that they cannot be read.
impl<T: ElementType> fmt::Display for Tensor<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.call(&"print", |engine, id| engine.print(id, f)).or_else(|error| show_failure(&error, f))
    }
}

/// Passes on a formatter's own failure, and shows any other, since `to_string` would panic on it.
pub(super) fn show_failure(error: &crate::Error, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if error.status() == crate::Status::Io { Err(fmt::Error) } else { write!(f, "<{error}>") }
}

impl<T: ElementType> From<&Tensor<'_, T>> for TensorId {
    fn from(tensor: &Tensor<'_, T>) -> Self {
        tensor.id()
    }
}
