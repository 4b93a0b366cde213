//! Fourier transforms.
//!
//! A short-time transform is one of these on the frames that tensor_unfold() gives. In a recording, a window that the
//! frames are multiplied by fuses into it. They compute in f32. The root mean square of the error in a row's bins or
//! samples is below 1e-6 of their own. On bare metal they take ::TENSOR_FFT_POOL_BYTES of the pool.
