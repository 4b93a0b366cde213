//! Elementwise ops.
//!
//! Inputs broadcast together and have one type, which the result has too. Wherever an input is not
//! named `x`, it may be a scalar from tensor_float() or tensor_int(), which takes the tensors' type.
//! `dst` may be the very same view as an input.
//!
//! In every op, *floats* are f32, f16 and bf16, which compute in f32, and *integers* have up to 32
//! bits. Any other type, a mix of types, or a float scalar beside integers is ::TENSOR_ERROR_DTYPE.
//! Shapes that do not fit are ::TENSOR_ERROR_SHAPE. An integer scalar that the type does not hold, an
//! axis out of range and any other bad number are ::TENSOR_ERROR_ARGUMENT. An op that the current
//! device lacks is ::TENSOR_ERROR_UNSUPPORTED, unless tensor_set_fallback() allows the host.
