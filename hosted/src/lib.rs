//! libtensor on an operating system: the core, with OpenCL, threads and files.

pub mod files;
pub mod threads;

mod memory;
pub use memory::Reserved;

pub use libtensor_opencl as opencl;

mod clock;
pub use clock::system_clock;
